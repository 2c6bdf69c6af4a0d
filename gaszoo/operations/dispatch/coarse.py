"""The model that the optimiser searches in: the surrogate's physics, with its gradient."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from gaszoo.engine.refusals import refuse_contradictions
from gaszoo.models.surrogate.rolling import roll_with_gradient
from gaszoo.models.surrogate.rollout import Tolerances
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window, with_history_rows
from gaszoo.network.layout import Commands
from gaszoo.operations.fine import FineSimulator, physics_alone

# A line search needs values that agree with their gradient.
_TOLERANCES = Tolerances(predictor=1e-6, final=1e-6)

PullBack = Callable[[np.ndarray], np.ndarray]


class CoarseModel:
    """Rolls set points forward under fixed switches, one step from each knot to the next.

    Nothing learned is used: the fine simulator's own differences correct it, and more exactly.

    Args:
        fine: Gives the calibration.
        commands: At the knots.
        start: The state at the first knot.
    """

    def __init__(self, fine: FineSimulator, commands: Commands, start: np.ndarray) -> None:
        self._network = fine.request.network
        self._seconds = commands.seconds
        self._start = start
        physics = physics_alone(fine.request, fine.request.physics.cell_km)
        padded = commands.at(with_history_rows(commands.seconds))
        stacked = Window.stack(self._network, [padded], [np.tile(start, (HISTORY_ROWS, 1))])
        own = {name: value for name, value in vars(stacked).items() if value is not None}
        if fine.window.inside is not None:
            own |= {"inside": None, "gas": fine.window.inside.gas}
        window = replace(fine.window, **own)
        with torch.no_grad():
            batch, self._given = physics.prepare(window)
        self._batch = batch._replace(shared=batch.shared._replace(tolerances=_TOLERANCES))
        self._weights = [weight.detach() for weight in physics.corrector.weights({})]

    @torch.enable_grad()
    def roll(self, setpoints: np.ndarray) -> tuple[np.ndarray, PullBack]:
        """States [knots, S], and the way from a gradient by them to that by `setpoints`."""
        held = self._batch.cases.setpoints
        held[0, HISTORY_ROWS - 1 :] = setpoints
        leaf = torch.from_numpy(held).requires_grad_()
        solved = roll_with_gradient(
            self._batch, self._given._replace(setpoints=leaf), self._weights
        )
        rows = np.vstack([self._start, solved.detach().numpy()[0]])
        refuse_contradictions(self._network, rows, self._seconds)

        def pull_back(by_rows: np.ndarray) -> np.ndarray:
            (by_setpoints,) = torch.autograd.grad(solved, leaf, torch.from_numpy(by_rows[None, 1:]))
            return by_setpoints.numpy()[0, HISTORY_ROWS - 1 :]

        return rows, pull_back
