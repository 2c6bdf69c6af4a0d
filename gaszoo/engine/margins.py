"""How close a run comes to the network's limits, and what it costs."""

from typing import Any

import numpy as np
import pandas as pd

from gaszoo.elements.compressor import EFFICIENCY
from gaszoo.engine.carried.inlets import OWN_GAS, Inlets
from gaszoo.engine.duty import duties_in
from gaszoo.engine.violations import most_over_capacity_kg_s, shortfalls_kg_s
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network

_TOUCHING_BAR = 1e-4
# Rounding in the pressures round a unit that stands open.
_IDLE_W = 1.0


def pressure_margin_bar(network: Network, bar: np.ndarray) -> np.ndarray:
    """Per node, its closest approach to a limit over rows `bar`. NaN where it has no limit."""
    low, high = network.node["min_pressure_bar"], network.node["max_pressure_bar"]
    return np.fmin(bar.min(axis=0) - low, high - bar.max(axis=0))


def first_crossing_s(seconds: np.ndarray, room: np.ndarray) -> np.ndarray:
    """When `room` [rows, ...] first falls below zero, between rows. NaN if it never does."""
    room = room + _TOUCHING_BAR
    row = (room < 0).argmax(axis=0)
    before, after = (np.take_along_axis(room, r[None], 0)[0] for r in (np.maximum(row - 1, 0), row))
    share = np.divide(before, before - after, out=np.zeros_like(before), where=row > 0)
    start = seconds[np.maximum(row - 1, 0)]
    return np.where(after < 0, start + share * (seconds[row] - start), np.nan)


def crossings(
    network: Network, start: pd.Timestamp, seconds: np.ndarray, bar: np.ndarray, doubt: np.ndarray
) -> pd.DataFrame:
    found = []
    for kind, sign in (("min", 1), ("max", -1)):
        limit = network.node[f"{kind}_pressure_bar"]
        room = sign * (bar - limit)
        sure_s, earliest_s = (
            first_crossing_s(seconds, room),
            first_crossing_s(seconds, room - doubt),
        )
        # A control that holds a node on its limit is not in doubt.
        resting = np.isnan(sure_s) & (np.abs(room.min(axis=0)) < _TOUCHING_BAR)
        table = {
            "node": network.node["id"],
            "limit": f"{kind}_pressure",
            "limit_bar": limit,
            "worst_bar": limit + sign * room.min(axis=0),
            "time": start + pd.to_timedelta(sure_s.round(), "s"),
            "minutes_ahead": (sure_s / 60).round(1),
            "earliest": start + pd.to_timedelta(earliest_s.round(), "s"),
        }
        found.append(pd.DataFrame(table)[~np.isnan(earliest_s) & ~resting])
    return pd.concat(found).sort_values(["time", "earliest"], ignore_index=True)


def compressor_energy_mwh(
    network: Network, spans_s: Any, rows: Any, efficiency: Any, inlets: Inlets = OWN_GAS
) -> Any:
    """[steps, compressors], over the steps between `rows` [1 + steps, S]: arrays, or tensors."""
    layout = layout_of(network)
    links = layout.devices[layout.compressors]
    stated = np.nan_to_num(network.link[EFFICIENCY.column][links], nan=EFFICIENCY.default)
    has_map = np.isin(network.link["id"][links], list(network.stations.by_id)).astype(float)
    if not isinstance(rows, np.ndarray):
        stated, has_map = rows.new_tensor(np.stack([stated, has_map]))
    # Without a map, power follows `efficiency`, which may be a tensor that has been changed.
    factor = has_map + (1 - has_map) * stated / efficiency
    duties = duties_in(network, inlets.in_masses(network, rows), np.nan, inlets.density_factor)
    watts = 1e6 * factor * duties.shaft_power_mw
    # A unit that has just started or stopped has no power at both rows to average.
    runs_at_both = (watts[:-1] > _IDLE_W) & (watts[1:] > _IDLE_W)
    mean_watts = watts[1:] + runs_at_both * (watts[:-1] - watts[1:]) / 2
    return spans_s[:, None] * mean_watts / 3.6e9


def operating_scores(
    network: Network, commands: Commands, rows: np.ndarray, inlets: Inlets = OWN_GAS
) -> dict[str, float | str]:
    """`rows` are the origin, which `commands.seconds` count from, and then the commands' rows."""
    layout = layout_of(network)
    spans_s = np.diff(commands.seconds, prepend=0.0)
    states = rows[1:]
    lowest_bar = states[:, layout.pressure].min(axis=0)
    margins = pressure_margin_bar(network, states[:, layout.pressure])
    # Where a control sits on an upper limit, only the room above the minimum tells schedules apart.
    above_min = lowest_bar - network.node["min_pressure_bar"]
    margins = np.where(margins < -_TOUCHING_BAR, margins, above_min)
    if np.isnan(margins).all():
        users = layout.terminals[layout.users]
        margins = np.full(len(margins), np.inf)
        margins[users] = lowest_bar[users]
    tightest = np.nanargmin(margins)
    short_kg_s = shortfalls_kg_s(network, commands.setpoints, states)[:, layout.users]
    stated = network.link[EFFICIENCY.column][layout.devices[layout.compressors]]
    efficiency = np.where(np.isnan(stated), EFFICIENCY.default, stated)
    energy_mwh = compressor_energy_mwh(network, spans_s, rows, efficiency, inlets)
    return {
        "curtailed_t": float(spans_s @ short_kg_s.sum(axis=1)) / 1e3,
        "pressure_margin_bar": float(margins[tightest]),
        "tightest_node": network.node["id"][tightest],
        "linepack_t": float(states[-1, layout.linepack].sum()) / 1e3,
        "compressor_energy_mwh": float(energy_mwh.sum()),
        "over_capacity_kg_s": most_over_capacity_kg_s(network, states),
    }
