"""Whether rows that give every state are just what the model would give, and need no estimate."""

import numpy as np

from gaszoo.elements.kind import CHANNELS, FLOW, PRESSURE, RATIO
from gaszoo.engine.duty import duties_in
from gaszoo.engine.grid import Grid
from gaszoo.engine.rises import squared_rises
from gaszoo.intake.columns import slots_of
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

# Shares of a pressure, of a pipe's drop and of a flow.
_LOAD_SLACK = 0.02
_PRESSURE_SLACK = 1e-3
_LEAST_PIPE_SLACK = 1e-4
_DROP_SLACK = 0.04
_FLOW_SLACK = 0.02
# The share of the pipes that may miss their law in a sharp transient, but not grossly.
_UNSETTLED_SHARE = 0.1
_GROSS = 10.0


def pipes_agree(network: Network, grid: Grid, rows: np.ndarray) -> bool:
    """False if the readings are noisy, or friction is not the model's. `rows` are of slots."""
    layout = layout_of(network)
    starts = network.link_from[layout.pipes]
    ends = network.link_to[layout.pipes]
    is_off = is_gross = np.ones(len(starts), bool)
    # A surge passes, and so a pipe must miss in every row.
    for row in rows[::-1, : layout.states]:
        at_inlet, between, at_outlet = squared_rises(grid, row)
        expected = (at_inlet + 4 * between + at_outlet) / 6
        slack = _DROP_SLACK * np.abs(expected) + np.abs(at_inlet - at_outlet) / 2
        slack += 2 * _LEAST_PIPE_SLACK * row[starts] ** 2
        miss = np.abs(row[ends] ** 2 - row[starts] ** 2 - expected)
        is_off = is_off & (miss > slack)
        is_gross = is_gross & (miss > _GROSS * slack)
        if is_off.sum() <= _UNSETTLED_SHARE * len(starts) and not is_gross.any():
            return True
    return False


def commands_are_obeyed(network: Network, rows: np.ndarray) -> bool:
    """False if, in the last of these rows of slots, equipment may not be doing as it is told."""
    layout = layout_of(network)
    slots = slots_of(network)
    row = rows[-1]
    # A row's own switches act after it.
    is_on = rows[-2, slots.on] != 0
    inlet_bar = row[network.link_from[layout.devices]]
    outlet_bar = row[network.link_to[layout.devices]]
    slack_bar = _PRESSURE_SLACK * outlet_bar
    is_level = np.abs(inlet_bar - outlet_bar) < slack_bar
    flow = row[layout.device_flow]
    passes_gas = np.abs(flow) > 1e-6

    is_wrong = ~is_on & passes_gas
    is_wrong[layout.compressors] &= ~is_level[layout.compressors]
    is_wrong[layout.valves] |= (is_on & ~is_level)[layout.valves]

    setpoints = row[slots.setpoints].reshape(-1, CHANNELS)
    terminals = len(layout.terminals)
    own = setpoints[terminals:]
    controls = slice(len(own))
    target_bar = np.fmin(own[:, PRESSURE], own[:, RATIO] * inlet_bar[controls])
    is_short = outlet_bar[controls] < target_bar - slack_bar[controls]
    is_over = outlet_bar[controls] > target_bar + slack_bar[controls]
    is_short |= flow[controls] < (1 - _FLOW_SLACK) * own[:, FLOW]
    is_over |= flow[controls] > (1 + _FLOW_SLACK) * own[:, FLOW]
    # A regulator cannot raise the pressure, nor a compressor lower it.
    is_short[layout.regulators] &= (inlet_bar > outlet_bar + slack_bar)[layout.regulators]
    is_short &= ~_is_at_a_limit(network, inlet_bar[controls], outlet_bar[controls], flow[controls])
    if network.stations.by_id:
        # A station at the edge of its map does all that it can.
        load = duties_in(network, row[: layout.states]).load
        is_short[layout.compressors] &= ~(np.abs(load - 1) < _LOAD_SLACK)
    is_over[layout.compressors] &= ~is_level[layout.compressors]
    is_wrong[controls] |= is_on[controls] & (is_short | (is_over & passes_gas[controls]))

    set_bar = setpoints[layout.sources, PRESSURE]
    is_missed = np.abs(row[layout.terminals[layout.sources]] - set_bar) > _PRESSURE_SLACK * set_bar
    most_kg_s = network.node["max_supply_kg_s"][layout.terminals[layout.sources]]
    is_missed &= ~(row[layout.terminal_flow][layout.sources] > (1 - _FLOW_SLACK) * most_kg_s)
    return not is_wrong.any() and not is_missed.any()


def _is_at_a_limit(
    network: Network, inlet_bar: np.ndarray, outlet_bar: np.ndarray, flow: np.ndarray
) -> np.ndarray:
    """Per compressor and regulator. A limit that is not stated is blank, and so is never met."""
    links = layout_of(network).devices[: len(flow)]
    link = network.link
    highest_bar = np.fmin(
        link["max_outlet_pressure_bar"][links], link["max_ratio"][links] * inlet_bar
    )
    is_at_one = outlet_bar > (1 - _PRESSURE_SLACK) * highest_bar
    is_at_one |= inlet_bar < (1 + _PRESSURE_SLACK) * link["min_inlet_pressure_bar"][links]
    return is_at_one | (flow > (1 - _FLOW_SLACK) * link["capacity_kg_s"][links])
