"""The parts that every law of equipment is built from, in bar and kg/s.

Equipment obeys whichever of several conditions binds: a set point, a limit, a check valve.
Each condition is a `Piece`. Taking the `lesser` or `greater` of pieces selects the one that binds.
"""

from typing import NamedTuple

import numpy as np

from gaszoo.jit import formula

# A control that stands open loses 1e-6 bar at 100 kg/s. That trace of resistance shares the flow
# evenly between parallel units.
OPEN_KG_S_PER_BAR = 1e8
# Weighs a flow's distance from its limit against pressures, so heavily that a control
# always passes through holding its pressure on the way from one flow limit to the other.
_BAR_PER_KG_S = 1e6
# With this much pressure to spare, a flow control is first taken to meet its command.
ROOM_BAR = 1e-4
NO_DRIVER = -1
# A piece that several settings decide has this driver, less a number for its condition.
SEVERAL = -2
# The stages of a solve. At the first, a flow is left over from before the present commands. Quick
# iterations may be steered by jumps in a law, away from its solutions; careful ones need it whole.
GUESS, QUICK, CAREFUL = range(3)


class Side(NamedTuple):
    """The gas at one end of an element."""

    bar: float
    density: float  # kg/m3
    density_per_bar: float


class Port(NamedTuple):
    """What an element sees of the network. A terminal has its node on both sides."""

    inlet: Side
    outlet: Side
    flow: float
    is_on: bool
    stage: int
    machines: np.ndarray  # the units of all compressor stations


class Piece(NamedTuple):
    """One condition, as the tangent `flow + per_from * change(inlet) - per_to * change(outlet)`."""

    slack_bar: float  # positive where more gas could flow
    flow: float
    per_from: float
    per_to: float
    driver: int  # the setting that decides it
    per_driver: float  # the flow's derivative by that setting


@formula
def lesser(one: Piece, other: Piece) -> Piece:
    """A piece with NaN slack, from an unused set point, never binds as `other`."""
    return other if other.slack_bar < one.slack_bar else one


@formula
def greater(one: Piece, other: Piece) -> Piece:
    return other if other.slack_bar > one.slack_bar else one


@formula
def holding(
    gap_bar: float, per_from: float, per_to: float, driver: int, per_driver: float, flow: float
) -> Piece:
    """Pass whatever flow closes a pressure gap. The three derivatives are those of the gap."""
    return Piece(
        gap_bar - flow / OPEN_KG_S_PER_BAR,
        gap_bar * OPEN_KG_S_PER_BAR,
        per_from * OPEN_KG_S_PER_BAR,
        per_to * OPEN_KG_S_PER_BAR,
        np.int64(driver),  # type: ignore[arg-type]
        per_driver * OPEN_KG_S_PER_BAR,
    )


@formula
def holding_outlet(port: Port, settings: np.ndarray, driver: int, flow: float) -> Piece:
    """Keep the outlet at the pressure of a setting."""
    return holding(settings[driver] - port.outlet.bar, 0.0, 1.0, driver, 1.0, flow)


@formula
def standing_open(port: Port, flow: float) -> Piece:
    return holding(port.inlet.bar - port.outlet.bar, 1.0, 1.0, NO_DRIVER, 1.0, flow)


@formula
def passing(settings: np.ndarray, driver: int, flow: float) -> Piece:
    """Pass the flow of a setting."""
    slack_bar = (settings[driver] - flow) * _BAR_PER_KG_S
    return Piece(slack_bar, settings[driver], 0.0, 0.0, np.int64(driver), 1.0)  # type: ignore[arg-type]


@formula
def shut(flow: float) -> Piece:
    return Piece(-flow * _BAR_PER_KG_S, 0.0, 0.0, 0.0, np.int64(NO_DRIVER), 0.0)  # type: ignore[arg-type]


@formula
def is_same_condition(one: Piece, other: Piece) -> bool:
    return one.driver == other.driver and (one.per_driver > 0) == (other.per_driver > 0)
