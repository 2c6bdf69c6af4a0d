"""Gas quality in a user's tables: what the sources send, and what chromatographs read."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, suggest
from gaszoo.intake.columns import slots_of
from gaszoo.intake.header import column_names
from gaszoo.intake.names import is_note
from gaszoo.intake.screening import CALORIFIC_VALUE
from gaszoo.network.iso6976 import COMPONENTS, component_name
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.schema import plain_name
from gaszoo.tables import units
from gaszoo.tables.cells import to_numbers

CALORIFIC = "calorific_value"
# Hydrogen has 12.1, so a column that stays below this is in kWh.
_LEAST_USUAL_MJ_M3 = 11.9
_SUM_TOLERANCE = 5e-3


class QualityColumns(NamedTuple):
    calorific: dict[int, tuple[int, str]]  # by node: the column's position and unit
    fractions: dict[int, dict[int, int]]  # by source node, then component: the position
    superseded: list[int]  # the positions of measured values that a set quality overrules

    @property
    def unit(self) -> str:
        return next((unit for _, unit in self.calorific.values()), "mj_m3")


@lru_cache(maxsize=16)
def quality_columns(network: Network, names: tuple[str, ...]) -> QualityColumns:
    """A source's measured calorific value stands in where nothing of its quality is set."""
    found, node = (
        QualityColumns({}, {}, []),
        dict(zip(network.node["id"], range(len(network.node)), strict=True)),
    )
    for position, name in enumerate(names):
        element, tail = slots_of(network).split(name)
        tail = plain_name(tail)
        is_command = tail.startswith("set_")
        unit = units.split_unit(tail.removeprefix("set_"), CALORIFIC)
        if is_note(name):
            continue
        if not element or (unit is None and not (is_command and tail.endswith("_fraction"))):
            continue
        with located(f"column {name}"):
            if element not in node:
                raise InputError(f"the network has no node '{element}'.{suggest(element, node)}")
            if is_command and network.node["kind"][node[element]] != "source":
                raise InputError("only a source's quality can be set")
            if unit is None:
                component = COMPONENTS.index(component_name(tail[4:].removesuffix("_fraction")))
                found.fractions.setdefault(node[element], {})[component] = position
            elif unit not in units.CALORIFIC:
                raise InputError(f"its unit must be one of {', '.join(units.CALORIFIC)}")
            elif node[element] not in found.calorific:
                found.calorific[node[element]] = position, unit
            elif is_command == is_set(network, names[found.calorific[node[element]][0]]):
                raise InputError(f"{names[found.calorific[node[element]][0]]} gives the same thing")
            elif is_command:
                found.superseded.append(found.calorific[node[element]][0])
                found.calorific[node[element]] = position, unit
            else:
                found.superseded.append(position)
    for source in found.fractions.keys() & found.calorific.keys():
        if not is_set(network, names[found.calorific[source][0]]):
            found.superseded.append(found.calorific.pop(source)[0])
    return found


def is_set(network: Network, column: str) -> bool:
    """Whether a column of gas quality is a command, rather than a measurement."""
    return plain_name(slots_of(network).split(column)[1]).startswith("set_")


def calorific_scale(network: Network, unit: str) -> float:
    """The MJ/m3, at the gas's reference temperature, in one of this unit."""
    return network.gas.calorific_scale(units.CALORIFIC[unit])


def numbers_in(table: pd.DataFrame, positions: list[int]) -> np.ndarray:
    """[rows, positions], from numbers or from text."""
    used = table.iloc[:, positions]
    try:
        return used.to_numpy(float, na_value=np.nan, copy=True)
    except (ValueError, TypeError):
        return np.column_stack([to_numbers(column) for _, column in used.items()])


def is_impossible(mj_m3: np.ndarray) -> np.ndarray:
    """Where no fuel gas has such a calorific value."""
    return (mj_m3 < CALORIFIC_VALUE.low) | (mj_m3 > CALORIFIC_VALUE.high)


