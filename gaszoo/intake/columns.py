"""Column names of time tables, and the way between a user's table and our arrays."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements.catalogue import DEVICES, TERMINALS
from gaszoo.elements.kind import CHANNELS, PRESSURE
from gaszoo.elements.pipe import PIPE
from gaszoo.errors import InputError, suggest
from gaszoo.intake.header import column_names
from gaszoo.intake.lookalikes import nearest_column, why_unbound
from gaszoo.intake.names import is_note
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.schema import plain_name
from gaszoo.tables import units
from gaszoo.tables.cells import to_numbers
from gaszoo.tables.times import covered_seconds

_FAMILIES = {"bar": units.PRESSURE, "kg_s": units.FLOW, "kg": units.MASS, "": units.NO_UNIT}
_EVERY_UNIT = units.PRESSURE | units.FLOW | units.AMOUNT | units.NO_UNIT
_OUR_UNIT = {
    **dict.fromkeys(("pressure", "set_pressure", "set_outlet_pressure"), "bar"),
    **dict.fromkeys(("inflow", "outflow", "flow", "injection", "delivered"), "kg_s"),
    **dict.fromkeys(("supply", "demand", "set_flow"), "kg_s"),
    **dict.fromkeys(("open", "running", "set_ratio"), ""),
    "linepack": "kg",
    "inventory": "kg",
    "fuel": "kg_s",
}


class Slots:
    """Every command and state of a network, numbered: states, then set points, then switches."""

    def __init__(self, network: Network) -> None:
        layout = layout_of(network)
        self.setpoints = slice(layout.states, layout.states + 3 * layout.actuators)
        self.on = slice(self.setpoints.stop, self.setpoints.stop + len(layout.devices))
        self.number = {
            (element, quantity): slot
            for ids, quantity, slots in self._groups(network)
            for element, slot in zip(ids, slots.tolist(), strict=True)
        }
        self.meaning = {slot: key for key, slot in self.number.items()}
        self.ids = {element for element, _ in self.number}
        lowered = {element.lower(): element for element in self.ids}
        self._lowered = lowered if len(lowered) == len(self.ids) else {}
        # What a gauge reads above: the air at a node, or at the node that a set point holds.
        self.air_bar = np.full(self.on.stop, np.nan)
        self.air_bar[layout.pressure] = network.air_bar
        outlets = network.link_to[layout.devices[: layout.regulators.stop]]
        held = np.r_[layout.terminals, outlets]
        self.air_bar[self.setpoints][PRESSURE::3] = network.air_bar[held]

    def quantities(self, element: str) -> list[str]:
        """The commands and states that an element has."""
        return [quantity for quantity in _OUR_UNIT if (element, quantity) in self.number]

    def takes_unit(self, slot: int, unit: str) -> bool:
        """Whether a column for this slot may be in this unit."""
        quantity = self.meaning[slot][1]
        is_amount = quantity in ("demand", "inventory") and unit in units.AMOUNT
        return is_amount or unit in _FAMILIES[_OUR_UNIT[quantity]]

    def split(self, column: object) -> tuple[str, str]:
        """A column's element, in the network's own letter case, and the rest of its name."""
        element, _, tail = str(column).strip().rpartition(".")
        return self._lowered.get(element.lower(), element), tail

    def _groups(self, network: Network) -> Iterator[tuple[np.ndarray, str, np.ndarray]]:
        """The ids, quantity and slots of each column that a kind declares, in the slots' order."""
        layout = layout_of(network)
        every = np.arange(self.on.stop)
        setpoint = every[self.setpoints].reshape(-1, CHANNELS)
        members = {PIPE.name: (network.link["id"][layout.pipes], slice(None))}
        for kinds, ids in ((TERMINALS, layout.terminal_ids), (DEVICES, layout.device_ids)):
            for kind in kinds:
                members[kind.name] = ids[layout.of_kind[kind.name]], layout.of_kind[kind.name]

        yield network.node["id"], "pressure", every[layout.pressure]
        for kind in (PIPE, *DEVICES, *TERMINALS):
            ids, part = members[kind.name]
            for quantity, states in kind.states.items():
                yield ids, quantity, every[getattr(layout, states)][part]
        yield layout.terminal_ids[layout.storages], "inventory", every[layout.inventory]
        yield layout.device_ids[layout.burners], "fuel", every[layout.fuel]
        for kind in (*TERMINALS, *DEVICES):
            ids, part = members[kind.name]
            actuators = part if kind in TERMINALS else layout.actuators_of(part)
            for quantity, channel in kind.setpoints.items():
                yield ids, quantity, setpoint[actuators, channel]
        for kind in DEVICES:
            ids, part = members[kind.name]
            if kind.switch:
                yield ids, kind.switch, every[self.on][part]

    def name(self, slot: int, unit: str | None = None) -> str:
        element, quantity = self.meaning[slot]
        return f"{element}.{quantity}_{unit or _OUR_UNIT[quantity]}".removesuffix("_")


