"""A quick fit of friction to one history, for a model that plainly misses its meters.

That is a model that was never tuned, or one whose gas has lately taken a new way. Its misfit
follows the flow, which a correction carried on from the last readings cannot.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gaszoo.errors import InputError, SolveError
from gaszoo.estimation.calibration import Calibration
from gaszoo.models.surrogate.replay import Replay
from gaszoo.models.surrogate.sightings import Sightings
from gaszoo.network.layout import layout_of

if TYPE_CHECKING:
    from gaszoo.models.surrogate.request import Request

_JUDGED_S = 12 * 3600.0
_FEWEST_ROWS = 12
# The lasting misfit of the pressure meters that is worth a fit, and the share that a fit may leave.
_PLAIN_MISFIT = 4e-4
_LEFT_OVER = 0.7


def refitted(request: "Request") -> tuple[Calibration, Replay] | None:
    """None if the model follows its meters, or if friction does not explain why it does not."""
    replay = request.replay
    if replay is None or len(replay.seconds) < _FEWEST_ROWS:
        return None
    misfit = _lasting_misfit(replay)
    if misfit < _PLAIN_MISFIT:
        return None
    network = request.network
    unseen = Sightings(request).unseen
    assert unseen is not None
    pipes = network.link["id"][layout_of(network).pipes]
    friction = dict(zip(pipes, unseen.likely_friction.tolist(), strict=True))
    calibration = replace(request.calibration, friction=friction)
    try:
        better = replay.with_pipes(calibration)
    except (SolveError, InputError):
        return None
    return (calibration, better) if _lasting_misfit(better) < _LEFT_OVER * misfit else None


def _lasting_misfit(replay: Replay) -> float:
    """Relative, over the last hours. Noise drops out of the product of two rows."""
    is_recent = replay.seconds >= replay.seconds[-1] - _JUDGED_S
    residuals = replay.sound_residuals[is_recent][:, replay.is_pressure]
    products = residuals[1:] * residuals[:-1]
    return float(np.sqrt(max(np.nansum(products), 0) / max((~np.isnan(products)).sum(), 1)))
