"""Schedules and futures. A plan holds no readings, so it is taken as it stands, or refused."""

import numpy as np
import pandas as pd

from gaszoo.elements.kind import FLOW
from gaszoo.errors import InputError
from gaszoo.intake import faults
from gaszoo.intake.columns import Binding, bind, fill_slots, given_values, in_our_units, slots_of
from gaszoo.intake.header import column_names
from gaszoo.intake.leaks import leak_columns
from gaszoo.intake.names import refuse_unusable_future
from gaszoo.intake.screening import refuse_running_total
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import elapsed_seconds


def read_plan(network: Network, table: pd.DataFrame, users_may_give: bool = False) -> np.ndarray:
    """The table as [rows, slots] in our units, NaN where it says nothing.

    With `users_may_give`, a negative demand among positive ones is taken as meant.
    """
    binding = bind(network, column_names(table))
    given = given_values(binding, table)
    _refuse_bare_injection(network, binding, table)
    if (given < 0).any():
        _refuse_sentinels(network, binding, table, given)
        _refuse_negated_demand(network, binding, table, given, users_may_give)
    if binding.amounts.any():
        seconds = elapsed_seconds(pd.DatetimeIndex(table.index))
        for at in np.flatnonzero(binding.amounts):
            known = ~np.isnan(given[:, at])
            name = table.columns[binding.position[at]]
            refuse_running_total(given[known, at], seconds[known], name)
    return fill_slots(network, binding.slot, in_our_units(binding, table, given))


def gives_commands(network: Network, values: np.ndarray) -> bool:
    """Whether rows of slots hold a command, or a state that stands in for one."""
    layout = layout_of(network)
    if not np.isnan(values[:, layout.terminal_flow.start :]).all():
        return True
    return not np.isnan(values[:, layout.terminals[layout.sources]]).all()


def require_commands(network: Network, future: pd.DataFrame, values: np.ndarray) -> None:
    """Refuse a future that has columns, yet would be forecast as if it had none."""
    if not gives_commands(network, values) and not leak_columns(network, column_names(future)):
        refuse_unusable_future(future.columns, "a value of a command, such as <user>.demand_kg_s,")


def _refuse_bare_injection(network: Network, binding: Binding, table: pd.DataFrame) -> None:
    """In the trade a storage site injects into its store, and here any source into the network."""
    layout = layout_of(network)
    number = slots_of(network).number
    for site in layout.terminal_ids[layout.storages]:
        is_stated = binding.slot == number[site, "injection"]
        commands = number[site, "supply"], number[site, "set_pressure"]
        if is_stated.any() and not np.isin(commands, binding.slot).any():
            raise InputError(
                f"column {table.columns[binding.position[is_stated][0]]} could run either way; "
                f"give {site}.supply_kg_s, positive out of the store and negative into it"
            )


def _refuse_sentinels(
    network: Network, binding: Binding, table: pd.DataFrame, given: np.ndarray
) -> None:
    """Only negative ones: a stress test may well ask for 999."""
    is_command = binding.slot >= slots_of(network).setpoints.start
    for at in np.flatnonzero(is_command & (given <= -99).any(axis=0)):
        rows = np.flatnonzero(~np.isnan(given[:, at]))
        series = given[rows, at]
        for row in rows[faults.sentinels(series) & (series < 0)]:
            raise InputError(
                f"column {table.columns[binding.position[at]]} is {given[row, at]:g} at "
                f"{table.index[row]}, a sentinel for no value; leave the cell blank"
            )


def _refuse_negated_demand(
    network: Network, binding: Binding, table: pd.DataFrame, given: np.ndarray, users_may_give: bool
) -> None:
    """A user may give gas back at times, but one that only ever does has the wrong sign."""
    slots = slots_of(network)
    users = layout_of(network).users
    demands = np.arange(slots.setpoints.start, slots.setpoints.stop)[FLOW::3][users]
    delivered = np.arange(slots.setpoints.start)[layout_of(network).terminal_flow][users]
    stand_ins = delivered[~np.isin(demands, binding.slot)]
    is_demand = np.isin(binding.slot, np.r_[demands, stand_ins])
    if users_may_give and (given[:, is_demand] > 0).any():
        # A meter's sign is a convention, so only a command is taken as meant.
        is_demand = np.isin(binding.slot, stand_ins)
    for at in np.flatnonzero(is_demand & (given < 0).any(axis=0)):
        series = given[~np.isnan(given[:, at]), at]
        if faults.is_negated(series):
            raise negated_column(table.columns[binding.position[at]])


def negated_column(name: object) -> InputError:
    """The error for a user's flow that has the sign of a source's."""
    return InputError(
        f"column {name} is negative, but gas that a user takes counts as positive. Change its "
        "sign, or make the node a source if it does put gas in"
    )
