"""The carried gas inside a rollout. With `None` for it, these compile to nothing.

A half step is long enough for the gas that it moves to change the flows. So the step is solved and
the gas is carried in turn, until the densities are those of the gas.
"""

from typing import NamedTuple

import numpy as np

from gaszoo.engine.carried.carrier import Carrier, CarryRoom
from gaszoo.engine.carried.factors import load_gas, set_factors, store_gas, weigh_terminals
from gaszoo.engine.carried.pipes import measure
from gaszoo.engine.carried.transport import (
    Seen,
    carry,
    copy_spots,
    find_flows,
    look,
    set_sent,
    show,
)
from gaszoo.engine.reduction import System
from gaszoo.engine.state import State, Step, copy_into
from gaszoo.jit import inner, pick


class Carrying(NamedTuple):
    """All that one case needs for its gas."""

    carrier: Carrier
    counted: np.ndarray  # per slot of a row, or empty
    sent: np.ndarray  # [H + T, actuators, channels]
    room: CarryRoom
    seen: Seen  # [1 + T], from the history's last row on


@inner
def start_gas(
    system: System, gas: Carrying | None, at_rest: Step, row: int, seconds: float
) -> None:
    """From the state of `at_rest`, which is that of `row`, for half steps of `seconds`."""
    if gas is None:
        return
    state = at_rest.past
    load_gas(state.gas, gas.room.new)
    copy_spots(gas.room.now, gas.room.new, len(gas.room.now))
    set_sent(gas.sent[row], gas.sent[row], 0.0, gas.room.sent)
    measure(system.grid, gas.carrier, state, state, gas.room.slices)
    find_flows(system, gas.carrier, gas.room, at_rest, state)
    set_factors(system.grid, gas.carrier, gas.room, state, seconds)
    weigh_terminals(system.grid, gas.carrier, gas.room, gas.counted)
    show(system.grid, gas.carrier, gas.room, gas.counted, gas.room.factors, pick(gas.seen, 0))


@inner
def approach_factors(gas: Carrying | None, share: float, factors: np.ndarray) -> None:
    """Move a step's factors by a share of the way to those of the gas that was last carried."""
    if gas is None:
        return
    if share == 1:
        copy_into(factors, gas.room.factors)
    for index in range(len(factors) if share < 1 else 0):
        factors[index] += share * (gas.room.factors[index] - factors[index])


@inner
def try_gas(
    system: System,
    gas: Carrying | None,
    step: Step,
    before: State,
    after: State,
    row: int,
    half: int,
) -> float:
    """Carry the gas over a half step. Returns by what share the densities of `after` are off."""
    if gas is None:
        return 0.0
    seconds = 1 / step.rate_per_s
    find_flows(system, gas.carrier, gas.room, step, after)
    # Equipment and sources act at the step's mean pressures.
    for node in range(system.grid.nodes):
        before_bar = before.point_bar[system.reduced.point_of_node[node]]
        gas.room.flows[node] = (gas.room.flows[node] + before_bar) / 2
    set_sent(gas.sent[row], gas.sent[row + 1], (half + 0.5) / 2, gas.room.sent)
    carry(system.grid, gas.carrier, gas.room, before, after, step.on, seconds)
    weigh_terminals(system.grid, gas.carrier, gas.room, gas.counted)
    return set_factors(system.grid, gas.carrier, gas.room, after, seconds)


@inner
def keep_gas(gas: Carrying | None) -> None:
    """Go on from the gas that was last tried."""
    if gas is None:
        return
    copy_spots(gas.room.now, gas.room.new, len(gas.room.now))


@inner
def finish_gas(
    system: System, gas: Carrying | None, step: Step, state: State, row: int, shown: int
) -> None:
    """Show the gas that was last tried as that of `row`, and leave it in the row's state."""
    if gas is None:
        return
    set_sent(gas.sent[row], gas.sent[row], 0.0, gas.room.sent)
    find_flows(system, gas.carrier, gas.room, step, state)
    look(system.grid, gas.carrier, gas.room, step.on)
    show(system.grid, gas.carrier, gas.room, gas.counted, step.factors, pick(gas.seen, shown))
    store_gas(system.grid, gas.room.new, state, state.gas)