@lru_cache(maxsize=8)
def slots_of(network: Network) -> Slots:
    return Slots(network)


class Binding(NamedTuple):
    """Column `position` of a table fills `slot`, as `value * scale + offset`."""

    position: np.ndarray
    slot: np.ndarray
    scale: np.ndarray
    offset: np.ndarray
    unit: tuple[str, ...]
    amounts: np.ndarray  # demands per row, such as kwh, rather than per second
    unbound: dict[int, str]  # by position, why each other column is not read


@lru_cache(maxsize=16)
def bind(network: Network, names: tuple[str, ...]) -> Binding:
    """Notes are left out, and a column that only resembles one of ours is refused."""
    slots = slots_of(network)
    bound: dict[int, tuple[int, str]] = {}
    unbound = {}
    for position, name in enumerate(names):
        element, tail = slots.split(name)
        quantity, unit = _split_tail(tail)
        if quantity in ("inventory", "fuel") and element not in slots.ids:
            # Other things than a network's elements have these.
            quantity = ""
        if element and quantity and (unit in _EVERY_UNIT or not is_note(name)):
            slot = _slot(slots, name, element, quantity, unit)
            if slot in bound:
                raise InputError(f"columns {names[bound[slot][0]]} and {name} give the same thing")
            bound[slot] = position, unit
        else:
            unbound[position] = why_unbound(slots, name)
    unit_names = tuple(unit for _, unit in bound.values())
    scale, offset = _conversions(network, list(bound), unit_names)
    positions = np.array([position for position, _ in bound.values()], dtype=int)
    numbers = np.array(list(bound), dtype=int)
    amounts = np.isin(unit_names, list(units.AMOUNT)) & (numbers >= slots.setpoints.start)
    return Binding(positions, numbers, scale, offset, unit_names, amounts, unbound)


@lru_cache(maxsize=1024)
def _split_tail(tail: str) -> tuple[str, str]:
    for quantity in _OUR_UNIT:
        unit = units.split_unit(plain_name(tail), quantity)
        if unit is not None:
            return quantity, unit
    return "", ""


def _slot(slots: Slots, name: str, element: str, quantity: str, unit: str) -> int:
    if element not in slots.ids:
        hint = suggest(element, slots.ids)
        raise InputError(f"column {name}: the network has no element '{element}'.{hint}")
    if (element, quantity) not in slots.number:
        own = ", ".join(slots.quantities(element))
        nearest = nearest_column(slots, element, f"{quantity}_{unit}")
        raise InputError(
            f"column {name}: {element} has no {quantity}, only {own}. Did you mean '{nearest}'?"
        )
    slot = slots.number[element, quantity]
    if not slots.takes_unit(slot, unit):
        raise InputError(f"column {name}: unknown unit '{unit}'; write it as in {slots.name(slot)}")
    return slot


