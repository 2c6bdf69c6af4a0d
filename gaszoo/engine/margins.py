"""How close a run comes to the network's limits, and what it costs."""

import numpy as np
import pandas as pd

from gaszoo.engine.grid import DEFAULT_EFFICIENCY
from gaszoo.engine.laws import compression_head_j_kg
from gaszoo.engine.violations import shortfalls_kg_s
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network

_TOUCHING_BAR = 1e-4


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


def operating_scores(
    network: Network, commands: Commands, origin: np.ndarray, states: np.ndarray
) -> dict[str, float | str]:
    """`commands.seconds` count from `origin`. Each row stands for the step that it ends."""
    layout, spans_s = layout_of(network), np.diff(commands.seconds, prepend=0.0)
    bar = states[:, layout.pressure]
    margins = pressure_margin_bar(network, bar)
    # Where a control sits on an upper limit, only the room above the minimum tells schedules apart.
    above_min = bar.min(axis=0) - network.node["min_pressure_bar"]
    margins = np.where(margins < -_TOUCHING_BAR, margins, above_min)
    if np.isnan(margins).all():
        margins = np.where(network.node["kind"] == "user", bar.min(axis=0), np.inf)
    short = shortfalls_kg_s(network, commands.setpoints, states)[:, layout.users]

    units = layout.devices[layout.compressors]
    rows = np.vstack([origin, states])
    inlet, outlet = rows[:, network.link_from[units]], rows[:, network.link_to[units]]
    density = inlet * np.polynomial.polynomial.polyval(inlet, network.gas.density_polynomial)
    flow = np.maximum(rows[:, layout.device_flow][:, layout.compressors], 0)
    efficiency = np.nan_to_num(network.link["efficiency"][units], nan=DEFAULT_EFFICIENCY)
    watts = flow * compression_head_j_kg(inlet, outlet, density) / efficiency  # type: ignore[arg-type]
    # A unit that has just started has no power at the step's first row to average with.
    mean_watts = np.where(watts[:-1] * watts[1:] > 0, (watts[:-1] + watts[1:]) / 2, watts[1:])
    return {
        "curtailed_t": float(spans_s @ short.sum(axis=1)) / 1e3,
        "pressure_margin_bar": float(np.nanmin(margins)),
        "tightest_node": network.node["id"][np.nanargmin(margins)],
        "linepack_t": float(states[-1, layout.linepack].sum()) / 1e3,
        "compressor_energy_mwh": float(spans_s @ mean_watts.sum(axis=1)) / 3.6e9,
    }
