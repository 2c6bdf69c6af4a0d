"""Gas that escapes at a node, which any node can have."""

from typing import NamedTuple

from gaszoo.jit import formula

# A leak keeps its size until the pressure is this close to the air's, and then dies away.
_FADING_BAR = 0.01


class Escape(NamedTuple):
    kg_s: float
    per_bar: float


@formula
def escape(leak_kg_s: float, bar: float, air_bar: float) -> Escape:
    """What a leak of this size lets out at this pressure."""
    above_air_bar = bar - air_bar
    if above_air_bar >= _FADING_BAR or leak_kg_s < 0:
        return Escape(leak_kg_s, 0.0)
    per_bar = leak_kg_s / _FADING_BAR
    return Escape(per_bar * above_air_bar, per_bar)
