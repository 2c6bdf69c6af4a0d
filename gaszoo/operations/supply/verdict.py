"""One answer to whether the users get their gas."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import name_some


class Verdict(NamedTuple):
    """Each chance is of some user being short.

    Args:
        chance_short: The greater of `chance_short_after` and `chance_low_pressure`.
        users: Those who are short in any scenario, the likeliest first.
        chance_short_before: In steady flow on the day of highest demand, without line pack.
        chance_short_after: With it.
        scenarios: How many steady scenarios there were.
        chance_low_pressure: In transient runs without an outage. Unsolved ones count as low.
        runs: How many transient runs there were.
        unsolved_runs: How many of them had no solution.
    """

    chance_short: float
    users: list[str]
    chance_short_before: float
    chance_short_after: float
    scenarios: int
    chance_low_pressure: float
    runs: int
    unsolved_runs: int

    @classmethod
    def of(cls, before: pd.DataFrame, after: pd.DataFrame, hours: pd.DataFrame) -> "Verdict":
        """From satisfaction before and after line pack, and the hours until pressure is low."""
        is_low = hours < np.inf
        is_unsolved = hours.isna().any(axis=1)
        chance_low = float((is_low.any(axis=1) | is_unsolved).mean())
        chance_after = float((after < 1).any(axis=1).mean())
        by_user = pd.concat([(after < 1).mean(), is_low.mean()], axis=1).max(axis=1)
        short = by_user[by_user > 0].sort_values(ascending=False, kind="stable")
        return cls(
            chance_short=max(chance_after, chance_low),
            users=short.index.tolist(),
            chance_short_before=float((before < 1).any(axis=1).mean()),
            chance_short_after=chance_after,
            scenarios=len(after),
            chance_low_pressure=chance_low,
            runs=len(hours),
            unsolved_runs=int(is_unsolved.sum()),
        )

    def __str__(self) -> str:
        who = f": {name_some(self.users)}" if self.users else ""
        unsolved = f", counting {self.unsolved_runs} with no solution" if self.unsolved_runs else ""
        return (
            f"Some user is short of gas in {_percent(self.chance_short)} of scenarios{who}. "
            f"Pressure fails in {_percent(self.chance_low_pressure)} of transient runs "
            f"({self.runs:,}{unsolved}). Steady supply fails in "
            f"{_percent(self.chance_short_before)} of peak days ({self.scenarios:,}), and in "
            f"{_percent(self.chance_short_after)} with line pack."
        )


def _percent(chance: float) -> str:
    """Never 0.0% for what did happen."""
    return "under 0.1%" if 0 < chance < 0.001 else f"{chance:.1%}"
