"""`surrogate-6h`'s network: the compiled rollout, tied to torch for its gradient."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gaszoo.errors import SolveError
from gaszoo.models.surrogate.commands import CommandEncoders
from gaszoo.models.surrogate.corrector import Corrector
from gaszoo.models.surrogate.mesh import Mesh, mesh_of
from gaszoo.models.surrogate.rollout import Tape, roll, roll_back
from gaszoo.models.surrogate.signals import HISTORY_FEATURES, RESPONSE_FEATURES, SIGNALS, View
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window
from gaszoo.network.layout import Commands, layout_of
from gaszoo.physics.newton import State, new_tangents
from gaszoo.physics.start import states_from_rows

_COMMAND_WIDTH = 8
# Steps shorter than this need no correction, and training has none.
_SHORTEST_CORRECTED_S = 240.0


class Rollout(NamedTuple):
    mesh: Mesh
    seconds: np.ndarray
    rows: np.ndarray  # [B, T, S]
    tapes: list[Tape]


class SolveNet(nn.Module):
    """Coarse physics with a learned correction inside the solve. Its weights hold no topology.

    The solve runs on the CPU in double precision, whatever device the weights are on.

    Args:
        width: Of the corrector.
        cell_km: Pipes longer than this are cut into equal cells.
        learned: False leaves the physics alone, as a baseline.
    """

    def __init__(self, width: int = 16, cell_km: float = 30.0, learned: bool = True) -> None:
        super().__init__()
        self.settings = {"width": width, "cell_km": cell_km, "learned": learned}
        self.cell_km, self.learned = cell_km, learned
        self.commands = CommandEncoders(_COMMAND_WIDTH)
        self.corrector = Corrector(_COMMAND_WIDTH, width)

    def forward(self, window: Window) -> Tensor:
        """States [B, T, S], on the CPU."""
        mesh = mesh_of(window.network, self.cell_km)
        codes = self.commands(mesh, window)
        rollout = self.roll(mesh, window, codes, taped=torch.is_grad_enabled())
        if not torch.is_grad_enabled():
            return torch.from_numpy(rollout.rows)
        return _Rolled.apply(self.corrector(mesh, *_view(rollout, codes)), rollout)

    def roll(self, mesh: Mesh, window: Window, codes: Tensor, taped: bool) -> Rollout:
        network, layout = window.network, layout_of(window.network)
        spans_s = np.diff(window.seconds[HISTORY_ROWS - 1 :])
        corrected = (spans_s >= _SHORTEST_CORRECTED_S) & self.learned
        rows = np.empty((len(window.history), len(spans_s), layout.states))
        layers, code_values = (
            self.corrector.layers(),
            codes.detach().float().cpu().contiguous().numpy(),
        )
        counts = np.diff(mesh.grid.pipes.first_cell)
        tapes = (
            [_new_tape(mesh, len(spans_s)) for _ in rows]
            if taped
            else [_new_tape(mesh, 1)] * len(rows)
        )
        for k, history in enumerate(window.history):
            imbalance = (history[-1, layout.inflow] - history[-1, layout.outflow]) / (2 * counts)
            if not roll(
                mesh,
                layers,
                code_values[k],
                corrected,
                Commands(window.seconds, window.setpoints[k], window.on[k]),
                states_from_rows(network, mesh.grid, history),
                np.repeat(imbalance, counts),
                tapes[k],
                rows[k],
            ):
                raise SolveError("no state satisfies the commands; simulate them to see from when")
        return Rollout(mesh, window.seconds, rows, tapes)


def _new_tape(mesh: Mesh, steps: int) -> Tape:
    grid, sizes = mesh.grid, (SIGNALS, HISTORY_FEATURES, RESPONSE_FEATURES + _COMMAND_WIDTH)
    return Tape(
        State(*(np.empty((2 * steps, size)) for size in (grid.points, grid.points, grid.flows))),
        new_tangents(grid, 2 * steps),
        View(*(np.zeros((steps, 2 * grid.cells, size), np.float32) for size in sizes)),
    )


def _view(rollout: Rollout, codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What the corrector saw at every step, with the commands' codes back in the graph."""
    parts = zip(*(tape.views for tape in rollout.tapes), strict=True)
    signals, history, response = (
        torch.from_numpy(np.stack(part)).to(codes.device) for part in parts
    )
    nearby = codes.index_select(2, torch.from_numpy(rollout.mesh.end_station).to(codes.device))
    return signals, history, torch.cat([response[..., :RESPONSE_FEATURES], nearby], dim=-1)


class _Rolled(torch.autograd.Function):
    """The rollout's states, as a function of the extra storage that it was given."""

    @staticmethod
    def forward(ctx: Any, extra: Tensor, rollout: Rollout) -> Tensor:
        ctx.rollout, ctx.like = rollout, extra.detach()
        return torch.from_numpy(rollout.rows)

    @staticmethod
    def backward(ctx: Any, by_rows: Tensor) -> tuple[Tensor, None]:
        mesh, seconds, _, tapes = ctx.rollout
        by_extra = np.empty(ctx.like.shape)
        for tape, by_case, out in zip(tapes, by_rows.contiguous().numpy(), by_extra, strict=True):
            roll_back(mesh, seconds, tape, by_case, out)
        return torch.from_numpy(by_extra).to(ctx.like), None
