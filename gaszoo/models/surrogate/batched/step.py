"""`physics.newton`: one implicit step, differentiable in the state before it and in the supply."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gaszoo.engine import laws, newton
from gaszoo.engine.grid import Grid
from gaszoo.errors import SolveError
from gaszoo.models.surrogate.batched import equipment
from gaszoo.models.surrogate.batched.elimination import factor, levels_of, substitute
from gaszoo.models.surrogate.rollout import CONTINUATION

_TOLERANCE = 1e-6


class State(NamedTuple):
    p: Tensor
    rho: Tensor
    q: Tensor


class Tangent(NamedTuple):
    slope: Tensor
    a: Tensor
    b: Tensor
    yielding: Tensor
    coupling: Tensor
    inverse: Tensor


def on_device(value: Any, device: torch.device) -> Any:
    """Arrays as tensors, also inside named tuples."""
    if isinstance(value, np.ndarray):
        return torch.tensor(
            value.astype(np.int64) if value.dtype.kind in "iu" else value, device=device
        )
    return (
        value._make(on_device(part, device) for part in value) if hasattr(value, "_make") else value
    )


class Stepper:
    def __init__(self, grid: Grid, device: torch.device) -> None:
        self.grid, self.levels = on_device(grid, device), levels_of(grid.plan, device)
        self.cells, self.links = grid.cells, len(grid.link_from)

    def density(self, p: Tensor) -> tuple[Tensor, Tensor]:
        fitted_bar, terms = self.grid.fitted_bar, self.grid.density_polynomial
        powers = p.clamp(max=fitted_bar)[..., None] ** torch.arange(len(terms), device=p.device)
        per_bar, bend = (powers @ p.new_tensor([[c, n * c] for n, c in enumerate(terms)])).unbind(
            -1
        )
        return p * per_bar, per_bar + bend * (p < fitted_bar)

    def _friction(self, q: Tensor) -> tuple[Tensor, Tensor]:
        pipes = self.grid.pipes
        flow = (q[:, pipes.first_cell[:-1]].abs() + q[:, pipes.first_cell[1:] - 1].abs()) / 2
        reynolds = flow * pipes.reynolds_per_flow
        smooth, rough = reynolds.log() - laws.SMOOTH_OFFSET, reynolds * pipes.relative_roughness
        total = rough / laws.ROUGH_DIVISOR + smooth
        quadratic, linear = laws.colebrook_terms(flow, rough, smooth, total, total.log())
        turbulent, computed = reynolds >= laws.LAMINAR_BELOW_REYNOLDS, pipes.darcy.isnan()
        quadratic = quadratic.where(turbulent, 0.0).where(computed, pipes.darcy) + pipes.fittings
        linear = linear.where(turbulent, 64 / pipes.reynolds_per_flow).where(
            computed, pipes.laminar
        )
        return (quadratic * pipes.resistance)[:, pipes.of_cell], (linear * pipes.resistance)[
            :, pipes.of_cell
        ]

    def _arriving(self, surplus: Tensor, flow: Tensor) -> Tensor:
        grid, links = self.grid, flow[:, : self.links]
        surplus = surplus.index_add(1, grid.link_to, links).index_add(1, grid.link_from, -links)
        return surplus.index_add(1, grid.equipment.terminal_point, flow[:, self.links :])

    def _solved(self, tangent: Tangent, surplus: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        """The change of pressure, and the flows after it."""
        grid = self.grid
        change = substitute(
            self.levels, tangent.coupling, tangent.inverse, self._arriving(surplus, flow)
        )
        starts, ends = (
            torch.cat([side, grid.equipment.terminal_point])
            for side in (grid.link_from, grid.link_to)
        )
        return change, flow + tangent.a * change[:, starts] - tangent.b * change[:, ends]

    def _iterate(
        self, guess: State, past: State, supply: Tensor, rate: float, setpoints: Tensor, on: Tensor
    ) -> tuple[State, Tangent] | None:
        grid, cells, (p, _, q) = self.grid, self.cells, guess
        pipes, limits, of_cell = grid.pipes, grid.equipment, grid.pipes.of_cell
        f, t, count = grid.link_from, grid.link_to, len(limits.terminal_point)
        for iteration in range(1, newton.MAX_ITERATIONS + 1):
            (rho, slope), (quadratic, linear), flows = (
                self.density(p),
                self._friction(q),
                q[:, :cells],
            )
            ends = [x[:, side[:cells]] for x in (rho, slope) for side in (f, t)]
            drop, speedup, per_flow = (
                (p[:, f] - p[:, t])[:, :cells],
                flows - past.q[:, :cells],
                quadratic * flows.abs(),
            )
            terms = (
                pipes.climb[of_cell],
                pipes.inertia[of_cell] * rate,
                speedup,
                (per_flow + linear) * flows,
                2 * per_flow + linear,
            )
            cell: Any = laws.pipe_cell(drop, *ends, *terms)  # type: ignore[arg-type,call-arg]
            sides = (x[:, side[cells:]] for x in (p, rho) for side in (f, t))
            devices = equipment.devices(
                limits, *sides, q[:, cells : self.links], setpoints[:, count:], on
            )  # type: ignore[call-arg]
            terminals = equipment.terminals(
                limits, p[:, limits.terminal_point], q[:, self.links :], setpoints[:, :count]
            )
            slack, *controlled = torch.cat([devices, terminals], dim=-1)
            flow, a, b = (
                torch.cat(pair, dim=1)
                for pair in zip((flows + cell[0], *cell[1:3]), controlled, strict=True)
            )

            storing, place = grid.volume_m3 * rate, grid.plan.link_place
            excess = (storing * slope).where(storing > 0, newton.ANCHOR_KG_S_PER_BAR)
            excess.index_add_(1, limits.terminal_point, b[:, self.links :])
            coupling = p.new_zeros(len(p), 2 * len(grid.plan.neighbour))
            coupling.index_add_(1, place, a[:, : self.links]).index_add_(
                1, place ^ 1, b[:, : self.links]
            )
            factor(self.levels, coupling, excess)
            tangent = Tangent(slope, a, b, cell[3], coupling, excess)
            change, solved = self._solved(tangent, supply - storing * (rho - past.rho), flow)

            damped = iteration > newton.UNDAMPED_ITERATIONS and iteration % 4 != 0
            share = 0.3 + 0.6 * (iteration * 0.618 % 1) if damped else 1.0
            leap = flows.abs() + newton.LEAP_M_S * pipes.area_m2[of_cell] * ends[0]
            solved[:, :cells] = solved[:, :cells].clamp(flows - leap, flows + leap)
            step = share * change.clamp(-0.75 * p, p + 1)
            p, q = p + step, q + share * (solved - q)
            if (
                not damped
                and iteration > 1
                and max((change / p).abs().max(), slack.abs().max() / 100) < _TOLERANCE
            ):
                return State(p, rho + slope * step, q), tangent
        return None

    def step(
        self, guess: State, past: State, supply: Tensor, rate: float, setpoints: Tensor, on: Tensor
    ) -> tuple[State, Tangent]:
        with torch.no_grad():
            for speedup in CONTINUATION:
                found = self._iterate(guess, past, supply, rate * speedup, setpoints, on)
                guess = past if found is None else found[0]
                if found is not None and speedup == 1:
                    break
        if found is None:
            raise SolveError("no state satisfies the commands; simulate them to see from when")
        if not torch.is_grad_enabled():
            return found
        # One more linear solve adds nothing to the values, but carries their gradient.
        (state, tangent), grid, pipes = found, self.grid, self.grid.pipes
        supply, rho, q = (x - x.detach() for x in (supply, past.rho, past.q))
        mean_rho = (state.rho[:, grid.link_from] + state.rho[:, grid.link_to])[:, : self.cells] / 2
        momentum = (
            q[:, : self.cells] * mean_rho * pipes.inertia[pipes.of_cell] * rate * tangent.yielding
        )
        flow = torch.nn.functional.pad(momentum, (0, q.shape[1] - self.cells))
        change, flow = self._solved(tangent, supply + grid.volume_m3 * rate * rho, flow)
        return State(state.p + change, state.rho + tangent.slope * change, state.q + flow), tangent
