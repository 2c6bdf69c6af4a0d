"""A surrogate's forecast, with what a control room reads from it."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.carried.columns import gas_checks
from gaszoo.engine.margins import crossings, operating_scores, pressure_margin_bar
from gaszoo.engine.violations import list_violations
from gaszoo.errors import InputError
from gaszoo.files import PathLike
from gaszoo.intake.account import Account
from gaszoo.intake.air import air_in
from gaszoo.intake.columns import states_table
from gaszoo.models.surrogate.outlook import GasOutlook
from gaszoo.models.surrogate.uncertainty import Uncertainty
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.results.compressors import Compressors
from gaszoo.results.forecast import Forecast
from gaszoo.results.linepack import LinePack
from gaszoo.tables.times import joined_times

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Course(NamedTuple):
    """Rows from the last reading on. They end with the history's end, then the future's rows."""

    seconds: np.ndarray  # since the last reading
    states: np.ndarray  # [rows, S], NaN where the model forecasts nothing
    commands: Commands  # in force at the future's rows, with seconds since the history's end
    gas: GasOutlook


class NetworkForecast(Forecast):
    """Every pressure and flow at the times of `future`."""

    def __init__(
        self,
        network: Network,
        history: pd.DataFrame,
        future: pd.DataFrame,
        course: Course,
        uncertainty: Uncertainty,
        account: Account,
    ) -> None:
        self.network = network
        self.history = history
        self._future = future
        self._course = course
        self._commands = course.commands
        self._origin = course.states[-len(future) - 1]
        self._states = course.states[-len(future) :]
        self._uncertainty = uncertainty
        self._has_meter_noise = False
        self.account = account

    @cached_property
    def point(self) -> pd.DataFrame:
        """Built when it is first asked for, which ranking schedules never does."""
        return self._table(self._states)

    def _table(self, states: np.ndarray, level: float = 0.5) -> pd.DataFrame:
        states = self._course.gas.as_shown(states)
        table = states_table(self.network, states, self._future.index, self._future, self.history)
        blank = np.isnan(states[0])
        return self._course.gas.joined_to(table.loc[:, ~blank] if blank.any() else table, level)

    @property
    def state(self) -> pd.Series:
        """The estimate at the history's end, which the forecast starts from."""
        now = self.history.index[-1:]
        return states_table(self.network, self._origin[None], now, self.history).iloc[0]

    @cached_property
    def violations(self) -> pd.DataFrame:
        gas = self._course.gas.at_rows()
        return list_violations(self.network, self._commands, self._states, self.point.index, gas)

    @cached_property
    def arrivals(self) -> pd.DataFrame:
        """When a change in `hydrogen_fraction` or `wobbe_index_mj_m3` reaches each user.

        `before` is the value now, `after` the one furthest from it within the forecast, and `time`
        when half of that change has come.
        """
        return self._course.gas.arrivals()

    @cached_property
    def findings(self) -> pd.DataFrame:
        """What the history shows to be wrong, as `gaszoo.diagnose` lists it."""
        return self._uncertainty.request.findings()

    @cached_property
    def compressors(self) -> Compressors:
        """Each compressor's speed, power, fuel and margins. Its `plot` draws them on the map."""
        air_c = air_in(self.network, self._commands.setpoints)
        inlets = self._course.gas.inlets()
        rows = inlets.in_masses(self.network, self._states)
        return Compressors(self.network, rows, self._future.index, air_c, inlets.density_factor)

    @cached_property
    def linepack(self) -> LinePack:
        """Line pack now, usable and by pressure zone. Its `over_time` runs through the forecast."""
        times = joined_times(self.history.index[-1:], self._future.index)
        return LinePack(self.network, np.vstack([self._origin, self._states]), times, now=0)

    @property
    def has_intervals(self) -> bool:
        return self._uncertainty.is_known

    def _quantile(self, level: float) -> pd.DataFrame:
        change = self._uncertainty.margins(level, self._has_meter_noise)[1:]
        # A user's flow is an injection in the states, and so ordered the other way.
        layout = layout_of(self.network)
        users = np.arange(layout.states)[layout.terminal_flow][layout.users]
        change[:, users] = self._uncertainty.margins(1 - level, self._has_meter_noise)[1:, users]
        return self._table(self._states + change, level)

    def with_meter_noise(self) -> "NetworkForecast":
        """The same forecast, with intervals for what the meters will read rather than the truth."""
        noisy = copy.copy(self)
        noisy._has_meter_noise = True
        return noisy

    @property
    def horizon(self) -> pd.Timestamp:
        """The last time that is forecast. Warnings and violations say nothing of later ones."""
        return self.point.index[-1]

    def early_warning(self, coverage: float = 0.9) -> pd.DataFrame:
        """Each node that crosses a pressure limit, or may within its interval, earliest first.

        `time` is when the forecast crosses, between rows, and `earliest` when the interval does.
        `chance` is that of a crossing by `checked_until`, the end of the forecast, after which
        nothing is known.
        """
        if not 0 < coverage < 1:
            raise InputError(f"coverage is between 0 and 1, not {coverage}")
        node = self.network.node
        bar = np.vstack([self._origin, self._states])[:, : len(node)]
        above_min = np.nan_to_num(bar - node["min_pressure_bar"], nan=np.inf)
        below_max = np.nan_to_num(node["max_pressure_bar"] - bar, nan=np.inf)
        doubt = np.zeros_like(bar)
        has_limits = not np.isnan([node["min_pressure_bar"], node["max_pressure_bar"]]).all()
        if self.has_intervals and has_limits:
            low, high = (self._uncertainty.margins((1 + side * coverage) / 2) for side in (-1, 1))
            doubt = np.where(above_min < below_max, -low[:, : len(node)], high[:, : len(node)])
        seconds = np.r_[0, self._commands.seconds]
        found = crossings(self.network, self.history.index[-1], seconds, bar, doubt)
        chance = np.full(len(found), np.nan)
        if self.has_intervals and len(found):
            chance = self._uncertainty.chances(
                pd.Index(node["id"]).get_indexer(found["node"]),
                found["limit_bar"].to_numpy(),
                (found["limit"] == "max_pressure").to_numpy(),
            )
        return found.assign(chance=chance.round(3), checked_until=self.horizon)

    @property
    def keeps_gas_limits(self) -> bool:
        """Whether no limit on temperature, hydrogen or Wobbe index is crossed."""
        checks = gas_checks(self.network, self._course.gas.at_rows())
        return not any((excess > 0).any() for _, _, excess, *_ in checks)

    def scores(self) -> dict[str, float | str]:
        """Curtailment, the tightest pressure margin, final line pack, and compressor energy."""
        return operating_scores(
            self.network,
            self._commands,
            self._course.states[-len(self._future) - 1 :],
            self._course.gas.inlets(with_origin=True),
        )

    def plot_map(self, path: PathLike | None = None) -> "Figure":
        """The network coloured by each node's smallest margin to its limits, or lowest pressure."""
        from gaszoo.results.finding_plots import draw_findings
        from gaszoo.results.network_map import map_figure
        from gaszoo.results.plots import save_figure

        bar = self._states[:, layout_of(self.network).pressure]
        margins, label = pressure_margin_bar(self.network, bar), "smallest margin to a limit, bar"
        if np.isnan(margins).all():
            margins, label = bar.min(axis=0), "lowest pressure, bar"
        warned = self.early_warning().dropna(subset="time")
        notes = {row.node: f"{row.node} at {row.time:%H:%M}" for row in warned[:8].itertuples()}
        figure = map_figure(self.network, margins, label, notes)
        draw_findings(figure.axes[0], self.network, self.findings)
        return save_figure(figure, path)
