"""A surrogate's forecast, with what a control room reads from it."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.margins import crossings, operating_scores, pressure_margin_bar
from gaszoo.engine.violations import list_violations
from gaszoo.files import PathLike
from gaszoo.intake.account import Account
from gaszoo.intake.columns import states_table
from gaszoo.models.surrogate.intervals import Widths, margin
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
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


class NetworkForecast(Forecast):
    """Every pressure and flow at the times of `future`."""

    def __init__(
        self,
        network: Network,
        history: pd.DataFrame,
        future: pd.DataFrame,
        course: Course,
        widths: Callable[[], dict[str, Widths]],
        account: Account,
    ) -> None:
        self.network = network
        self.history = history
        self._future = future
        self._course = course
        self._commands = course.commands
        self._origin = course.states[-len(future) - 1]
        self._states = course.states[-len(future) :]
        self._widths = widths
        self.account = account

    @cached_property
    def point(self) -> pd.DataFrame:
        """Built when it is first asked for, which ranking schedules never does."""
        return self._table(self._states)

    def _table(self, states: np.ndarray) -> pd.DataFrame:
        table = states_table(self.network, states, self._future.index, self._future, self.history)
        blank = np.isnan(states[0])
        return table.loc[:, ~blank] if blank.any() else table

    @cached_property
    def violations(self) -> pd.DataFrame:
        return list_violations(self.network, self._commands, self._states, self.point.index)

    @cached_property
    def linepack(self) -> LinePack:
        """Line pack now, usable and by pressure zone. Its `over_time` runs through the forecast."""
        times = joined_times(self.history.index[-1:], self._future.index)
        return LinePack(self.network, np.vstack([self._origin, self._states]), times, now=0)

    @property
    def has_intervals(self) -> bool:
        return len(self._widths()) == 2

    def _quantile(self, level: float) -> pd.DataFrame:
        # A user's flow is an injection in the states, and so ordered the other way.
        layout = layout_of(self.network)
        change = self._margins(level)
        change[:, layout.terminal_flow] *= layout.terminal_sign
        return self._table(self._states + change)

    def _margins(self, level: float) -> np.ndarray:
        layout = layout_of(self.network)
        widths = self._widths()
        leads_h = self._course.seconds[1:] / 3600
        states = self._course.states[1:]
        origin = np.where(np.isnan(self._course.states[0]), states[0], self._course.states[0])
        change = margin(widths["flow"], level, leads_h, states, origin)
        for part in (layout.pressure, layout.linepack):
            wanted = margin(widths["pressure"], level, leads_h, states[:, part], origin[part])
            change[:, part] = np.maximum(wanted, -0.9 * states[:, part])
        return change[-len(self._states) :]

    @property
    def horizon(self) -> pd.Timestamp:
        """The last time that is forecast. Warnings and violations say nothing of later ones."""
        return self.point.index[-1]

    def early_warning(self, coverage: float = 0.9) -> pd.DataFrame:
        """Each node that crosses a pressure limit, or may within its interval, earliest first.

        `time` is when the forecast crosses, between rows, and `earliest` when the interval does.
        `checked_until` is the end of the forecast, after which nothing is known.
        """
        bar = np.vstack([self._origin, self._states])[:, layout_of(self.network).pressure]
        doubt = np.zeros_like(bar)
        if self.has_intervals:
            doubt[1:] = self._margins((1 + coverage) / 2)[:, : bar.shape[1]]
        seconds = np.r_[0, self._commands.seconds]
        found = crossings(self.network, self.history.index[-1], seconds, bar, doubt)
        return found.assign(checked_until=self.horizon)

    def scores(self) -> dict[str, float | str]:
        """Curtailment, the tightest pressure margin, final line pack, and compressor energy."""
        return operating_scores(
            self.network, self._commands, self._course.states[-len(self._future) - 1 :]
        )

    def plot_map(self, path: PathLike | None = None) -> "Figure":
        """The network coloured by each node's smallest margin to its limits, or lowest pressure."""
        from gaszoo.results.network_map import map_figure
        from gaszoo.results.plots import save_figure

        bar = self._states[:, layout_of(self.network).pressure]
        margins, label = pressure_margin_bar(self.network, bar), "smallest margin to a limit, bar"
        if np.isnan(margins).all():
            margins, label = bar.min(axis=0), "lowest pressure, bar"
        warned = self.early_warning().dropna(subset="time")
        notes = {row.node: f"{row.node} at {row.time:%H:%M}" for row in warned[:8].itertuples()}
        return save_figure(map_figure(self.network, margins, label, notes), path)
