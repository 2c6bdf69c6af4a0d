"""A batch of cases as the kernels take it: rolled on the cores or a GPU, and tied to autograd."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gaszoo.elements.kind import CHANNELS
from gaszoo.engine.carried.carrier import Carrier, new_carry_room
from gaszoo.engine.carried.transport import Seen
from gaszoo.engine.joints import fill_joint_flows, pull_back_joint_flows
from gaszoo.engine.refusals import when
from gaszoo.engine.state import Snapshot
from gaszoo.engine.threads import share_out
from gaszoo.errors import SolveError
from gaszoo.jit import in_place_kernel, pick
from gaszoo.models.surrogate import roll_back, rollout
from gaszoo.models.surrogate.correction.corrector import Layers, layers_of
from gaszoo.models.surrogate.gas_gradient import hold_temperature
from gaszoo.models.surrogate.rollout import Case, Outcome, Room, Shared
from gaszoo.models.surrogate.window import HISTORY_ROWS
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

_KERNELS = {roll: in_place_kernel(roll) for roll in (rollout.roll, rollout.roll_with_gas)}


class Given(NamedTuple):
    """All that a batch's states have a gradient by, besides the corrector's weights."""

    setpoints: Tensor  # [B, H + T, actuators, channels]
    codes: Tensor  # [B, T, n, stations]
    place_bar: Tensor  # [B, H, places]
    cell_flow: Tensor  # [B, H, cells]
    inventory_kg: Tensor  # [B, H, storage sites]
    imbalance: Tensor  # [B, cells]
    coefficients: Tensor  # [coefficient, cell]
    settings: Tensor  # [equipment, settings]


class BatchGas(NamedTuple):
    """What a batch needs to carry its gas. Rolling it fills `seen`."""

    carrier: Carrier
    counted: np.ndarray
    sent: np.ndarray  # [B, H + T, actuators, channels]
    seen: Seen  # [B, 1 + T], from the history's last row on


class Batch(NamedTuple):
    network: Network
    shared: Shared
    cases: Case  # each array has the cases on its first axis
    gas: BatchGas | None = None

    @property
    def size(self) -> int:
        return len(self.cases.on)

    @property
    def steps(self) -> int:
        return len(self.shared.is_corrected)

    def case(self, number: int) -> Case:
        return pick(self.cases, number)

    def switches(self, number: int) -> np.ndarray:
        """Those that each of its rows is reached under."""
        return self.cases.on[number, HISTORY_ROWS - 1 : -1]

    def fill_joints(self, number: int, rows: np.ndarray) -> None:
        """Complete one case's rows with the flows through valves and short pipes."""
        leaks = self.cases.leaks[number, HISTORY_ROWS - 1 : -1]
        fill_joint_flows(self.network, self.switches(number), leaks, rows)


def roll_on_cores(batch: Batch, rooms: Sequence[Room] = ()) -> np.ndarray:
    """States [B, T, S]. Each case works in its own of `rooms`, if any are given."""
    outcomes = _new_outcomes(batch)

    def roll_some(numbers: range) -> None:
        spare = None if rooms else rollout.new_room(batch.shared)
        kernel, shared, cases, filled = _arguments(batch, outcomes)
        for number in numbers:
            room = _with_carry_room(batch, spare or rooms[number])
            _KERNELS[kernel](shared, pick(cases, number), room, pick(filled, number))
            batch.fill_joints(number, outcomes.rows[number])

    share_out(batch.size, batch.steps * batch.shared.system.grid.cells, roll_some)
    return _solved_rows(batch, outcomes)


def roll_on_gpu(batch: Batch, device: int) -> np.ndarray:
    """States [B, T, S]."""
    from gaszoo.engine.gpu import run_cases
    from gaszoo.models.surrogate import gpu_dense  # noqa: F401 - it stands in for `dense`

    outcomes = _new_outcomes(batch)
    kernel, shared, cases, filled = _arguments(batch, outcomes)
    room = _with_carry_room(batch, rollout.new_room(batch.shared))
    run_cases(kernel, shared, cases, room, filled, device)

    def fill_some(numbers: range) -> None:
        for number in numbers:
            batch.fill_joints(number, outcomes.rows[number])

    share_out(batch.size, batch.steps * batch.shared.system.grid.cells, fill_some)
    return _solved_rows(batch, outcomes)


def _arguments(batch: Batch, outcomes: Outcome) -> tuple[Any, Any, Any, Any]:
    """The kernel for a batch, what its cases share, the cases, and what they fill."""
    gas = batch.gas
    if gas is None:
        return rollout.roll, batch.shared, batch.cases, outcomes
    return (
        rollout.roll_with_gas,
        rollout.SharedWithGas(batch.shared, gas.carrier, gas.counted),
        rollout.CaseWithGas(batch.cases, gas.sent),
        rollout.OutcomeWithGas(outcomes, gas.seen),
    )


