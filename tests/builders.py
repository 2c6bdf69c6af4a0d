"""Small networks and schedules written in a line, and checks that any result must pass."""

import numpy as np
import pandas as pd
from references import times

import gaszoo

IDEAL = gaszoo.Gas(15, 18, compressibility=1)
SOUND_SQUARED = 8.314462618 * 288.15 / 0.018


def pipe(name, start, end, km=50, mm=600, **more):
    return link(
        name,
        "pipe",
        start,
        end,
        length_km=km,
        diameter_mm=mm,
        **(more or {"friction_factor": 0.01}),
    )


def link(name, kind, start, end, **more):
    return {"id": name, "kind": kind, "from": start, "to": end} | more


def network(*links, gas=IDEAL, **node_attributes):
    """Nodes named s... are sources, u... are users, and the rest junctions."""
    ids = dict.fromkeys(row[end] for row in links for end in ("from", "to"))
    kinds = {"s": "source", "u": "user"}
    nodes = [
        {"id": i, "kind": kinds.get(i[0], "junction")} | node_attributes.get(i, {}) for i in ids
    ]
    return gaszoo.Network(pd.DataFrame(nodes), pd.DataFrame(links), gas)


def schedule(commands, rows=None, minutes=30):
    """A list shorter than the schedule holds its last value."""
    lists = {name: np.atleast_1d(value).astype(float) for name, value in commands.items()}
    rows = rows or max(map(len, lists.values()))
    columns = {name: np.pad(v, (0, rows - len(v)), "edge") for name, v in lists.items()}
    return pd.DataFrame(columns, times(60 * minutes * np.arange(rows)))


def outlet_bar(inlet_bar, flow, km=50, mm=600, darcy=0.01):
    """The textbook steady isothermal pipe."""
    area = np.pi / 4 * (mm / 1e3) ** 2
    loss = darcy * km * 1e3 / (mm / 1e3) * SOUND_SQUARED * flow * abs(flow) / area**2
    return np.sqrt(inlet_bar**2 - loss / 1e10)


def node_imbalance(net, states):
    """The largest net flow into any node, in kg/s."""
    total = dict.fromkeys(net.node["id"], 0.0)
    for name, kind, start, end in net.links[["id", "kind", "from", "to"]].to_numpy():
        leaving, arriving = ("inflow", "outflow") if kind == "pipe" else ("flow", "flow")
        total[start] -= states[f"{name}.{leaving}_kg_s"]
        total[end] += states[f"{name}.{arriving}_kg_s"]
    for name, kind in net.nodes[["id", "kind"]].to_numpy():
        if kind == "source":
            total[name] += states[f"{name}.injection_kg_s"]
        if kind == "user":
            total[name] -= states[f"{name}.delivered_kg_s"]
    return max(np.abs(net_flow).max() for net_flow in total.values())


def shuffled_and_reversed(net, seed):
    """The same network with its rows shuffled and every pipe drawn the other way."""
    links = net.links
    pipes = links["kind"] == "pipe"
    links.loc[pipes, ["from", "to"]] = links.loc[pipes, ["to", "from"]].to_numpy()
    return net.replace(*(table.sample(frac=1, random_state=seed) for table in (net.nodes, links)))


def as_if_reversed(states):
    flipped = states.copy()
    for name in states.filter(like=".inflow_"):
        twin = name.replace(".inflow_", ".outflow_")
        flipped[name], flipped[twin] = -states[twin], -states[name]
    return flipped
