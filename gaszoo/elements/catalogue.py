"""Every kind of element, in the order that arrays hold them. A new kind is added here."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gaszoo.elements.compressor import COMPRESSOR
from gaszoo.elements.kind import Kind
from gaszoo.elements.node import JUNCTION, SOURCE, STORAGE, USER
from gaszoo.elements.piece import Piece, Port
from gaszoo.elements.pipe import PIPE
from gaszoo.elements.regulator import REGULATOR
from gaszoo.elements.resistor import RESISTOR
from gaszoo.elements.valve import SHORT_PIPE, VALVE
from gaszoo.jit import formula

TERMINALS = (SOURCE, USER)
# Links without volume. Those with set points come first, and those without a law last.
DEVICES = (COMPRESSOR, REGULATOR, RESISTOR, VALVE, SHORT_PIPE)

NODE_KINDS = (*TERMINALS, JUNCTION, STORAGE)
LINK_KINDS = (PIPE, *DEVICES)
EQUIPMENT = tuple(kind for kind in (*TERMINALS, *DEVICES) if kind.law)
LAWS = tuple(dict.fromkeys(kind.law for kind in EQUIPMENT))


def _chosen_among(laws: Sequence[Any]) -> Callable[[int, Port, np.ndarray], Piece]:
    """Compiled code cannot index a tuple of functions, so this builds a chain of tests."""
    first = laws[0]
    if len(laws) == 1:
        return formula(lambda number, port, settings: first(port, settings))
    among_others = _chosen_among(laws[1:])

    @formula
    def chosen(number: int, port: Port, settings: np.ndarray) -> Piece:
        return first(port, settings) if number == 0 else among_others(number - 1, port, settings)

    return chosen


def law_number(kind: Kind) -> int:
    return LAWS.index(kind.law)


apply_law = _chosen_among(LAWS)
