"""The limits of one problem, from what its network and its user state."""

from typing import NamedTuple, TypeVar

import numpy as np

from gaszoo.elements.kind import FLOW
from gaszoo.network.layout import layout_of
from gaszoo.operations.dispatch.course import Checker
from gaszoo.operations.dispatch.limits import (
    EndLimit,
    FlowsMet,
    LeastPressure,
    Limit,
    PressureLimit,
    RampLimit,
    StateLimit,
)

AnyLimit = TypeVar("AnyLimit", bound=Limit)
OnPressures = TypeVar("OnPressures", bound=PressureLimit)

# Of a pressure or of line pack: ten times the simulator's error from a state that is measured
# whole, and the scatter of good meters where it had to be estimated.
_MEASURED_MARGIN = 1e-4
_ESTIMATED_MARGIN = 5e-4
_FLOW_MARGIN = 2e-3
# Flows answer a set point far more strongly than pressures do.
_FLOW_WEIGHT = 0.01
# With no maximum stated, an outlet passes the plan's highest pressure by more only where it must.
_UNSTATED_RISE = 1.1
_DEAREST_GUARD = 1e3


class Doubt(NamedTuple):
    """[samples, S]: how far below and above its forecast each state may well be."""

    below: np.ndarray
    above: np.ndarray


def network_limits(checker: Checker, doubt: Doubt | None) -> list[Limit]:
    """Pressures, capacities and commanded flows. The engine itself keeps equipment's limits."""
    on_states = [*_pressure_limits(checker), *_capacity_limits(checker)]
    if doubt is not None:
        for limit in on_states:
            planned = checker.planned.states[:, limit.slots]
            # A control that holds a state on its limit leaves no doubt of it.
            is_free = ~np.isclose(planned, limit.bound, rtol=1e-6, atol=0).all(axis=0)
            towards_limit = doubt.above if limit.sign > 0 else doubt.below
            limit.doubt = towards_limit[:, limit.slots] * is_free
    supplies = _flows_met(checker, layout_of(checker.network).sources)
    return [limit for limit in (*on_states, supplies) if len(limit.elements)]


def guards(checker: Checker, units: np.ndarray) -> list[Limit]:
    """Where no maximum is stated, these compressors stay near the plan's highest pressure."""
    network = checker.network
    links = layout_of(network).devices[units]
    outlets = network.link_to[links[np.isnan(network.link["max_outlet_pressure_bar"][links])]]
    outlets = outlets[np.isnan(network.node["max_pressure_bar"][outlets])]
    guard_bar = np.full(len(network.node), np.nan)
    guard_bar[outlets] = _UNSTATED_RISE * checker.planned.states[:, outlets].max(axis=0)
    guard = _on_pressures(checker, PressureLimit, guard_bar, 1.0)
    guard.name = "usual_pressure"
    guard.is_stated = False
    guard.dearest = _DEAREST_GUARD
    return [guard] if len(outlets) else []


def end_limits(
    checker: Checker, linepack_t: float | None, moved: np.ndarray, step_kg: float
) -> list[Limit]:
    """Line pack, and the storage among the actuators `moved`.

    `step_kg` is the gas that a typical compressor passes in a step.
    """
    layout = layout_of(checker.network)
    slots = np.arange(layout.states)[None, layout.linepack]
    start_kg = checker.planned.states[0, slots].sum(axis=1)
    least_kg = start_kg if linepack_t is None else np.array([1e3 * linepack_t])
    limit = EndLimit(slots, least_kg, start_kg.clip(min=1e-9))
    # Every compressor has a say in it, and each must be pushed as hard as by a limit of its own.
    units = max(len(layout.devices[layout.compressors]), 1)
    limit.margin = _margin(checker)
    limit.weight = 10 * units
    limit.dearest = 100 * units + 5 * float(start_kg[0]) / step_kg
    limits: list[Limit] = [_named(limit, "short_of_linepack", "linepack", np.array(["network"]))]

    is_moved = np.isin(layout.storages, moved)
    if is_moved.any():
        # Stored gas is not free either: a store ends no emptier than the plan leaves it.
        slots = np.arange(layout.states)[layout.inventory][is_moved, None]
        planned_kg = checker.planned.states[-1, slots[:, 0]]
        stores = EndLimit(slots, planned_kg, np.full(len(slots), max(start_kg[0], step_kg)))
        stores.margin = _MEASURED_MARGIN
        stores.weight = limit.weight
        stores.dearest = limit.dearest
        ids = layout.terminal_ids[layout.storages[is_moved]]
        limits.append(_named(stores, "short_of_inventory", "inventory", ids))
    return limits


