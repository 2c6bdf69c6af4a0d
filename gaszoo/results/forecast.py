"""What `forecast` returns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from gaszoo.errors import InputError, suggest
from gaszoo.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Forecast:
    """`point` is indexed like the future that was asked for, in the user's units."""

    def __init__(
        self,
        point: pd.DataFrame,
        history: pd.DataFrame,
        find_violations: Callable[[], pd.DataFrame] = pd.DataFrame,
    ) -> None:
        self.point, self.history, self._find_violations = point, history, find_violations

    @cached_property
    def violations(self) -> pd.DataFrame:
        """Curtailments and crossed limits: one row per element and kind, earliest first."""
        return self._find_violations()

    def plot(
        self,
        columns: Sequence[str] | str | None = None,
        truth: pd.DataFrame | None = None,
        path: PathLike | None = None,
    ) -> "Figure":
        """Draw columns after their history: by default those that move most. Saves to `path`."""
        from gaszoo.results import plots

        chosen = [columns] if isinstance(columns, str) else columns or plots.liveliest(self.point)
        for name in chosen:
            if name not in self.point:
                raise InputError(f"the forecast has no column {name}.{suggest(name, self.point)}")
        figure = plots.forecast_figure(self.point[list(chosen)], self.history, truth)
        if path is not None:
            plots.save_figure(figure, path)
        return figure

    def __repr__(self) -> str:
        index = self.point.index
        return (
            f"Forecast({self.point.shape[1]} columns, {len(index)} rows, {index[0]} to {index[-1]})"
        )