def _with_carry_room(batch: Batch, room: Room) -> Any:
    if batch.gas is None:
        return room
    carry = new_carry_room(batch.network, batch.shared.system.grid, batch.gas.carrier)
    return rollout.RoomWithGas(room, carry)


def _as_counted(batch: Batch, rows: np.ndarray) -> np.ndarray:
    """Rows [B, T, S] of masses as what their flows count. The same goes for a gradient by them."""
    if batch.gas is not None and len(batch.gas.counted):
        rows /= batch.gas.seen.weights[: len(rows), 1:]
    return rows


def _new_outcomes(batch: Batch) -> Outcome:
    rows = np.empty((batch.size, batch.steps, layout_of(batch.network).states))
    return Outcome(rows, np.zeros((batch.size, 1), np.int64))


def _solved_rows(batch: Batch, outcomes: Outcome) -> np.ndarray:
    solved_steps = int(outcomes.solved_steps.min())
    if solved_steps < batch.steps:
        moment = when(batch.shared.seconds[HISTORY_ROWS - 1 :], solved_steps + 1)
        raise SolveError(f"no state satisfies the commands {moment}")
    return _as_counted(batch, outcomes.rows)


def roll_with_gradient(batch: Batch, given: Given, weights: Sequence[Tensor]) -> Tensor:
    """States [B, T, S], as a function of the tensors that `batch` holds the values of."""
    return _Rolled.apply(batch, *given, *weights)


class _Rolled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, batch: Batch, *tensors: Tensor) -> Tensor:
        # Saving them lets autograd notice a change in place, which the arrays would share.
        ctx.save_for_backward(*tensors)
        ctx.batch = batch
        steps = batch.steps
        ctx.rooms = [rollout.new_room(batch.shared, steps, steps) for _ in range(batch.size)]
        rows = roll_on_cores(batch, ctx.rooms)
        for room in ctx.rooms:
            hold_temperature(batch.shared.system.grid, room.tape)
        return torch.from_numpy(rows)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_states: Tensor) -> tuple[Tensor | None, ...]:
        is_needed = ctx.needs_input_grad[1:]
        by_rows = _as_counted(ctx.batch, np.array(by_states.numpy(), order="C"))
        by = _roll_back(ctx.batch, ctx.rooms, by_rows, is_needed[len(Given._fields) :])
        by.settings[..., :CHANNELS] = 0.0
        found = (
            by.setpoints,
            by.codes,
            by.history.place_bar,
            by.history.cell_flow,
            by.history.inventory_kg,
            by.imbalance,
            by.coefficients.sum(axis=0),
            by.settings.sum(axis=0),
            *(part.sum(axis=0) for layer in by.layers for part in layer),
        )
        gradients = zip(found, ctx.saved_tensors, is_needed, strict=True)
        return None, *(
            torch.from_numpy(gradient).to(tensor) if needed else None
            for gradient, tensor, needed in gradients
        )


def _roll_back(
    batch: Batch, rooms: Sequence[Room], by_rows: np.ndarray, weight_is_needed: Sequence[bool]
) -> roll_back.Gradient:
    """The gradients of each case, on a first axis."""
    grid = batch.shared.system.grid
    cases = batch.cases

    def per_case(like: np.ndarray) -> np.ndarray:
        return np.zeros((batch.size, *like.shape), like.dtype)

    by = roll_back.Gradient(
        setpoints=np.zeros(cases.setpoints.shape),
        codes=np.zeros_like(cases.codes),
        history=Snapshot(*(np.zeros(part.shape) for part in cases.history)),
        imbalance=np.zeros(cases.imbalance.shape),
        coefficients=per_case(grid.coefficients),
        settings=per_case(grid.equipment.settings),
        layers=layers_of([*map(per_case, _wanted_parts(batch.shared.layers, weight_is_needed))]),
    )

    def roll_some_back(numbers: range) -> None:
        back = roll_back.new_back_room(batch.shared)
        for number in numbers:
            pull_back_joint_flows(batch.network, batch.switches(number), by_rows[number])
            roll_back.roll_back(
                batch.shared,
                batch.case(number),
                rooms[number],
                back,
                by_rows[number],
                pick(by, number),
            )

    share_out(batch.size, 2 * batch.steps * grid.cells, roll_some_back)
    return by


def _wanted_parts(layers: Layers, is_needed: Sequence[bool]) -> list[np.ndarray]:
    """Each weight and bias, cut to no outputs where its layer needs no gradient."""
    parts = []
    for number, layer in enumerate(layers):
        outputs = len(layer.bias) * any(is_needed[2 * number : 2 * number + 2])
        parts += [layer.weight[:outputs], layer.bias[:outputs]]
    return parts
