"""The errors and warnings that users see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file, table or argument is wrong. The message names the place and the cause."""


class SolveError(InputError):
    """The commands contradict each other, or no state satisfies them."""


class CurtailmentWarning(UserWarning):
    """Some users got less gas than they asked for, or a source could not inject its supply."""


def name_some(names: Iterable[object], most: int = 5) -> str:
    """List names in a message without flooding it."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest choice, or nothing."""
    nearest = get_close_matches(word, list(choices), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def source_of(table: object, role: str) -> str:
    """What messages call a table: its file if the command line read it, else its role."""
    return str(getattr(table, "attrs", {}).get("file", role))


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file or table name in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None
