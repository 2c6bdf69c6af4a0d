"""Curtailments and crossed limits in a set of states."""

import warnings

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW
from gaszoo.engine.carried.columns import Quantities, gas_checks, quantities_in
from gaszoo.errors import CurtailmentWarning, name_some
from gaszoo.intake.readings import held_slots, read_logged
from gaszoo.intake.record import read_record
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import in_time_order

_COLUMNS = ["element", "kind", "start", "end", "worst", "limit", "unit"]
_MARGIN = 1e-4


def find_violations(network: Network, states: pd.DataFrame) -> pd.DataFrame:
    """List what went wrong in the output of `simulate`, in the form of `Forecast.violations`."""
    states = in_time_order(states)
    logged = read_logged(network, states)
    times, commands, values = read_record(network, held_slots(network, logged), logged.times)
    return list_violations(
        network, commands.in_force(), values, times, quantities_in(network, states)
    )


def shortfalls_kg_s(network: Network, setpoints: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Per row and terminal, how much less flowed than was commanded. Zero where all did."""
    layout = layout_of(network)
    commanded = np.abs(setpoints[..., : len(layout.terminals), FLOW])
    short = commanded - np.abs(states[..., layout.terminal_flow])
    return np.where(short > _MARGIN * commanded + 1e-9, short, 0.0)


def link_flows_kg_s(network: Network, states: np.ndarray) -> np.ndarray:
    """[rows, pipes and then devices]: the size of each flow, at a pipe's busier end."""
    layout = layout_of(network)
    pipe_flow = np.maximum(np.abs(states[:, layout.inflow]), np.abs(states[:, layout.outflow]))
    return np.hstack([pipe_flow, np.abs(states[:, layout.device_flow])])


def most_over_capacity_kg_s(network: Network, states: np.ndarray) -> float:
    """How far the worst link's flow passes its capacity. Zero if none does."""
    layout = layout_of(network)
    capacity = network.link["capacity_kg_s"][np.concatenate([layout.pipes, layout.devices])]
    if np.isnan(capacity).all():
        return 0.0
    excess = np.fmax.reduce(link_flows_kg_s(network, states) - capacity, axis=None)
    return float(excess) if excess > _MARGIN else 0.0


def list_violations(
    network: Network,
    commands: Commands,
    states: np.ndarray,
    times: pd.Index,
    gas: Quantities | None = None,
) -> pd.DataFrame:
    """One row per element and kind, earliest first, with the first and last time it holds."""
    layout, node, link = layout_of(network), network.node, network.link
    commanded = np.abs(commands.setpoints[:, : len(layout.terminals), FLOW])
    short = shortfalls_kg_s(network, commands.setpoints, states)
    flowing, withdrawing = commanded - short, commands.setpoints[:, : short.shape[1], FLOW] < 0
    bar, low, high = states[:, layout.pressure], node["min_pressure_bar"], node["max_pressure_bar"]
    flow = link_flows_kg_s(network, states)
    links = np.r_[layout.pipes, layout.devices]
    capacity = link["capacity_kg_s"][links]
    checks = (
        ("curtailed", layout.terminal_ids, short * withdrawing, flowing, commanded, "kg_s"),
        ("supply_held_back", layout.terminal_ids, short * ~withdrawing, flowing, commanded, "kg_s"),
        ("below_min_pressure", node["id"], low - bar - _MARGIN, bar, low, "bar"),
        ("above_max_pressure", node["id"], bar - high - _MARGIN, bar, high, "bar"),
        ("over_capacity", link["id"][links], flow - capacity - _MARGIN, flow, capacity, "kg_s"),
        *gas_checks(network, gas or {}),
    )
    found = []
    for kind, ids, excess, value, limit, unit in checks:
        limits = np.broadcast_to(limit, value.shape)
        for i in np.flatnonzero((excess > 0).any(axis=0)):
            rows, at = np.flatnonzero(excess[:, i] > 0), np.nanargmax(excess[:, i])
            found.append((ids[i], kind, rows[0], rows[-1], value[at, i], limits[at, i], unit))
    table = pd.DataFrame(sorted(found, key=lambda row: row[2]), columns=_COLUMNS)
    return table.assign(**{end: times[table[end].to_numpy(int)] for end in ("start", "end")})


def warn_of_curtailment(
    network: Network, commands: Commands, states: np.ndarray, times: pd.Index
) -> None:
    short = shortfalls_kg_s(network, commands.setpoints, states) > 0
    if not short.any():
        return
    first, ids = short.argmax(axis=0), layout_of(network).terminal_ids
    hit = sorted(np.flatnonzero(short.any(axis=0)), key=lambda terminal: first[terminal])
    who = name_some((f"{ids[t]} from {times[first[t]]}" for t in hit), 10)
    message = f"curtailed, because the commanded flow cannot be met: {who}"
    warnings.warn(message, CurtailmentWarning, stacklevel=3)
