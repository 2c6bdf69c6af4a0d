"""Finding a table's header under its title, and the names of its columns."""

from collections import Counter
from collections.abc import Callable
from itertools import islice, zip_longest

import pandas as pd

from gaszoo.errors import InputError
from gaszoo.tables.names import ends_in, is_unit, letters, says
from gaszoo.tables.rows import HEAD_LINES

IsHeader = Callable[[list[str], list[str]], bool]


def find_header(filled: dict[int, list[str]], is_header: IsHeader) -> tuple[int, list[str]]:
    """The last line above the data, and the columns' names, from the rows by line number.

    The header is the first row for which `is_header(row, next row)` holds, else the first row.
    A row of units under it becomes part of the names.
    """
    if not filled:
        raise InputError("the file is empty")
    lines = list(islice(filled, HEAD_LINES))
    head = [filled[line] for line in lines]
    pairs = enumerate(zip(head, [*head[1:], []], strict=True))
    at = next((i for i, (row, below) in pairs if is_header(row, below)), 0)
    if at and _is_units(head[at]) and sum(map(bool, head[at - 1])) >= sum(map(bool, head[at])):
        at -= 1
    header = [" ".join(name.split()) for name in head[at]]
    if at + 1 < len(head) and _is_units(head[at + 1]):
        at += 1
        with_units = zip_longest(header, head[at][: len(header)], fillvalue="")
        header = [_with_unit(name, unit) for name, unit in with_units]
    return lines[at], header


def column_labels(header: list[str]) -> list[str]:
    """A unit or a quality after each value may repeat its name, and is then told by its place."""
    counts = Counter(header)
    labels = []
    for number, name in enumerate(header, 1):
        if not name:
            labels.append(f"column {number}")
        elif counts[name] > 1 and says(name, "^(?:units?|einheit|quality|status|flag)$"):
            labels.append(f"{name} {number}")
        else:
            labels.append(name)
    return labels


def without_copies(cells: pd.DataFrame, line: int) -> pd.DataFrame:
    """Columns that share a name must be equal, and one is kept. `line` is the header's."""
    is_copy = cells.columns.duplicated()
    for name in cells.columns[is_copy].unique():
        first, *others = (column for _, column in cells[name].items())
        if not all(first.equals(other) for other in others):
            raise InputError(f"line {line}: column {name} appears twice, with other values")
    return cells.loc[:, ~is_copy] if is_copy.any() else cells


def _with_unit(name: str, unit: str) -> str:
    if ends_in(name, unit) or not is_unit(unit):
        return name
    return f"{name} ({unit.strip('[]()')})"


def _is_units(row: list[str]) -> bool:
    """No numbers, and either no label in the first cell or mostly units that we know."""
    if any(cell[:1].isdigit() for cell in row):
        return False
    named = [cell for cell in row[1:] if letters(cell)]
    return not letters(row[0]) or 2 * sum(map(is_unit, named)) > len(named)
