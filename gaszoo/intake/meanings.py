"""What each column of a network's time table was read as, for the account of inputs."""

from functools import lru_cache, partial
from typing import Literal

import pandas as pd

from gaszoo.intake.account import Account, Meaning, rows_of
from gaszoo.intake.air import air_columns
from gaszoo.intake.columns import bind, slots_of
from gaszoo.intake.header import column_names
from gaszoo.intake.leaks import leak_columns
from gaszoo.intake.quality import quality_columns
from gaszoo.intake.temperatures import temperature_columns
from gaszoo.network.iso6976 import COMPONENTS
from gaszoo.network.network import Network
from gaszoo.network.tracers import channels_of

Quality = Literal["none", "sources", "all"]
# A state, and the commands that it stands in for where they are blank.
_STANDS_IN = {"pressure": "set_pressure", "injection": "supply", "delivered": "demand"}
_ISOTHERMAL = "no source sets a gas temperature and no pipe has a ground_temperature_c"
_WORKED_OUT = "it is worked out from the commands"


def enter_table(
    account: Account,
    role: str,
    network: Network,
    table: pd.DataFrame,
    is_plan: bool = True,
    quality: Quality = "none",
) -> None:
    """Enter every column of a time table into `account`.

    Args:
        account: Where to enter them.
        role: What the table is to the verb, such as "schedule".
        network: What the columns are bound to.
        table: The table as the user gave it.
        is_plan: Whether only its commands are read, and not its states as well.
        quality: Whose gas quality is read.
    """
    account.read(role, table.columns, partial(_rows, role, network, table, is_plan, quality))


def _rows(
    role: str, network: Network, table: pd.DataFrame, is_plan: bool, quality: Quality
) -> pd.DataFrame:
    rows = _kept_rows(role, network, column_names(table), is_plan, quality)
    is_blank = pd.isna(table.iloc[-1:].to_numpy()[0]) & rows["used"].to_numpy()
    if is_blank.any():
        is_blank[is_blank] = table.loc[:, is_blank].isna().all()
        rows = rows.copy()
        rows.loc[is_blank, ["read_as", "used", "why"]] = "", False, "it is blank throughout"
    return rows


@lru_cache(maxsize=16)
def _kept_rows(
    role: str, network: Network, names: tuple[str, ...], is_plan: bool, quality: Quality
) -> pd.DataFrame:
    return rows_of(role, names, meanings(network, names, is_plan, quality))


def meanings(
    network: Network, names: tuple[str, ...], is_plan: bool, quality: Quality
) -> list[Meaning]:
    """One per column. The arguments are those of `enter_table`."""
    binding = bind(network, names)
    found = {position: Meaning("", why) for position, why in binding.unbound.items()}
    for position, slot, unit in zip(
        binding.position.tolist(), binding.slot.tolist(), binding.unit, strict=True
    ):
        found[position] = _of_slot(network, slot, unit, is_plan)
    if is_plan:
        for position, (node, unit) in leak_columns(network, names).items():
            found[position] = Meaning(f"command: leak at {network.node['id'][node]}, in {unit}")
    for position, (_, unit) in air_columns(network, names).items():
        found[position] = Meaning(f"air temperature for compressors' drives, in {unit}")
    found |= _of_temperature(network, names, is_plan)
    found |= _of_fractions(network, names)
    if quality != "none":
        found |= _of_quality(network, names, quality)
    return [found[position] for position in range(len(names))]


def _of_slot(network: Network, slot: int, unit: str, is_plan: bool) -> Meaning:
    slots = slots_of(network)
    element, quantity = slots.meaning[slot]
    words = f"{quantity.replace('_', ' ')} of {element}" + (f", in {unit}" if unit else "")
    if slot >= slots.setpoints.start:
        return Meaning(f"command: {words}")
    if quantity == "linepack":
        return Meaning("", "line pack follows from the pressures")
    if quantity == "fuel":
        return Meaning("", "fuel follows from the pressures and flows")
    if not is_plan:
        return Meaning(f"reading: {words}")
    if (element, _STANDS_IN.get(quantity, "")) in slots.number or element in _outlets(network):
        return Meaning(f"stand-in for a blank command: {words}")
    return Meaning("", _WORKED_OUT)


@lru_cache(maxsize=8)
def _outlets(network: Network) -> set[str]:
    return set(network.link["to"][network.link.of_kind("compressor")])


def _of_quality(network: Network, names: tuple[str, ...], quality: Quality) -> dict[int, Meaning]:
    columns = quality_columns(network, names)
    ids = network.node["id"]
    found = dict.fromkeys(columns.superseded, Meaning("", "the source's set quality prevails"))
    for node, (position, unit) in columns.calorific.items():
        words = f"calorific value of {ids[node]}, in {unit}"
        if network.node["kind"][node] == "source":
            found[position] = Meaning(f"command: {words}")
        elif quality == "all":
            found[position] = Meaning(f"reading: {words}")
        else:
            found[position] = Meaning("", _WORKED_OUT)
    return found


def _of_temperature(network: Network, names: tuple[str, ...], is_plan: bool) -> dict[int, Meaning]:
    columns = temperature_columns(network, names)
    found = {}
    for position, unit in columns.commanded.values():
        element = slots_of(network).split(names[position])[0]
        found[position] = Meaning(f"command: temperature of the gas from {element}, in {unit}")
    for node, (position, unit) in columns.measured.items():
        if is_plan:
            found[position] = Meaning("", _WORKED_OUT)
        elif columns.commanded or channels_of(network):
            found[position] = Meaning(
                f"reading: gas temperature at {network.node['id'][node]}, in {unit}"
            )
        else:
            found[position] = Meaning("", _ISOTHERMAL)
    return found


def _of_fractions(network: Network, names: tuple[str, ...]) -> dict[int, Meaning]:
    ids = network.node["id"]
    found = {}
    for node, positions in quality_columns(network, names).fractions.items():
        for component, position in positions.items():
            found[position] = Meaning(f"command: {COMPONENTS[component]} fraction of {ids[node]}")
    return found
