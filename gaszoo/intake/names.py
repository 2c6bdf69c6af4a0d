"""Refusing a column whose name is nearly one of ours, so that it is not dropped as a note."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from gaszoo.errors import InputError, name_some
from gaszoo.network.schema import plain_name

_ALIKE = 0.8


def letters_of(name: object) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", plain_name(name))


def nearest_name(name: object, valid: Iterable[str], alike: float = _ALIKE) -> str | None:
    """The valid name that is spelled most like `name`, if their letters agree by `alike`."""
    by_letters = {letters_of(option): option for option in valid}
    found = get_close_matches(letters_of(name), by_letters, n=1, cutoff=alike)
    return by_letters[found[0]] if found else None


def unknown_column(column: object, nearest: str) -> InputError:
    """The error for a column that cannot be read, and should probably be called `nearest`."""
    return InputError(
        f"column {column} is not known. Did you mean '{nearest}'? "
        "If it is only a note, end its name in _note"
    )


def is_note(column: object) -> bool:
    """Whether its name says that a column holds remarks, which no verb reads."""
    words = re.split(r"[._]", plain_name(column))
    return words[-1].removesuffix("s") in ("note", "comment", "remark", "description")


def refuse_lookalike(column: object, valid: Iterable[str]) -> None:
    """Refuse a column that was not bound, if its name resembles one of the `valid` ones."""
    nearest = None if is_note(column) else nearest_name(column, valid)
    if nearest is not None:
        raise unknown_column(column, nearest)


def refuse_unusable_future(columns: Iterable[object], expected: str) -> None:
    """Call this when nothing in a future was used. One with no columns only gives the times."""
    names = [str(column) for column in columns]
    if names:
        raise InputError(
            f"nothing in it can be used: it has {name_some(names)}, where {expected} is expected. "
            "To give only the times, leave out every column"
        )
