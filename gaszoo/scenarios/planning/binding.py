"""The limits that hold a plan back, as a table and as a sentence."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from gaszoo.engine.violations import link_flows_kg_s
from gaszoo.errors import name_some
from gaszoo.scenarios.planning.problem import Problem

_COLUMNS = ["element", "limit", "value", "bound", "unit", "holds_back"]


def binding_limits(
    problem: Problem, state: np.ndarray, binding: list[tuple[str, str]]
) -> pd.DataFrame:
    """A row for each element and limit in `binding`. Without any, the nearest minimum pressure."""
    network = problem.network
    layout = problem.layout
    node = network.node
    link = network.link
    bar = state[layout.pressure]
    flow = np.zeros(len(link))
    flow[np.r_[layout.pipes, layout.devices]] = link_flows_kg_s(network, state[None])[0]
    supply = np.zeros(len(node))
    supply[layout.terminals] = state[layout.terminal_flow]
    most_kg_s = np.zeros((2, len(node)))
    most_kg_s[:, layout.terminals] = problem.most_supply_kg_s, problem.most_intake_kg_s
    inlet_bar = bar[network.link_from]
    outlet_bar = bar[network.link_to]
    readings = {
        "min_pressure": (node, bar, problem.min_bar, "bar"),
        "max_pressure": (node, bar, problem.max_bar, "bar"),
        "max_supply": (node, supply, most_kg_s[0], "kg_s"),
        "max_intake": (node, -supply, most_kg_s[1], "kg_s"),
        "capacity": (link, flow, link["capacity_kg_s"], "kg_s"),
        "min_inlet_pressure": (link, inlet_bar, link["min_inlet_pressure_bar"], "bar"),
        "max_outlet_pressure": (link, outlet_bar, link["max_outlet_pressure_bar"], "bar"),
        "max_lift": (link, outlet_bar, outlet_bar, "bar"),
        "fully_open": (link, outlet_bar, outlet_bar, "bar"),
        "no_path": (node, np.abs(supply), np.zeros(len(node)), "kg_s"),
    }

    def row(element: str, limit: str, holds_back: bool) -> tuple[object, ...]:
        elements, values, bounds, unit = readings[limit.removeprefix("assumed_")]
        at = elements["id"].tolist().index(element)
        return element, limit, values[at], bounds[at], unit, holds_back

    rows = [row(element, "no_path", True) for element in _cut_off(problem)]
    rows += [row(element, limit, True) for element, limit in binding]
    if not rows:
        has_minimum = problem.is_stated[0] | (node["kind"] == "user")
        nearest = np.argmin(np.where(has_minimum, bar - problem.min_bar, np.inf))
        limit = "min_pressure" if problem.is_stated[0, nearest] else "assumed_min_pressure"
        rows = [row(node["id"][nearest], limit, False)]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _cut_off(problem: Problem) -> np.ndarray:
    """The nominated users that no nominated gas can reach, and the sources that can reach none."""
    network = problem.network
    is_two_way = np.ones(len(network.link), bool)
    is_two_way[problem.switches] = problem.is_valve | problem.has_bypass
    starts = np.r_[network.link_from, network.link_to[is_two_way]]
    ends = np.r_[network.link_to, network.link_from[is_two_way]]
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(network.node),) * 2)
    terminals = problem.layout.terminals
    gives = problem.wanted_kg_s > 0
    takes = problem.wanted_kg_s < 0
    from_givers = dijkstra(graph, True, terminals[gives], min_only=True)[terminals]
    to_takers = dijkstra(graph.T, True, terminals[takes], min_only=True)[terminals]
    is_cut_off = (takes & np.isinf(from_givers)) | (gives & np.isinf(to_takers))
    return problem.layout.terminal_ids[is_cut_off & ~problem.nominated.is_free]


def describe_binding(binding: pd.DataFrame) -> str:
    first = binding.iloc[0]
    if not first["holds_back"]:
        return (
            f"No pressure or equipment limit binds. The nearest is {first['limit']} of "
            f"{first['element']}: {first['value']:.4g} bar against {first['bound']:.4g}."
        )
    named = (
        f"{row.limit} of {row.element} ({row.bound:.4g} {str(row.unit).replace('_', '/')})"
        for row in binding.itertuples()
    )
    return f"What binds: {name_some(named, 8)}."