def _conversions(
    network: Network, numbers: list[int], unit_names: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """A user's flows are withdrawals in tables and injections in arrays, hence the sign."""
    meaning = slots_of(network).meaning
    keys = [(meaning[slot][1], unit) for slot, unit in zip(numbers, unit_names, strict=True)]
    known = {}
    for quantity, unit_name in set(keys):
        unit = (units.AMOUNT | _FAMILIES[_OUR_UNIT[quantity]])[unit_name]
        sign = -1.0 if quantity in ("demand", "delivered") else 1.0
        known[quantity, unit_name] = sign * network.gas.scale(unit), unit.offset
    scale, offset = np.array([known[key] for key in keys]).reshape(-1, 2).T
    air_bar = slots_of(network).air_bar[numbers]
    return scale.copy(), np.where(offset != 0, air_bar, 0.0)


def to_slots(network: Network, table: pd.DataFrame) -> np.ndarray:
    """The table as [rows, slots] in our units, NaN where it says nothing."""
    return fill_slots(network, *bound_values(network, table))


def fill_slots(network: Network, numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    filled = np.full((len(values), slots_of(network).on.stop), np.nan)
    filled[:, numbers] = values
    return filled


def bound_values(network: Network, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The slots that the table has columns for, and those columns in our units."""
    binding = bind(network, column_names(table))
    return binding.slot, in_our_units(binding, table, given_values(binding, table))


def given_values(binding: Binding, table: pd.DataFrame) -> np.ndarray:
    """The bound columns as they stand in the table. Do not write to the result."""
    used = table if len(binding.position) == table.shape[1] else table.iloc[:, binding.position]
    try:
        values = used.to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError):
        values = np.column_stack([to_numbers(column) for _, column in used.items()])
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"column {used.columns[column]} is infinite at {table.index[row]}")
    return values


def in_our_units(binding: Binding, table: pd.DataFrame, given: np.ndarray) -> np.ndarray:
    """The table's `given_values` in bar absolute and kg/s."""
    values = np.multiply(given, binding.scale, order="C")
    values += binding.offset
    if binding.amounts.any():
        name = table.columns[binding.position[binding.amounts][0]]
        values[:, binding.amounts] /= covered_seconds(table.index, name)[:, None]
    return values


def with_cells(
    network: Network, table: pd.DataFrame, values: np.ndarray, chosen: np.ndarray
) -> pd.DataFrame:
    """The table with its `chosen` cells taken from `values`. Both are [rows, bound columns]."""
    if not chosen.any():
        return table
    binding = bind(network, column_names(table))
    theirs = (values - binding.offset) / binding.scale
    if binding.amounts.any():
        theirs[:, binding.amounts] *= covered_seconds(table.index, "")[:, None]
    merged = np.where(chosen, theirs, given_values(binding, table))
    changed = np.flatnonzero(chosen.any(axis=0))
    table = table.copy()
    table.isetitem(binding.position[changed].tolist(), merged[:, changed])
    return table


@lru_cache(maxsize=16)
def _state_columns(
    network: Network, seen: tuple[tuple[str, ...], ...]
) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """A state keeps the user's name for it, or else takes the unit that its kin share."""
    slots, states = slots_of(network), range(layout_of(network).states)
    given: dict[int, tuple[str, str]] = {}
    in_use: dict[str, set[str]] = {ours: set() for ours in _FAMILIES}
    for names in seen:
        binding = bind(network, names)
        for position, slot, unit in zip(binding.position, binding.slot, binding.unit, strict=True):
            given[slot], ours = (names[position], unit), _OUR_UNIT[slots.meaning[slot][1]]
            in_use[ours].add(unit if unit in _FAMILIES[ours] else ours)
    usual = {ours: theirs.pop() if len(theirs) == 1 else ours for ours, theirs in in_use.items()}
    for slot in states:
        if slot not in given:
            unit = usual[_OUR_UNIT[slots.meaning[slot][1]]]
            given[slot] = slots.name(slot, unit), unit
    scale, offset = _conversions(network, list(states), tuple(given[slot][1] for slot in states))
    return pd.Index([given[slot][0] for slot in states]), scale, offset


def state_names(network: Network, *like: pd.DataFrame) -> tuple[str, ...]:
    """The columns of a `states_table`."""
    return _state_names(network, tuple(column_names(table) for table in like))


@lru_cache(maxsize=16)
def _state_names(network: Network, seen: tuple[tuple[str, ...], ...]) -> tuple[str, ...]:
    return column_names(pd.DataFrame(columns=_state_columns(network, seen)[0]))


def flow_bases(network: Network, names: tuple[str, ...]) -> dict[int, str]:
    """By slot, the flows among these columns that are in standard volume or in energy."""
    binding = bind(network, names)
    found = zip(binding.slot.tolist(), binding.unit, strict=True)
    known = units.FLOW | units.AMOUNT
    bases = {slot: known[unit].basis for slot, unit in found if unit in known}
    return {slot: basis for slot, basis in bases.items() if basis}


def states_table(
    network: Network, states: np.ndarray, index: pd.Index, *like: pd.DataFrame
) -> pd.DataFrame:
    """Rows of states as a table, in the units that the tables `like` use."""
    names, scale, offset = _state_columns(network, tuple(column_names(table) for table in like))
    theirs = states - offset
    theirs /= scale
    theirs += 0.0  # a flow of -0.0 would be written as such
    return pd.DataFrame(theirs, index, names, copy=False)


def with_states(network: Network, table: pd.DataFrame, states: np.ndarray) -> pd.DataFrame:
    """The table's other columns, then these states in place of any that it had."""
    binding = bind(network, column_names(table))
    superseded = table.columns[binding.position[binding.slot < states.shape[1]]]
    kept = table.drop(columns=superseded) if len(superseded) else table
    return pd.concat([kept, states_table(network, states, table.index, table)], axis=1)


def slots_table(network: Network, values: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """The reverse of `to_slots`, in our units, without the columns that are empty."""
    slots, used = slots_of(network), ~np.isnan(values).all(axis=0)
    numbers = [slot for slot in slots.meaning if used[slot]]
    ours = tuple(_OUR_UNIT[slots.meaning[slot][1]] for slot in numbers)
    sign, _ = _conversions(network, numbers, ours)
    return pd.DataFrame(values[:, numbers] * sign + 0.0, index, [slots.name(s) for s in numbers])
