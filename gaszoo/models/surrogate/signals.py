"""What the corrector sees at each end of each cell.

Signals are in kg/s. Features are the same signals divided by their mean size, plus
dimensionless facts, so one set of weights serves any pipe at any flow. No gradient passes
through either: training gains nothing from it.
"""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.engine.adjoint import mobility
from gaszoo.engine.jit import inner
from gaszoo.engine.newton import Tangent
from gaszoo.models.surrogate.mesh import Mesh

# Storage over three past rows and two half steps, at this end and at the other; the cell's
# imbalance; and the change in flow over two past rows and two half steps.
STORAGE_SIGNALS, FLOW_SIGNALS = 11, 4
SIGNALS = STORAGE_SIGNALS + FLOW_SIGNALS
PAST_SIGNALS, NEW_SIGNALS, _FACTS = (0, 1, 2, 5, 6, 7, 10, 11, 12), (3, 4, 8, 9, 13, 14), 9
HISTORY_FEATURES, RESPONSE_FEATURES = _FACTS + len(PAST_SIGNALS), _FACTS + len(NEW_SIGNALS)


class Trail(NamedTuple):
    """How the state changed over the last rows and the two half steps, oldest first."""

    rising: np.ndarray  # [P, 5] kg/m3/s
    moving: np.ndarray  # [C, 4] kg/s
    imbalance: np.ndarray  # [C] half of inflow less outflow, at the last row


class View(NamedTuple):
    """Each is [..., E, n]."""

    signals: np.ndarray
    history: np.ndarray
    response: np.ndarray


@inner
def observe(
    mesh: Mesh,
    trail: Trail,
    rho: np.ndarray,
    q: np.ndarray,
    tangent: Tangent,
    rate: float,
    view: View,
) -> None:
    """Fill `view` for the state that the second half step reached."""
    signals, history, response = view
    pipes, free = mesh.grid.pipes, mobility(mesh.grid, tangent, rate)
    for e in range(len(signals)):
        c, inward = e >> 1, 1.0 - 2 * (e & 1)
        here, far, volume = mesh.end_point[e], mesh.end_point[e ^ 1], mesh.end_volume_m3[e]
        signals[e, 10] = trail.imbalance[c]
        stored, moved = abs(trail.imbalance[c]), 0.0
        for n in range(5):
            own, other = volume * trail.rising[here, n], volume * trail.rising[far, n]
            signals[e, n], signals[e, 5 + n] = own, other
            stored += abs(own) + abs(other)
        for n in range(FLOW_SIGNALS):
            signals[e, STORAGE_SIGNALS + n] = inward * trail.moving[c, n]
            moved += abs(trail.moving[c, n])
        stored, moved = stored / STORAGE_SIGNALS + 1e-9, moved / FLOW_SIGNALS + 1e-9

        storing = volume * tangent.rho_slope[here] * rate
        conductance = abs(tangent.b[c] if e & 1 else tangent.a[c])
        slowness = math.sqrt(np.float32(storing / (storing + conductance)))
        history[e, 0] = 2 * slowness - 1
        history[e, 1] = 2 * math.sqrt(slowness) - 1
        history[e, 2] = 2 * rho[here] * pipes.inertia[pipes.of_cell[c]] * rate * tangent.yielding[c]
        history[e, 3] = 2 * free[here] - 1
        history[e, 4] = 2 * math.sqrt(np.float32(abs(free[here]))) - 1
        history[e, 5] = 3 * (free[far] - free[here])
        history[e, 6] = inward * q[c] / (abs(q[c]) + 4 * (stored + moved))
        history[e, 7] = 2 * stored / (stored + moved) - 1
        history[e, 8] = 2 * mesh.end_share[e] - 1
        for n in range(_FACTS):
            response[e, n] = history[e, n]
        per_stored, per_moved = np.float32(0.5 / stored), np.float32(0.5 / moved)
        for n in range(len(PAST_SIGNALS)):
            history[e, _FACTS + n] = signals[e, PAST_SIGNALS[n]] * (
                per_stored if n < 7 else per_moved
            )
        for n in range(len(NEW_SIGNALS)):
            response[e, _FACTS + n] = signals[e, NEW_SIGNALS[n]] * (
                per_stored if n < 4 else per_moved
            )
