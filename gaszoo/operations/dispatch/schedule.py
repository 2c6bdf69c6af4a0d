"""Writing chosen commands into the user's future, in its own columns and units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gaszoo.elements.kind import CHANNELS
from gaszoo.intake.columns import bind, slots_of, with_cells
from gaszoo.intake.header import column_names
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.operations.dispatch.levers import Setting


def written(
    network: Network,
    future: pd.DataFrame,
    settings: Sequence[Setting],
    units: np.ndarray,
    running: np.ndarray,
) -> pd.DataFrame:
    """`running` is [rows, units], for these numbers among the compressors."""
    slots = slots_of(network)
    values = np.full((len(future), slots.on.stop), np.nan)
    is_chosen = np.zeros(slots.on.stop, bool)
    for actuators, setpoints in settings:
        numbers = slots.setpoints.start + CHANNELS * actuators[:, None] + np.arange(CHANNELS)
        values[:, numbers] = setpoints
        is_chosen[numbers] = True
    switches = slots.on.start + layout_of(network).compressors.start + units
    values[:, switches] = running
    is_chosen[switches] = True

    future = _with_columns(network, future, np.flatnonzero(~np.isnan(values).all(axis=0)))
    binding = bind(network, column_names(future))
    chosen = np.broadcast_to(is_chosen[binding.slot], (len(future), len(binding.slot)))
    return with_cells(network, future, values[:, binding.slot], chosen)


def with_whole_switches(network: Network, schedule: pd.DataFrame) -> pd.DataFrame:
    """The schedule with 0 and 1 in place of 0.0 and 1.0."""
    binding = bind(network, column_names(schedule))
    switches = schedule.iloc[:, binding.position[binding.slot >= slots_of(network).on.start]]
    switches = switches.select_dtypes(float).dropna(axis=1)
    return schedule.astype(dict.fromkeys(switches.columns, int))


def _with_columns(network: Network, future: pd.DataFrame, wanted: np.ndarray) -> pd.DataFrame:
    lacking = np.setdiff1d(wanted, bind(network, column_names(future)).slot)
    if not len(lacking):
        return future
    names = [slots_of(network).name(slot) for slot in lacking.tolist()]
    return pd.concat([future, pd.DataFrame(np.nan, future.index, names)], axis=1)