def ramp_limits(checker: Checker, actuators: np.ndarray, most_bar_h: np.ndarray) -> list[Limit]:
    """`most_bar_h` is per actuator, and NaN where any rate will do."""
    is_limited = ~np.isnan(most_bar_h)
    if not is_limited.any():
        return []
    start_bar = checker.planned.states[0]
    limited = actuators[is_limited], most_bar_h[is_limited]
    return [
        RampLimit(checker.network, checker.timeline, *limited, sign, start_bar) for sign in (1, -1)
    ]


def _named(limit: AnyLimit, kind: str, name: str, elements: np.ndarray) -> AnyLimit:
    limit.kind = kind
    limit.name = name
    limit.elements = elements
    return limit


def _margin(checker: Checker) -> float:
    return _MEASURED_MARGIN if checker.request.replay is None else _ESTIMATED_MARGIN


def _pressure_limits(checker: Checker) -> list[StateLimit]:
    network = checker.network
    layout = layout_of(network)
    users = layout.terminals[layout.users]
    lowest_bar = network.node["min_pressure_bar"].copy()
    lowest_bar[users] = np.fmax(lowest_bar[users], network.air_bar[users])
    highest_bar = network.node["max_pressure_bar"]
    least = _on_pressures(checker, LeastPressure, lowest_bar, -1.0)
    least.users = _flows_met(checker, layout.users)
    least.user_places = np.searchsorted(least.slots, users)
    most = _on_pressures(checker, PressureLimit, highest_bar, 1.0)
    return [
        _named(least, "below_min_pressure", "min_pressure", least.elements),
        _named(most, "above_max_pressure", "max_pressure", most.elements),
    ]


def _on_pressures(
    checker: Checker, kind: type[OnPressures], bound_bar: np.ndarray, sign: float
) -> OnPressures:
    """`bound_bar` is per node, and NaN where there is none."""
    network = checker.network
    nodes = np.flatnonzero(np.isfinite(bound_bar))
    # A node's own pressure may be next to nothing, so each is measured by the highest of its zone.
    zone = network.components(np.isin(network.link["kind"], ["pipe", "short_pipe"]))
    own_bar = checker.planned.states[:, : len(zone)].max(axis=0)
    highest_bar = np.zeros(len(zone))
    np.maximum.at(highest_bar, zone, np.fmax(own_bar, network.node["min_pressure_bar"]))
    limit = kind(nodes, bound_bar[nodes], sign, highest_bar[zone[nodes]])
    limit.elements = network.node["id"][nodes]
    limit.margin = _margin(checker)
    doubt_bar = checker.request.estimate.doubt
    if doubt_bar is not None:
        limit.margin += doubt_bar[nodes] * own_bar[nodes] / limit.size**2
    return limit


def _capacity_limits(checker: Checker) -> list[StateLimit]:
    network = checker.network
    layout = layout_of(network)
    every = np.arange(layout.states)
    slots = np.r_[every[layout.inflow], every[layout.outflow], every[layout.device_flow]]
    links = np.r_[layout.pipes, layout.pipes, layout.devices]
    is_rated = np.isfinite(network.link["capacity_kg_s"][links])
    capacity_kg_s = network.link["capacity_kg_s"][links[is_rated]]
    limits = []
    for sign in (1.0, -1.0):
        limit = StateLimit(slots[is_rated], sign * capacity_kg_s, sign, capacity_kg_s.clip(min=1))
        limit.unit = "kg_s"
        limit.margin = _FLOW_MARGIN
        limit.weight = _FLOW_WEIGHT
        limits.append(
            _named(limit, "over_capacity", "capacity", network.link["id"][links[is_rated]])
        )
    return limits


def _flows_met(checker: Checker, terminals: slice) -> FlowsMet:
    wanted_kg_s = np.nan_to_num(np.abs(checker.planned.commands.setpoints[..., FLOW]))
    wanted_kg_s = wanted_kg_s[:, : len(layout_of(checker.network).terminals)].max(axis=0)
    size_kg_s = np.maximum(wanted_kg_s[terminals], 1e-3 * wanted_kg_s.max() + 1e-9)
    limit = FlowsMet(checker.network, terminals, size_kg_s)
    limit.weight = _FLOW_WEIGHT
    return _named(limit, "supply_held_back", "", limit.elements)
