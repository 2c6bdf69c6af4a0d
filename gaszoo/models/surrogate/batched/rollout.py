"""`rollout.roll` and `signals.observe`, for a whole batch."""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaszoo.engine.start import states_from_rows
from gaszoo.models.surrogate.batched.elimination import substitute
from gaszoo.models.surrogate.batched.step import State, Stepper, Tangent, on_device
from gaszoo.models.surrogate.corrector import Corrector
from gaszoo.models.surrogate.mesh import Mesh
from gaszoo.models.surrogate.signals import NEW_SIGNALS, PAST_SIGNALS
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window
from gaszoo.network.layout import layout_of


def roll_batch(
    mesh: Mesh, corrector: Corrector, codes: Tensor, corrected: np.ndarray, window: Window
) -> Tensor:
    """States [B, T, S] on the device of `codes`."""
    device, layout, spans_s = codes.device, layout_of(window.network), np.diff(window.seconds)
    stepper, ends = _on_device(_ByIdentity(mesh), device)
    cells, pipes = stepper.cells, stepper.grid.pipes
    insides = [
        window.inside or states_from_rows(window.network, mesh.grid, rows)
        for rows in window.history
    ]
    history = [
        State(*(on_device(np.stack(part)[:, h], device) for part in zip(*insides, strict=True)))
        for h in range(HISTORY_ROWS)
    ]
    setpoints, on, last = (
        on_device(x, device) for x in (window.setpoints, window.on, window.history[:, -1])
    )
    imbalance = (
        (last[:, layout.inflow] - last[:, layout.outflow]) / (2 * pipes.first_cell.diff())
    )[:, pipes.of_cell]

    def change(before: State, after: State, span_s: float) -> tuple[Tensor, Tensor]:
        return (after.rho - before.rho).detach() / span_s, (after.q - before.q)[:, :cells].detach()

    trail = [
        change(*pair, span_s) for pair, span_s in zip(pairwise(history), spans_s, strict=False)
    ]
    now, nothing, rows = history[-1], torch.zeros_like(history[-1].p), []
    for step, t in enumerate(range(HISTORY_ROWS - 1, len(spans_s))):
        rate, start, end = 2 / spans_s[t], setpoints[:, t], setpoints[:, t + 1]
        halfway, targets = (start + share * (end - start).nan_to_num(0.0) for share in (0.5, 1.0))
        middle, _ = stepper.step(now, now, nothing, rate, halfway, on[:, t])
        with torch.set_grad_enabled(torch.is_grad_enabled() and not corrected[step]):
            final, tangent = stepper.step(middle, middle, nothing, rate, targets, on[:, t])
        extra = now.p.new_zeros(len(now.p), 2 * cells)
        if corrected[step]:
            halves = change(now, middle, spans_s[t] / 2), change(middle, final, spans_s[t] / 2)
            signals, seen, response = _observe(
                stepper, ends, [*trail, *halves], imbalance, final, tangent, rate
            )
            response = torch.cat([response, codes[:, step, ends.end_station].float()], dim=-1)
            extra = corrector(mesh, signals[:, None], seen[:, None], response[:, None])[
                :, 0
            ].double()
            extra = extra.minimum(
                0.5 * ends.end_volume_m3 * rate * middle.rho[:, ends.end_point].detach()
            )
            final, _ = stepper.step(
                final, middle, nothing.index_add(1, ends.end_point, -extra), rate, targets, on[:, t]
            )
        stored = ends.end_volume_m3 * rate * (final.rho - middle.rho)[:, ends.end_point] + extra
        rows.append(_row(stepper, final, stored))
        imbalance = (stored[:, ::2] + stored[:, 1::2]).detach() / 2
        trail, now = [*trail[1:], change(now, final, spans_s[t])], final
    return torch.stack(rows, dim=1)


class _ByIdentity:
    """A mesh as a cache's key."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh

    def __hash__(self) -> int:
        return id(self.mesh)

    def __eq__(self, other: Any) -> bool:
        return self.mesh is other.mesh


@lru_cache(maxsize=4)
def _on_device(key: _ByIdentity, device: torch.device) -> tuple[Stepper, Any]:
    with torch.inference_mode(False):
        return Stepper(key.mesh.grid, device), on_device(key.mesh._replace(grid=None), device)  # type: ignore[arg-type]


def _row(stepper: Stepper, state: State, stored: Tensor) -> Tensor:
    grid, cells, pipes = stepper.grid, stepper.cells, stepper.grid.pipes
    first, last = pipes.first_cell[:-1], pipes.first_cell[1:] - 1
    near, far = (state.rho[:, side[:cells]].detach() for side in (grid.link_from, grid.link_to))
    packed = pipes.end_volume_m3[pipes.of_cell] * (
        near + far + (near - far) ** 2 / (3 * (near + far))
    )
    linepack = packed.new_zeros(len(packed), len(first)).index_add(1, pipes.of_cell, packed)
    inflow, outflow = (
        state.q[:, first] + stored[:, 2 * first],
        state.q[:, last] - stored[:, 2 * last + 1],
    )
    return torch.cat(
        [state.p[:, : grid.nodes], inflow, outflow, linepack, state.q[:, cells:]], dim=1
    )


@torch.no_grad()
def _observe(
    stepper: Stepper,
    ends: Any,
    trail: list[tuple[Tensor, Tensor]],
    imbalance: Tensor,
    state: State,
    tangent: Tangent,
    rate: float,
) -> tuple[Tensor, Tensor, Tensor]:
    grid, here, volume = stepper.grid, ends.end_point, ends.end_volume_m3
    number = torch.arange(len(here), device=here.device)
    cell, inward, far = number >> 1, 1 - 2 * (number & 1), here[number ^ 1]
    rising, moving = (torch.stack(part, dim=-1) for part in zip(*trail, strict=True))
    storage = torch.cat(
        [
            volume[:, None] * rising[:, here],
            volume[:, None] * rising[:, far],
            imbalance[:, cell, None],
        ],
        dim=-1,
    )
    flows = inward[:, None] * moving[:, cell, 1:]
    stored, moved = (part.abs().mean(dim=-1) + 1e-9 for part in (storage, flows))
    uniform = (grid.volume_m3 * rate).expand_as(state.p)
    free = substitute(stepper.levels, tangent.coupling, tangent.inverse, uniform) * tangent.slope
    storing, q = volume * tangent.slope[:, here] * rate, state.q[:, cell]
    slowness = (
        storing / (storing + torch.where(inward > 0, tangent.a[:, cell], tangent.b[:, cell]).abs())
    ).sqrt()
    facts = [
        2 * slowness - 1,
        2 * slowness.sqrt() - 1,
        2
        * state.rho[:, here]
        * grid.pipes.inertia[grid.pipes.of_cell[cell]]
        * rate
        * tangent.yielding[:, cell],
        2 * free[:, here] - 1,
        2 * free[:, here].abs().sqrt() - 1,
        3 * (free[:, far] - free[:, here]),
        inward * q / (q.abs() + 4 * (stored + moved)),
        2 * stored / (stored + moved) - 1,
        (2 * ends.end_share - 1).expand_as(q),
    ]
    scaled = torch.cat([storage / stored[..., None], flows / moved[..., None]], dim=-1) / 2
    seen, response = (
        torch.cat([torch.stack(facts, dim=-1), scaled[..., list(some)]], dim=-1).float()
        for some in (PAST_SIGNALS, NEW_SIGNALS)
    )
    return torch.cat([storage, flows], dim=-1).float(), seen, response
