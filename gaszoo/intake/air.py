"""The air's temperature at compressor stations, which limits the power of their drives."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from gaszoo.elements import machine
from gaszoo.elements.station import AIR_K
from gaszoo.errors import InputError
from gaszoo.intake.columns import slots_of
from gaszoo.intake.header import column_names
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.network.schema import plain_name
from gaszoo.network.station_tables import CELSIUS
from gaszoo.tables.cells import to_numbers
from gaszoo.tables.times import as_times
from gaszoo.tables.units import ZERO_CELSIUS_K

_AIR = re.compile(r"(?:air_|ambient_|outside_|outdoor_)?temp(?:erature)?_([cfk])")
_PLAUSIBLE_C = -70.0, 60.0
EVERYWHERE = -1


@lru_cache(maxsize=16)
def air_columns(network: Network, names: tuple[str, ...]) -> dict[int, tuple[int, str]]:
    """By position, each air temperature's compressor, or `EVERYWHERE`, and its unit.

    There are none unless the power of some drive depends on it.
    """
    if not network.stations.machines[:, machine.POWER_FIT + 3 :].any():
        return {}
    layout = layout_of(network)
    places = {name: number for number, name in enumerate(layout.device_ids[layout.compressors])}
    places[""] = EVERYWHERE
    found = {}
    for position, name in enumerate(names):
        element, tail = slots_of(network).split(name)
        if element in places and (match := _AIR.fullmatch(plain_name(tail))):
            found[position] = places[element], match[1]
    return found


def air_c(
    network: Network,
    times: pd.Index,
    plan: pd.DataFrame | None = None,
    record: pd.DataFrame | None = None,
) -> np.ndarray:
    """[times, compressors], by ramps between what the tables give. NaN where they give nothing.

    A value that no air has is left out of a record, and refused in a plan.
    """
    given: dict[int, list[pd.Series]] = {}
    tables = [table for table in (record, plan) if table is not None]
    for table in tables:
        for position, (place, unit) in air_columns(network, column_names(table)).items():
            celsius = to_numbers(table.iloc[:, position]) * CELSIUS[unit].scale
            celsius += CELSIUS[unit].offset
            is_wrong = (celsius < _PLAUSIBLE_C[0]) | (celsius > _PLAUSIBLE_C[1])
            if is_wrong.any() and table is not record:
                row = int(is_wrong.argmax())
                raise InputError(
                    f"column {table.columns[position]} is {table.iat[row, position]} at "
                    f"{table.index[row]}, which is no temperature of the air; check its unit"
                )
            series = pd.Series(celsius, as_times(table.index))
            given.setdefault(place, []).append(series[~is_wrong].dropna())

    found = np.full((len(times), layout_of(network).compressors.stop), np.nan)
    # A station's own column comes after the one for all, and prevails.
    for place, parts in sorted(given.items()):
        known = pd.concat(parts).sort_index()
        if len(known):
            known_s = (known.index - known.index[0]).total_seconds()
            seconds = (as_times(times) - known.index[0]).total_seconds()
            where = slice(None) if place == EVERYWHERE else [place]
            found[:, where] = np.interp(seconds, known_s, known.to_numpy())[:, None]
    return found


def with_air(
    network: Network,
    commands: Commands,
    times: pd.Index,
    plan: pd.DataFrame | None = None,
    record: pd.DataFrame | None = None,
) -> Commands:
    """The commands of these times, with the temperatures that `air_c` finds."""
    if not network.stations.by_id:
        return commands
    celsius = air_c(network, times, plan, record)
    layout = layout_of(network)
    setpoints = commands.setpoints.copy()
    setpoints[:, layout.actuators_of(layout.compressors), AIR_K] = celsius + ZERO_CELSIUS_K
    return commands._replace(setpoints=setpoints)


def air_in(network: Network, setpoints: np.ndarray) -> np.ndarray:
    """The temperatures [..., compressors] that `with_air` put into set points."""
    layout = layout_of(network)
    return setpoints[..., layout.actuators_of(layout.compressors), AIR_K] - ZERO_CELSIUS_K
