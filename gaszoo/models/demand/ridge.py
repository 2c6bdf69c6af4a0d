"""Many small ridge regressions at once: one for each series and step of the day."""

from functools import cached_property

import numpy as np

from gaszoo.jit import kernel

# Fewer series than this do not repay the products of shared columns.
_WORTH_SHARING = 12
_LANES = 64


class Regression:
    """Weighted ridge regressions on `columns` [series, steps of a day, days, n].

    Series that have the same weather have the same columns, which then have a first axis of 1.
    `ridge` [n] is each column's penalty.
    """

    def __init__(self, columns: np.ndarray, ridge: np.ndarray) -> None:
        self.columns = columns
        self.ridge = ridge
        self._pairs = np.tril_indices(len(ridge))

    @cached_property
    def _products(self) -> np.ndarray:
        """Of each pair of shared columns: [steps of a day, pairs, days]."""
        columns = self.columns[0].swapaxes(1, 2)
        products = np.empty((len(columns), len(self._pairs[0]), columns.shape[2]), np.float32)
        for pair, (first, second) in enumerate(zip(*self._pairs, strict=True)):
            products[:, pair] = columns[:, first] * columns[:, second]
        return products

    def fit(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Coefficients [series, steps of a day, n], from two arrays [series, steps, days]."""
        if len(self.columns) == 1 and len(target) >= _WORTH_SHARING:
            grams = self._products @ weights.transpose(1, 2, 0)
            sums = self.columns[0].swapaxes(1, 2) @ (weights * target).transpose(1, 2, 0)
            return solved(grams, sums, self.ridge).transpose(2, 0, 1)
        weighted = self.columns.swapaxes(2, 3) * weights[:, :, None]
        count = len(self.ridge)
        grams = (weighted @ self.columns).reshape(-1, count, count).transpose(1, 2, 0)[self._pairs]
        sums = (weighted @ target[..., None]).reshape(-1, count).T
        return solved(grams[None], sums[None], self.ridge)[0].T.reshape(*target.shape[:2], count)


def predicted(columns: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """[series, steps of a day, days], from `Regression`'s columns and coefficients."""
    if len(columns) > 1:
        return (columns @ coefficients[..., None])[..., 0]
    values = np.empty((len(coefficients), *columns.shape[1:3]), np.float32)
    by_step = np.ascontiguousarray(coefficients.swapaxes(0, 1))
    np.matmul(by_step, columns[0].swapaxes(1, 2), out=values.swapaxes(0, 1))
    return values


def solved(grams: np.ndarray, sums: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Coefficients [groups, n, systems] of normal equations.

    `grams` [groups, pairs, systems] are lower triangles, row by row. `sums` are the right sides.
    """
    coefficients = np.array(sums, np.float32, order="C")
    _solve_in_place(np.ascontiguousarray(grams, np.float32), coefficients, ridge.astype(float))
    return coefficients


@kernel
def _solve_in_place(grams: np.ndarray, sums: np.ndarray, ridge: np.ndarray) -> None:
    """Symmetric elimination. The systems lie side by side, so that they share vector lanes."""
    count = len(ridge)
    # The last row is the right side.
    rows = np.zeros((count + 1, count, _LANES))
    scaled = np.zeros((count, _LANES))
    inverse = np.zeros((count, _LANES))
    total = np.zeros(_LANES)
    for group in range(len(grams)):
        for first in range(0, grams.shape[2], _LANES):
            lanes = min(_LANES, grams.shape[2] - first)
            for i in range(count + 1):
                for j in range(min(i + 1, count)):
                    given = sums[group, j] if i == count else grams[group, i * (i + 1) // 2 + j]
                    penalty = ridge[j] if i == j else 0.0
                    for s in range(lanes):
                        total[s] = given[first + s] + penalty
                    for k in range(j):
                        for s in range(lanes):
                            total[s] -= scaled[k, s] * rows[j, k, s]
                    for s in range(lanes):
                        if i == j:
                            inverse[j, s] = 1 / total[s]
                        scaled[j, s] = total[s]
                        rows[i, j, s] = total[s] * inverse[j, s]
            for j in range(count - 1, -1, -1):
                for s in range(lanes):
                    total[s] = rows[count, j, s]
                for k in range(j + 1, count):
                    for s in range(lanes):
                        total[s] -= rows[k, j, s] * scaled[k, s]
                for s in range(lanes):
                    scaled[j, s] = total[s]
                    sums[group, j, first + s] = total[s]
