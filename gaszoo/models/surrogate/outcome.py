"""A surrogate's forecast, with what a control room reads from it."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gaszoo.engine.margins import crossings, operating_scores, pressure_margin_bar
from gaszoo.engine.violations import list_violations
from gaszoo.files import PathLike
from gaszoo.intake.columns import states_table
from gaszoo.models.surrogate.intervals import Widths, margin
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.results.forecast import Forecast

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class NetworkForecast(Forecast):
    """`states` [T, S] follow `origin` [S], and are NaN where the model forecasts nothing."""

    def __init__(
        self,
        network: Network,
        history: pd.DataFrame,
        future: pd.DataFrame,
        commands: Commands,
        origin: np.ndarray,
        states: np.ndarray,
        widths: Callable[[], dict[str, Widths]],
    ) -> None:
        self.network, self.history, self._future, self._commands = (
            network,
            history,
            future,
            commands,
        )
        self._origin, self._states, self._widths = origin, states, widths
        super().__init__(self._table(states), history)

    def _table(self, states: np.ndarray) -> pd.DataFrame:
        table = states_table(self.network, states, self._future.index, self._future, self.history)
        blank = np.isnan(states[0])
        return table.loc[:, ~blank] if blank.any() else table

    @cached_property
    def violations(self) -> pd.DataFrame:
        return list_violations(self.network, self._commands, self._states, self.point.index)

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
        layout, leads_h = layout_of(self.network), self._commands.seconds / 3600
        origin = np.where(np.isnan(self._origin), self._states[0], self._origin)
        change = margin(self._widths()["flow"], level, leads_h, self._states, origin)
        for part in (layout.pressure, layout.linepack):
            states = self._states[:, part]
            wanted = margin(self._widths()["pressure"], level, leads_h, states, origin[part])
            change[:, part] = np.maximum(wanted, -0.9 * states)
        return change

    def early_warning(self, coverage: float = 0.9) -> pd.DataFrame:
        """Each node that crosses a pressure limit, or may within its interval, earliest first.

        `time` is when the forecast crosses, between rows, and `earliest` when the interval does.
        """
        bar = np.vstack([self._origin, self._states])[:, layout_of(self.network).pressure]
        doubt = np.zeros_like(bar)
        if self.has_intervals:
            doubt[1:] = self._margins((1 + coverage) / 2)[:, : bar.shape[1]]
        seconds = np.r_[0, self._commands.seconds]
        return crossings(self.network, self.history.index[-1], seconds, bar, doubt)

    def scores(self) -> dict[str, float | str]:
        """Curtailment, the tightest pressure margin, final line pack, and compressor energy."""
        return operating_scores(self.network, self._commands, self._origin, self._states)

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
