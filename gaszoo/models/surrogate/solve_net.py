"""`surrogate-6h`'s network: the compiled rollout, tied to torch for its gradient."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gaszoo.engine.newton import State, new_tangents
from gaszoo.engine.start import states_from_rows
from gaszoo.errors import SolveError
from gaszoo.models.surrogate.batched.rollout import roll_batch
from gaszoo.models.surrogate.commands import CommandEncoders
from gaszoo.models.surrogate.corrector import Corrector
from gaszoo.models.surrogate.mesh import Mesh, mesh_of, scaled
from gaszoo.models.surrogate.rollout import Gradient, Tape, roll, roll_back
from gaszoo.models.surrogate.signals import HISTORY_FEATURES, RESPONSE_FEATURES, SIGNALS, View
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network

_COMMAND_WIDTH = 8
# Steps shorter than this need no correction, and training has none.
_SHORTEST_CORRECTED_S = 240.0


class Rollout(NamedTuple):
    mesh: Mesh
    seconds: np.ndarray
    rows: np.ndarray  # [B, T, S]
    tapes: list[Tape]
    starts: list[State]


class SolveNet(nn.Module):
    """Coarse physics with a learned correction inside the solve. Its weights hold no topology.

    The solve is in double precision: compiled on the CPU, and in batched torch on a CUDA GPU.
    Setting `batched` takes the second path on the CPU too.

    Args:
        width: Of the corrector.
        cell_km: Pipes longer than this are cut into equal cells.
        learned: False leaves the physics alone, as a baseline.
    """

    def __init__(self, width: int = 16, cell_km: float = 30.0, learned: bool = True) -> None:
        super().__init__()
        self.settings = {"width": width, "cell_km": cell_km, "learned": learned}
        self.cell_km, self.learned, self.batched = cell_km, learned, False
        self.commands = CommandEncoders(_COMMAND_WIDTH)
        self.corrector = Corrector(_COMMAND_WIDTH, width)

    def forward(self, window: Window) -> Tensor:
        """States [B, T, S]."""
        mesh = self.mesh(window.network, window.log_factors)
        codes = self.commands(mesh, window)
        if self.batched or codes.is_cuda:
            with torch.autocast(codes.device.type, enabled=False):
                return roll_batch(mesh, self.corrector, codes, self._corrected(window), window)
        if not torch.is_grad_enabled():
            return torch.from_numpy(self.roll(mesh, window, codes, taped_steps=1).rows)
        rollout = self.roll(mesh, window, codes)
        extra = self.corrector(mesh, *_view(rollout, codes))
        return _Rolled.apply(extra, window.log_factors, window.injections, rollout)

    def _corrected(self, window: Window) -> np.ndarray:
        return (np.diff(window.seconds[HISTORY_ROWS - 1 :]) >= _SHORTEST_CORRECTED_S) & self.learned

    def mesh(self, network: Network, log_factors: Tensor | None) -> Mesh:
        mesh = mesh_of(network, self.cell_km)
        return mesh if log_factors is None else scaled(mesh, log_factors.detach().numpy())

    def contributions(self, window: Window) -> Tensor:
        """Sizes [2, T, nodes + links] of the gate's history and command terms, for one case.

        The gate acts at the ends of cells. Other elements take the mean over their station.
        """
        network, mesh = window.network, self.mesh(window.network, window.log_factors)
        codes = self.commands(mesh, window)
        terms = self.corrector.contributions(*_view(self.roll(mesh, window, codes), codes)[1:])
        sizes = torch.stack(terms)[:, 0].abs().sum(-1).cpu()

        def mean_by(group: np.ndarray, groups: int) -> Tensor:
            index = torch.from_numpy(group.astype(np.int64))
            total = sizes.new_zeros(*sizes.shape[:2], groups).index_add_(2, index, sizes)
            return total / torch.bincount(index, minlength=groups).clamp(min=1)

        nodes = mean_by(mesh.end_station, mesh.stations)[..., mesh.point_station[: mesh.grid.nodes]]
        links = (nodes[..., network.link_from.tolist()] + nodes[..., network.link_to.tolist()]) / 2
        pipes = layout_of(network).pipes
        links[..., pipes] = mean_by(np.repeat(mesh.grid.pipes.of_cell, 2), len(pipes))
        return torch.cat([nodes, links], dim=-1)

    def roll(
        self, mesh: Mesh, window: Window, codes: Tensor, taped_steps: int | None = None
    ) -> Rollout:
        """The tapes keep every step, or else share room for the last `taped_steps`."""
        network, layout = window.network, layout_of(window.network)
        spans_s = np.diff(window.seconds[HISTORY_ROWS - 1 :])
        corrected = self._corrected(window)
        rows = np.empty((len(window.history), len(spans_s), layout.states))
        layers, code_values = (
            self.corrector.layers(),
            codes.detach().float().cpu().contiguous().numpy(),
        )
        counts = np.diff(mesh.grid.pipes.first_cell)
        if taped_steps is None:
            tapes = [_new_tape(mesh, len(spans_s)) for _ in rows]
        else:
            tapes = [_new_tape(mesh, taped_steps)] * len(rows)
        starts = []
        for k, history in enumerate(window.history):
            imbalance = (history[-1, layout.inflow] - history[-1, layout.outflow]) / (2 * counts)
            inside = window.inside or states_from_rows(network, mesh.grid, history)
            starts.append(State(*(part[-1] for part in inside)))
            if not roll(
                mesh,
                layers,
                code_values[k],
                corrected,
                Commands(window.seconds, window.setpoints[k], window.on[k]),
                inside,
                np.repeat(imbalance, counts),
                tapes[k],
                rows[k],
            ):
                raise SolveError("no state satisfies the commands; simulate them to see from when")
        return Rollout(mesh, window.seconds, rows, tapes, starts)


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
    """The rollout's states, as a function of the values that it was rolled with."""

    @staticmethod
    def forward(
        ctx: Any,
        extra: Tensor,
        log_factors: Tensor | None,
        injections: Tensor | None,
        rollout: Rollout,
    ) -> Tensor:
        ctx.rollout, ctx.like = rollout._replace(rows=np.empty(0)), extra.detach()
        return torch.from_numpy(rollout.rows)

    @staticmethod
    def backward(ctx: Any, by_rows: Tensor) -> tuple[Tensor | None, ...]:
        mesh, seconds, _, tapes, starts = ctx.rollout
        (cases, steps, _), grid = by_rows.shape, mesh.grid
        extra, factors = np.zeros(ctx.like.shape), np.zeros((2, len(grid.pipes.darcy)))
        injections = np.zeros((cases, 1 + steps, len(grid.equipment.terminal_point)))
        for k, by_case in enumerate(by_rows.contiguous().numpy()):
            by = Gradient(extra[k], factors, injections[k])
            roll_back(mesh, seconds, starts[k], tapes[k], by_case, by)
        found = torch.from_numpy(extra).to(ctx.like), *map(torch.from_numpy, (factors, injections))
        needed = zip(found, ctx.needs_input_grad, strict=False)
        return *(gradient if is_needed else None for gradient, is_needed in needed), None
