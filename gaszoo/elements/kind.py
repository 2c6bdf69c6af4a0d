"""What each kind of element declares about itself."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gaszoo.tables import units

# An element's settings are its set points, in these channels, and then its kind's limits.
# NaN marks a channel that is not in use. A terminal's flow is an injection.
PRESSURE, FLOW, RATIO = range(3)
CHANNELS = 3
# Stands for an absent limit. Unlike infinity, it leaves derivatives finite.
NO_LIMIT = 1e30

ANY_VALUE = (-math.inf, math.inf)

# Attributes by column, with defaults in their blanks: numpy arrays, or torch tensors.
Given = Mapping[str, Any]


class Attribute(NamedTuple):
    """One numeric column of the node or link table.

    Args:
        quantity: Its name, without the unit.
        unit: Ours, which is one of `family`.
        low: The least value that is accepted, in our unit.
        high: The greatest.
        default: What the solver takes for a blank.
        harmless: The range of values that mislead nobody on a kind that does not list it.
        advice: What to do about another value on such a kind.
        synonyms: Other names that can mean nothing else. The order of their words is free.
        lookalikes: Names that may mean this, or may not.
    """

    quantity: str
    unit: str = ""
    family: dict[str, units.Unit] = units.NO_UNIT
    low: float = -math.inf
    high: float = math.inf
    default: float = math.nan
    harmless: tuple[float, float] = (0.0, 0.0)
    advice: str = "leave it blank"
    synonyms: tuple[str, ...] = ()
    lookalikes: tuple[str, ...] = ()

    @property
    def column(self) -> str:
        """Its name in our tables."""
        return f"{self.quantity}_{self.unit}" if self.unit else self.quantity


class Kind(NamedTuple):
    """A kind of node or link.

    Args:
        name: As the `kind` column has it.
        attributes: Its columns of the node or link table.
        states: Its quantities in a time table, each with the part of a row of states that has it.
        setpoints: Its commands in a time table, each with its channel.
        switch: The name of its command that is 0 or 1, if it has one.
        law: For equipment, from its `Port` and settings to the `Piece` that binds.
        limits: For equipment, from its attributes to the settings that follow the set points.
    """

    name: str
    attributes: tuple[Attribute, ...]
    states: Mapping[str, str]
    setpoints: Mapping[str, int] = {}
    switch: str | None = None
    law: Callable[..., Any] | None = None
    limits: Callable[[Given], tuple[Any, ...]] | None = None
