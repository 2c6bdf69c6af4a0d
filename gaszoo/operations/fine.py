"""The fine simulator, started from the state that a surrogate estimates."""

import copy

import numpy as np

from gaszoo.engine.carried.transport import Seen
from gaszoo.engine.refusals import refuse_runaway
from gaszoo.engine.run import DEFAULT_CELL_KM, DEFAULT_STEP_S, run
from gaszoo.engine.state import Snapshot
from gaszoo.errors import SolveError
from gaszoo.models.surrogate.first_gas import from_row, refined
from gaszoo.models.surrogate.request import Plan, Request
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import HISTORY_ROWS
from gaszoo.network.layout import Commands, layout_of

# A run of the past that ends further than this from its pressures says nothing of the pipes.
_MOST_MISFIT = 0.05


class FineSimulator:
    """Runs commands from a request's last reading, with the model's friction and volumes.

    Args:
        request: A history, and the state that it leaves the network in.
        plan: One of its plans.
        cell_km: The longest cell.
        step_s: The longest time step.

    Attributes:
        planned: The plan's commands from the last reading on, with seconds since then.
        window: The plan as the surrogate is given it.
    """

    def __init__(
        self,
        request: Request,
        plan: Plan,
        cell_km: float = DEFAULT_CELL_KM,
        step_s: float = DEFAULT_STEP_S,
    ) -> None:
        self.request = request
        self.planned = plan.steps.rows(slice(HISTORY_ROWS - 1, None))
        _, self.window = next(request.batches([plan]))
        self._grid = physics_alone(request, cell_km).grid(request.network, self.window.log_factors)
        self._step_s = step_s
        self._start = self._start_after(plan.steps.rows(slice(HISTORY_ROWS)))

    def run(self, commands: Commands) -> np.ndarray:
        """States [rows, S] under commands that, like `planned`, start at the last reading.

        Pressures and line pack include what the latest readings add to them. Flows do not, so
        that a demand which was met reads as met.
        """
        return self.run_with_gas(commands)[0]

    def run_with_gas(self, commands: Commands) -> tuple[np.ndarray, Seen]:
        """Those states, and the gas at each row if a blend or its temperature is carried."""
        network = self.request.network
        layout = layout_of(network)
        ran = run(network, self._grid, commands, self._step_s, self._start)
        states = ran.states
        refuse_runaway(network, states, commands.seconds)
        correction = meter_correction(self.request, commands.seconds)
        for part in (layout.pressure, layout.linepack):
            # A node that has run dry cannot be lower still.
            states[:, part] += np.maximum(correction[:, part], -0.5 * states[:, part])
        return states, ran.gas

    def _start_after(self, past: Commands) -> Snapshot:
        """The last row gives each pipe's ends, and a run through the rows before it the inside."""
        network = self.request.network
        coarse = self.request.physics.grid(network)
        first, last = (refined(self.window, coarse, self._grid, at) for at in (0, -1))
        try:
            ran = run(network, self._grid, past, self._step_s, first)
        except SolveError:
            return last
        from_ends = from_row(self.window, self._grid, ran.states[-1], ran.last.gas)
        if np.abs(from_ends.place_bar / last.place_bar - 1).max() > _MOST_MISFIT:
            return last
        return last._replace(
            place_bar=last.place_bar + ran.last.place_bar - from_ends.place_bar,
            cell_flow=last.cell_flow + ran.last.cell_flow - from_ends.cell_flow,
        )


def meter_correction(request: Request, lead_s: np.ndarray) -> np.ndarray:
    """What the latest readings add to states [leads, S] this long after the last of them."""
    if request.replay is None:
        return np.zeros((len(lead_s), layout_of(request.network).states))
    return request.replay.correction_at(lead_s)


def physics_alone(request: Request, cell_km: float) -> SolveNet:
    """The request's physics on other cells, and so without its learned correction."""
    physics = copy.copy(request.physics)
    physics.cell_km = cell_km
    physics.learned = False
    return physics
