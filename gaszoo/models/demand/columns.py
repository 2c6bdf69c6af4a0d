"""Which columns of a demand table are demand, temperature and other drivers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some, suggest
from gaszoo.network.schema import plain_name
from gaszoo.tables import units
from gaszoo.tables.cells import to_numbers

Names = str | Sequence[str] | None
Renames = Mapping[str, str] | Sequence[str] | None
_TO_CELSIUS = {"c": (1.0, 0.0), "f": (5 / 9, -160 / 9), "k": (1.0, -units.ZERO_CELSIUS_K)}
_VOLUMES = ("m3", "km3", "mcm", "mcf", "mmcf", "scf", "ft3", "ccf", "wh", "therms")


class Roles(NamedTuple):
    targets: list[str]
    temperatures: list[str | None]  # per target
    drivers: dict[str, list[str | None]]  # by quantity, then per target
    renames: dict[str, str]

    @property
    def is_amount(self) -> np.ndarray:
        """Amounts such as `kwh` add up over a longer step, where rates such as `mw` average."""
        return np.array(
            [
                unit_of(self.renames.get(name, name)) in (*units.AMOUNT, *_VOLUMES)
                for name in self.targets
            ]
        )


def series_of(column: str) -> str:
    return column.rpartition(".")[0] or column


def unit_of(column: str) -> str:
    return plain_name(column.rpartition(".")[2]).partition("_")[2]


def find_roles(table: pd.DataFrame, target: Names = None, columns: Renames = None) -> Roles:
    """`columns` lists the drivers to use, or maps the table's names to ours."""
    given = [str(name) for name in table.columns]
    meant = dict(columns) if isinstance(columns, Mapping) else {}
    if meant and not meant.keys() & set(given):
        meant = {theirs: ours for ours, theirs in meant.items()}
    chosen = [target] if isinstance(target, str) else list(target or ())
    listed = (
        []
        if isinstance(columns, Mapping)
        else [columns]
        if isinstance(columns, str)
        else list(columns or ())
    )
    for name in (*chosen, *meant, *listed):
        if name not in given:
            raise InputError(f"there is no column '{name}'.{suggest(name, given)}")
    parts = {name: meant.get(name, name).rpartition(".")[::2] for name in given}
    quantity = {name: plain_name(tail) for name, (_, tail) in parts.items()}
    demands = [name for name in given if quantity[name].split("_")[0] == "demand"]
    targets = chosen or demands
    if not targets:
        raise InputError(
            f"no column is named <series>.demand_<unit> among {name_some(given)}; "
            "name the ones to forecast with target="
        )
    numeric = set(table.select_dtypes(["number", "bool"]).columns)
    others = sorted(set(listed or given) - {*targets, *demands})
    by_quantity: dict[str, dict[str, str]] = {}
    for name in others:
        is_temperature = quantity[name] in (
            "temperature",
            *(f"temperature_{unit}" for unit in _TO_CELSIUS),
        )
        if name in numeric or is_temperature:
            by_quantity.setdefault("temperature" if is_temperature else quantity[name], {})[
                parts[name][0]
            ] = name
    warm = [name for name in by_quantity if name.startswith("temp")]
    if "temperature" not in by_quantity and len(warm) == 1:
        by_quantity["temperature"] = by_quantity.pop(warm[0])

    def per_target(by_series: dict[str, str], lone_serves_all: bool = False) -> list[str | None]:
        lone = next(iter(by_series.values())) if lone_serves_all and len(by_series) == 1 else None
        return [by_series.get(parts[name][0]) or by_series.get("") or lone for name in targets]

    temperatures = per_target(by_quantity.pop("temperature", {}), lone_serves_all=True)
    drivers = {name: per_target(by_series) for name, by_series in sorted(by_quantity.items())}
    drivers = {name: found for name, found in drivers.items() if any(found)}
    return Roles(targets, temperatures, drivers, meant)


def numbers(table: pd.DataFrame, names: Sequence[str | None]) -> np.ndarray:
    """[rows, names], NaN for a column that the table lacks."""
    present = list(dict.fromkeys(name for name in names if name in table))
    try:
        values = table[present].to_numpy(np.float32, na_value=np.nan)
    except (ValueError, TypeError):
        values = np.column_stack([to_numbers(table[name]) for name in present]).astype(np.float32)
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"column {present[column]} is infinite at {table.index[row]}")
    padded = np.hstack([values, np.full((len(table), 1), np.nan, np.float32)])
    return padded[:, pd.Index(present, dtype=object).get_indexer(pd.Index(names, dtype=object))]


def celsius(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    names = roles.temperatures
    units_of = [plain_name(roles.renames.get(str(name), name)).rpartition("_")[2] for name in names]
    scale, offset = np.array([_TO_CELSIUS.get(unit, (1, 0)) for unit in units_of], np.float32).T
    values = numbers(table, names) * scale + offset
    count = (~np.isnan(values)).sum(axis=0)
    for looks_like, unit, wrong in (
        ("kelvin", "k", 2 * (values > 200).sum(axis=0) > count),
        (
            "Fahrenheit",
            "f",
            (10 * (values > 52).sum(axis=0) > count) | (2 * (values > 42).sum(axis=0) > count),
        ),
    ):
        for at in np.flatnonzero(wrong).tolist():
            raise InputError(
                f"column {names[at]} reaches {np.nanmax(values[:, at]):.0f}, which looks like "
                f"{looks_like}; convert it, or end its name in temperature_{unit}"
            )
    return np.where(np.abs(values) > 70, np.nan, values)