def given_calorific_values(network: Network, table: pd.DataFrame) -> np.ndarray:
    """[rows, nodes] in MJ/m3, NaN where there is none. A column in another unit is refused."""
    columns = quality_columns(network, column_names(table)).calorific
    positions = [position for position, _ in columns.values()]
    scales = {unit: calorific_scale(network, unit) for unit in {u for _, u in columns.values()}}
    given = numbers_in(table, positions) * [scales[unit] for _, unit in columns.values()]
    # Zeros and negative codes are an analyser that is out, and say nothing of the unit.
    is_read = given > 0
    wrong = is_read & ((given < _LEAST_USUAL_MJ_M3) | (given > CALORIFIC_VALUE.high))
    for at in np.flatnonzero(2 * wrong.sum(axis=0) > is_read.sum(axis=0)):
        raise InputError(
            f"column {table.columns[positions[at]]} is about {np.nanmedian(given[:, at]):.4g} "
            f"MJ/m3, outside {_LEAST_USUAL_MJ_M3:g} to {CALORIFIC_VALUE.high:g}; check its unit"
        )
    values = np.full((len(table), len(network.node)), np.nan)
    values[:, list(columns)] = given
    return values


def calorific_values(network: Network, table: pd.DataFrame) -> np.ndarray:
    """The `given_calorific_values`, without the impossible ones."""
    given = given_calorific_values(network, table)
    return np.where(is_impossible(given), np.nan, given)


def sent_calorific_values(network: Network, plan: pd.DataFrame) -> np.ndarray:
    """[rows, sources] of a schedule or future, in which an impossible value is refused."""
    layout = layout_of(network)
    sent = given_calorific_values(network, plan)[:, layout.terminals[layout.sources]]
    for row, source in np.argwhere(is_impossible(sent)):
        raise InputError(
            f"the calorific value of {layout.terminal_ids[source]} is {sent[row, source]:g} MJ/m3 "
            f"at {plan.index[row]}, which no gas has; leave the cell blank"
        )
    return sent


def source_fractions(
    network: Network, table: pd.DataFrame, is_record: bool = False
) -> np.ndarray | None:
    """Mole fractions [rows, sources, components], NaN in rows that give none.

    Without a methane column, the network's own gas makes up the rest, as for a hydrogen blend.
    In a record, a few rows that do not add up are left blank, and not refused.
    """
    columns, layout = quality_columns(network, column_names(table)).fractions, layout_of(network)
    if not columns:
        return None
    sources, base = layout.terminals[layout.sources].tolist(), network.gas.fractions
    fractions = np.full((len(table), len(sources), len(COMPONENTS)), np.nan)
    for node, positions in columns.items():
        given, parts = numbers_in(table, list(positions.values())), list(positions)
        rows = np.flatnonzero(~np.isnan(given).all(axis=1))
        given = pd.DataFrame(given).interpolate(limit_direction="both").fillna(0).to_numpy()[rows]
        total, is_whole = given.sum(axis=1), COMPONENTS.index("methane") in parts
        wrong = (total > 1 + _SUM_TOLERANCE) | (is_whole & (total < 1 - _SUM_TOLERANCE))
        wrong |= (given < 0).any(axis=1)
        if is_record and 2 * wrong.sum() < len(wrong):
            rows, given, total, wrong = (part[~wrong] for part in (rows, given, total, wrong))
        for at in np.flatnonzero(wrong):
            raise InputError(
                f"the mole fractions of {network.node['id'][node]} sum to {total[at]:.4g} at "
                f"{table.index[rows[at]]}; each must be from 0 to 1, and together they must make 1"
            )
        rest = np.where(np.isin(np.arange(len(base)), parts), 0.0, base)
        mixture = np.outer(np.maximum(1 - total, 0) * (not is_whole), rest / max(rest.sum(), 1e-12))
        mixture[:, parts] = given
        fractions[rows, sources.index(node)] = mixture / mixture.sum(axis=1, keepdims=True)
    return fractions


def ramped(values: np.ndarray, seconds: np.ndarray, at: np.ndarray | None = None) -> np.ndarray:
    """Each series along the first axis, ramping across blanks and held beyond its ends."""
    flat, at = values.reshape(len(values), -1), seconds if at is None else at
    filled = np.full((len(at), flat.shape[1]), np.nan)
    for column in np.flatnonzero(~np.isnan(flat).all(axis=0)):
        given = ~np.isnan(flat[:, column])
        filled[:, column] = np.interp(at, seconds[given], flat[given, column])
    return filled.reshape(len(at), *values.shape[1:])
