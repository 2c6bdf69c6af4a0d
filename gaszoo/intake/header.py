"""A table's column names, as a key to what has been worked out from them.

To list and hash thousands of names takes as long as a forecast, so it is done once per header.
"""

from functools import cached_property, lru_cache

import pandas as pd


class _Names(tuple[str, ...]):
    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


class _Header:
    """Compares by pandas, which is instant between slices of one table."""

    def __init__(self, columns: pd.Index) -> None:
        self.columns = columns

    def __hash__(self) -> int:
        return len(self.columns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Header) and self.columns.equals(other.columns)


def column_names(table: pd.DataFrame) -> tuple[str, ...]:
    return _names(_Header(table.columns))


@lru_cache(maxsize=16)
def _names(header: _Header) -> _Names:
    return _Names(header.columns.tolist())
