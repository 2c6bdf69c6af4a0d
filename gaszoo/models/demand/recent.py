"""Means of a quantity over its last days, around its blanks."""

import numpy as np

from gaszoo.models.demand.response import unfolded


class Recent:
    """`values` and `known`, which is 1 or 0, are [series, steps of a day, days]."""

    def __init__(self, values: np.ndarray, known: np.ndarray) -> None:
        self.known = known
        self.values = values * known

    def over(self, days: int) -> np.ndarray:
        """Per step of the day."""
        ones = np.ones((min(days, self.values.shape[2]), 1), np.float32)
        return self.values[..., -days:] @ ones / (self.known[..., -days:] @ ones + 1e-6)

    def whole_days(self, days: int) -> np.ndarray:
        """Over all steps of those days."""
        total = np.einsum("sij->s", self.values[..., -days:])
        count = np.einsum("sij->s", self.known[..., -days:])
        return (total / (count + 1e-6))[:, None, None]

    def last_steps(self, steps: int) -> np.ndarray:
        """Over so many steps, in order of time."""
        total = unfolded(self.values[..., -steps:])[:, -steps:].sum(axis=1)
        count = unfolded(self.known[..., -steps:])[:, -steps:].sum(axis=1)
        return (total / (count + 1e-6))[:, None, None]

    def around(self, ahead: np.ndarray, *days_before: int) -> np.ndarray:
        """The mean of the days that lie so many before each day `ahead`."""
        last = self.values.shape[2]
        total = np.zeros((*self.values.shape[:2], len(ahead)), np.float32)
        count = np.full_like(total, 1e-6)
        for days in days_before:
            at = last + ahead - days
            inside = (at >= 0) & (at < last)
            if inside.any():
                at = at * inside
                total += self.values[..., at] * inside
                count += self.known[..., at] * inside
        return total / count
