"""What `forecast` returns."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from gaszoo.errors import InputError, suggest
from gaszoo.files import PathLike
from gaszoo.intake.account import Account

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Forecast:
    """`point` is indexed like the future that was asked for, in the user's units."""

    def __init__(
        self, point: pd.DataFrame, history: pd.DataFrame, account: Account | None = None
    ) -> None:
        self.point = point
        self.history = history
        self.account = account or Account()

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """A row per column given: what it was read as, how many values were left out, and why."""
        return self.account.table()

    @cached_property
    def violations(self) -> pd.DataFrame:
        """Curtailments and crossed limits: one row per element and kind, earliest first."""
        return pd.DataFrame()

    @property
    def has_intervals(self) -> bool:
        return False

    def quantile(self, level: float) -> pd.DataFrame:
        """Shaped like `point`: the values that the outcome stays below with this chance."""
        if not 0 < level < 1:
            raise InputError(f"a quantile's level is between 0 and 1, not {level}")
        if not self.has_intervals:
            raise InputError("this model has no intervals, since it was never validated")
        return self._quantile(level)

    def _quantile(self, level: float) -> pd.DataFrame:
        raise NotImplementedError

    def interval(self, coverage: float = 0.9) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The lower and upper ends of a central interval."""
        if not 0 < coverage < 1:
            raise InputError(f"coverage is between 0 and 1, not {coverage}")
        return self.quantile((1 - coverage) / 2), self.quantile((1 + coverage) / 2)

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
        bands = [self.interval(0.9), self.interval(0.5)] if self.has_intervals else []
        figure = plots.forecast_figure(self.point[list(chosen)], self.history, truth, bands)
        return plots.save_figure(figure, path)

    def __repr__(self) -> str:
        index = self.point.index
        return (
            f"Forecast({self.point.shape[1]} columns, {len(index)} rows, {index[0]} to {index[-1]})"
        )
