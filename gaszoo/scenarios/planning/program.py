"""A mixed-integer linear program, written in blocks of columns and rows, and solved by HiGHS."""

from typing import NamedTuple

import highspy
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

# One term of every row in a block: its column, and the coefficient there.
Term = tuple[ArrayLike, ArrayLike]

_OPTIONS = {"output_flag": False, "threads": 1, "time_limit": 60.0}
# The limit on nodes gives the same plan on any machine. That on time is for the rare hard program.
_WHOLE_OPTIONS = {"mip_max_nodes": 60, "mip_rel_gap": 0.1, "mip_abs_gap": 1e-2, "time_limit": 10.0}


class Solution(NamedTuple):
    """`prices` are per row: what a unit more of its bound would save."""

    values: np.ndarray
    prices: np.ndarray


class Program:
    """The least cost, over columns and rows within their bounds."""

    def __init__(self) -> None:
        self._columns = np.empty((4, 0))
        self._rows = np.empty((2, 0))
        self._entries: list[tuple[np.ndarray, ...]] = []

    def columns(
        self,
        count: int,
        low: ArrayLike = 0.0,
        high: ArrayLike = np.inf,
        cost: ArrayLike = 0.0,
        is_whole: ArrayLike = False,
    ) -> np.ndarray:
        """Add unknowns, and return their numbers."""
        first = self._columns.shape[1]
        added = [np.broadcast_to(part, count) for part in (low, high, cost, is_whole)]
        self._columns = np.hstack([self._columns, added])
        return first + np.arange(count)

    def charge(self, columns: np.ndarray, cost: ArrayLike) -> None:
        np.add.at(self._columns[2], columns, cost)

    def equal(self, bound: ArrayLike, *terms: Term) -> np.ndarray:
        """Add rows whose terms sum to `bound`, and return their numbers."""
        return self._add_rows(bound, bound, terms)

    def at_most(self, bound: ArrayLike, *terms: Term) -> np.ndarray:
        """Add rows whose terms sum to `bound` or less, and return their numbers."""
        return self._add_rows(-np.inf, bound, terms)

    def enter(self, rows: np.ndarray, columns: ArrayLike, coefficients: ArrayLike) -> None:
        """Add terms to rows that exist."""
        self._entries.append(np.broadcast_arrays(rows, columns, coefficients))

    def _add_rows(self, low: ArrayLike, high: ArrayLike, terms: tuple[Term, ...]) -> np.ndarray:
        count = np.size(terms[0][0] if terms else high)
        rows = self._rows.shape[1] + np.arange(count)
        self._rows = np.hstack([self._rows, [np.broadcast_to(end, count) for end in (low, high)]])
        for columns, coefficients in terms:
            self.enter(rows, columns, coefficients)
        return rows

    def solve(self, zero_at_first: np.ndarray) -> Solution | None:
        """None if none was found. The search starts with the whole columns `zero_at_first` at 0."""
        low, high, cost, is_whole = self._columns
        row, column, coefficient = map(np.concatenate, zip(*self._entries, strict=True))
        shape = (self._rows.shape[1], len(cost))
        matrix = coo_array((coefficient, (row, column)), shape=shape).tocsc()
        matrix.eliminate_zeros()
        solver = highspy.Highs()
        for name, value in (_OPTIONS | (_WHOLE_OPTIONS if is_whole.any() else {})).items():
            solver.setOptionValue(name, value)
        solver.passModel(
            len(cost),
            shape[0],
            matrix.nnz,
            int(highspy.MatrixFormat.kColwise),
            int(highspy.ObjSense.kMinimize),
            0.0,
            cost,
            low,
            high,
            self._rows[0],
            self._rows[1],
            matrix.indptr,
            matrix.indices,
            matrix.data,
            is_whole.astype(np.int32),
        )
        if len(zero_at_first):
            count = len(zero_at_first)
            solver.setSolution(count, zero_at_first.astype(np.int32), np.zeros(count))
        solver.run()
        if solver.getInfo().primal_solution_status != highspy.kSolutionStatusFeasible:
            return None
        found = solver.getSolution()
        return Solution(np.array(found.col_value), -np.array(found.row_dual))
