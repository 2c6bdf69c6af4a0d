"""How a network is run while its supply is assessed, and the line pack that this leaves."""

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.engine.grid import build_grid
from gaszoo.engine.state import Snapshot
from gaszoo.engine.steady import steady_state
from gaszoo.errors import InputError, located, name_some, source_of
from gaszoo.intake.columns import slots_of
from gaszoo.intake.plans import read_plan
from gaszoo.intake.record import read_record
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import in_time_order

CELL_KM = 20.0


def operating_commands(
    network: Network, schedule: pd.DataFrame | None, users: np.ndarray, demand_kg_s: np.ndarray
) -> tuple[Commands, list[str]]:
    """One row: this demand, the schedule's last commands, or else the upper limits."""
    layout = layout_of(network)
    slots = slots_of(network)
    values = np.full((1, slots.on.stop), np.nan)
    notes = []
    if schedule is not None:
        with located(source_of(schedule, "schedule")):
            rows = pd.DataFrame(read_plan(network, in_time_order(schedule)))
        values[0] = rows.ffill().iloc[-1]
        if changing := _changing_commands(network, rows):
            notes.append(f"Held at their last value throughout: {name_some(changing)}.")
    setpoints = values[0, slots.setpoints].reshape(-1, 3)
    setpoints[users, FLOW] = -demand_kg_s
    _stand_in_measurements(network, values[0], setpoints)
    idle = layout.users.start + np.flatnonzero(np.isnan(setpoints[layout.users, FLOW]))
    setpoints[idle, FLOW] = 0.0
    if len(idle):
        notes.append(
            f"No demand is given for {name_some(layout.terminal_ids[idle])}; they take none."
        )
    _rest_storage(network, setpoints)
    notes += _hold_upper_limits(network, setpoints)
    return read_record(network, values, pd.DatetimeIndex([0])).commands, notes


def _changing_commands(network: Network, rows: pd.DataFrame) -> list[str]:
    slots = slots_of(network)
    changing = np.flatnonzero(rows.max() > rows.min())
    commands = changing[changing >= slots.setpoints.start].tolist()
    return [slots.name(slot) for slot in commands if slots.meaning[slot][1] != "demand"]


def _stand_in_measurements(network: Network, values: np.ndarray, setpoints: np.ndarray) -> None:
    layout = layout_of(network)
    bar = values[layout.pressure]
    measured = np.full_like(setpoints, np.nan)
    measured[layout.sources, PRESSURE] = bar[layout.terminals[layout.sources]]
    measured[layout.users, FLOW] = values[layout.terminal_flow][layout.users]
    outlets = network.link_to[layout.devices[layout.compressors]]
    measured[layout.actuators_of(layout.compressors), PRESSURE] = bar[outlets]
    unset = np.isnan(setpoints).all(axis=1)
    setpoints[unset] = measured[unset]


def _rest_storage(network: Network, setpoints: np.ndarray) -> None:
    """A site without a command is idle in normal flow, if another source can hold the pressure."""
    layout = layout_of(network)
    unset = layout.storages[np.isnan(setpoints[layout.storages]).all(axis=1)]
    can_hold = np.isnan(setpoints[layout.sources, FLOW])
    can_hold[unset] = False
    part = network.components(np.arange(len(network.link)))[layout.terminals[layout.sources]]
    setpoints[unset[np.isin(part[unset], part[can_hold])], FLOW] = 0.0


def _hold_upper_limits(network: Network, setpoints: np.ndarray) -> list[str]:
    """Give a pressure to each source and control that has no set point, and say which."""
    layout = layout_of(network)
    max_bar = network.node["max_pressure_bar"]
    controls = layout.devices[: layout.regulators.stop]
    outlet_bar = np.fmin(
        network.link["max_outlet_pressure_bar"][controls], max_bar[network.link_to[controls]]
    )
    limits_bar = np.r_[max_bar[layout.terminals], outlet_bar]
    highest_bar = np.fmax.reduce(np.r_[setpoints[layout.sources, PRESSURE], max_bar])
    if np.isnan(highest_bar):
        raise InputError(
            f"nothing says what pressure {name_some(layout.terminal_ids[layout.sources])} "
            "can hold: give a max_pressure_bar in the nodes, or a schedule with set_pressure_bar"
        )
    is_regulator = np.arange(layout.actuators) >= layout.actuators_of(layout.regulators).start
    unset = np.isnan(setpoints).all(axis=1) & ~(is_regulator & np.isnan(limits_bar))
    if not unset.any():
        return []
    setpoints[unset, PRESSURE] = np.nan_to_num(limits_bar[unset], nan=highest_bar)
    ids = np.r_[layout.terminal_ids, layout.device_ids[: layout.regulators.stop]]
    held = zip(ids[unset], setpoints[unset, PRESSURE], strict=True)
    chosen = (f"{name} at {bar:g} bar" for name, bar in held)
    return [f"Taken to run at their upper limit: {name_some(chosen, 8)}."]


def lowest_bar(network: Network, nodes: np.ndarray) -> np.ndarray:
    """The pressure below which a user is not served: its minimum, or else just over the air's."""
    return np.fmax(network.node["min_pressure_bar"][nodes], network.air_bar[nodes] + 1e-3)


def normal_state(network: Network, commands: Commands) -> Snapshot:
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
