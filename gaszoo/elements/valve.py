"""Valves and short pipes. Open, they lose no pressure, so the engine merges their two nodes."""

from gaszoo.elements.attributes import RATINGS
from gaszoo.elements.kind import Kind

# A valve that shuts during a run cannot be merged. While open it conducts so much more than any
# control that merging it would give the same result.
VALVE_KG_S_PER_BAR = 1e13

VALVE = Kind("valve", RATINGS, states={"flow": "device_flow"}, switch="open")
SHORT_PIPE = Kind("short_pipe", RATINGS, states={"flow": "device_flow"})
