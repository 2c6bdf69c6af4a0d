"""How a network is run while its supply is assessed, and the line pack that this leaves."""

import numpy as np
import pandas as pd

from gaszoo.engine.grid import build_grid
from gaszoo.engine.newton import State
from gaszoo.engine.steady import steady_state
from gaszoo.errors import InputError, located, name_some, source_of
from gaszoo.intake.columns import slots_of, to_slots
from gaszoo.intake.record import read_record
from gaszoo.network.layout import FLOW, PRESSURE, Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import in_time_order

CELL_KM = 20.0


def operating_commands(
    network: Network, schedule: pd.DataFrame | None, users: np.ndarray, demand_kg_s: np.ndarray
) -> tuple[Commands, list[str]]:
    """One row: this demand, the schedule's last commands, or else the upper limits."""
    layout, slots, node, link = layout_of(network), slots_of(network), network.node, network.link
    values, notes = np.full((1, slots.on.stop), np.nan), []
    if schedule is not None:
        with located(source_of(schedule, "schedule")):
            values = (
                pd.DataFrame(to_slots(network, in_time_order(schedule)))
                .ffill()
                .to_numpy()[-1:]
                .copy()
            )
    setpoints = values[0, slots.setpoints].reshape(-1, 3)
    setpoints[users, FLOW] = -demand_kg_s
    unset = np.isnan(setpoints).sum(axis=1) == 3
    idle = layout.users.start + np.flatnonzero(unset[layout.users])
    setpoints[idle, FLOW] = 0.0
    if len(idle):
        notes.append(
            f"No demand is given for {name_some(layout.terminal_ids[idle])}; they take none."
        )

    controls = layout.devices[: layout.regulators.stop]
    outlet_bar = np.fmin(
        link["max_outlet_pressure_bar"][controls],
        node["max_pressure_bar"][network.link_to[controls]],
    )
    stated = node["max_pressure_bar"][~np.isnan(node["max_pressure_bar"])]
    highest = np.fmax.reduce(np.r_[setpoints[layout.sources, PRESSURE], stated])
    limits = np.r_[node["max_pressure_bar"][layout.terminals], outlet_bar]
    unset[layout.users] = False
    is_regulator = np.arange(layout.actuators) >= layout.actuators_of(layout.regulators).start
    unset &= ~(is_regulator & np.isnan(limits))
    if np.isnan(highest):
        raise InputError(
            f"nothing says what pressure {name_some(layout.terminal_ids[layout.sources])} "
            f"can hold: "
            "give a max_pressure_bar in the nodes, or a schedule with set_pressure_bar"
        )
    setpoints[unset, PRESSURE] = np.where(np.isnan(limits), highest, limits)[unset]
    if unset.any():
        ids = np.r_[layout.terminal_ids, layout.device_ids[: layout.regulators.stop]]
        chosen = (
            f"{i} at {bar:g} bar"
            for i, bar in zip(ids[unset], setpoints[unset, PRESSURE], strict=True)
        )
        notes.append(f"Taken to run at their upper limit: {name_some(chosen, 8)}.")
    return read_record(network, values, pd.DatetimeIndex([0])).commands, notes


def normal_state(network: Network, commands: Commands) -> State:
    """Steady flow, as if the sources had no limit."""
    free = network.replace(nodes=network.nodes.assign(max_supply_kg_s=np.nan))
    return steady_state(free, build_grid(free, CELL_KM), commands.setpoints[0], commands.on[0])


def usable_linepack_kg(network: Network, bar: np.ndarray) -> np.ndarray:
    """Per pipe: what it holds in steady flow, less what it holds when an end is at its minimum.

    The flow stays the same, and so does the drop in squared pressure. A node without a
    minimum takes the highest of those that it is joined to without a control between.
    """
    layout, gas = layout_of(network), network.gas
    zone = network.components(~np.isin(network.link["kind"], ["compressor", "regulator"]))
    lowest = pd.Series(network.node["min_pressure_bar"])
    lowest = lowest.fillna(lowest.groupby(zone).transform("max")).to_numpy()
    ends = np.stack([network.link_from[layout.pipes], network.link_to[layout.pipes]])
    room = np.nan_to_num((bar[ends] ** 2 - lowest[ends] ** 2).min(axis=0)).clip(0)
    along = (np.arange(16)[:, None] + 0.5) / 16
    squared = bar[ends[0]] ** 2 + along * (bar[ends[1]] ** 2 - bar[ends[0]] ** 2)

    def density(squared_bar: np.ndarray) -> np.ndarray:
        p = np.sqrt(squared_bar)
        return (p * np.polynomial.polynomial.polyval(p, gas.density_polynomial)).mean(axis=0)

    volume_m3 = np.pi / 4 * (network.link["diameter_mm"][layout.pipes] / 1e3) ** 2
    return (
        volume_m3
        * network.link["length_km"][layout.pipes]
        * 1e3
        * (density(squared) - density(squared - room))
    )
