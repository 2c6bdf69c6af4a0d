"""The native format: nodes.csv, links.csv and gas.yaml in a folder, or as a workbook's sheets.

The tables of compressor stations lie beside them, each under its own name.
"""

import os
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from gaszoo.elements.losses import LOSS_ATTRIBUTES
from gaszoo.errors import InputError, located, name_some
from gaszoo.files import PathLike, check_writable, read_bytes, read_yaml, replacing
from gaszoo.formats.draft import left_out
from gaszoo.formats.replacement import last_whole, replace_together
from gaszoo.network.gas import Gas
from gaszoo.network.network import MAX_ELEMENTS, Network
from gaszoo.network.schema import plain_name
from gaszoo.network.station_tables import FORMS
from gaszoo.network.stations import Stations
from gaszoo.tables.cells import read_cells
from gaszoo.tables.rows import read_rows, sheet_names
from gaszoo.tables.write import as_text, sheets_at

# Version 2 adds stations and storage. A network with neither is still written as version 1.
FORMAT_VERSION = 2
_SHEETS = ("nodes", "links", "gas", *FORMS)
_SINCE_VERSION_2 = ("heat_rate_kj_kwh", *(attribute.column for attribute in LOSS_ATTRIBUTES))
_FILES = tuple("gas.yaml" if name == "gas" else f"{name}.csv" for name in _SHEETS)
# Stands in for a table that is being removed, so that it goes in the same replacement as the rest.
_REMOVED = "removed by gaszoo\n"
_FILE_ENDINGS = (".xls", ".xlsm", ".ods", ".csv", ".parquet", ".json", ".net", ".m")


def read_folder(folder: Path) -> Network:
    nodes, links, gas_file, *others = _files_in(last_whole(folder))
    gas = _read_gas(gas_file) if os.path.lexists(gas_file) else Gas()
    files = {name: path for name, path in zip(FORMS, others, strict=True) if _is_ours(path, name)}
    stations = Stations(
        {name: _read_station_table(path, name) for name, path in files.items()},
        {name: str(path) for name, path in files.items()},
    )
    names = f"{nodes}", f"{links}"
    return Network(_read_elements(nodes), _read_elements(links), gas, stations, names=names)


def _is_station_header(row: list[str], name: str) -> bool:
    return _key_column(name) in map(plain_name, row)


def _key_column(name: str) -> str:
    return "station" if "station" in FORMS[name].required else "unit"


def _is_there(path: Path) -> bool:
    if not path.exists():
        return False
    return path.stat().st_size != len(_REMOVED) or read_bytes(path) != _REMOVED.encode()


def _is_foreign(path: Path, name: str, sheet: str | None = None) -> bool:
    """Whether it is a user's own table, which only happens to have the name of one of ours."""
    if not _is_there(path) or not path.stat().st_size:
        return False
    with located(path):
        return not any(_is_station_header(row, name) for row in read_rows(path, sheet)[0])


def _is_ours(path: Path, name: str, sheet: str | None = None) -> bool:
    if _is_foreign(path, name, sheet):
        place = f"{path}, sheet {sheet}" if sheet else path
        left_out(f"it has no column {_key_column(name)}", [place])
        return False
    return _is_there(path)


def _read_station_table(path: Path, name: str, sheet: str | None = None) -> pd.DataFrame:
    with located(path):
        table = read_cells(path, lambda row, _: _is_station_header(row, name), sheet)
        if table.empty:
            raise InputError(f"the table {name} has no rows; fill it or remove it")
        return table


def _files_in(folder: Path) -> list[Path]:
    """In the order of `_SHEETS`, in the spelling that they have if they are there."""
    present = list(folder.glob("*"))
    by_name = {path.name.lower().replace(".yml", ".yaml"): path for path in present}
    usual = [folder / name for name in _FILES]
    return [path if path in present else by_name.get(path.name, path) for path in usual]


def read_workbook(path: Path) -> Network:
    """Sheets `nodes`, `links` and, optionally, `gas` with a name and a value in each row."""
    with located(path):
        settings: dict[str, Any] = {}
        if "gas" in map(str.lower, sheet_names(path)):
            for name, value, *_ in (
                row for row in read_rows(path, "gas")[0] if len(row) > 1 and row[1].strip()
            ):
                group, _, part = name.strip().rpartition(".")
                (settings.setdefault(group, {}) if group else settings)[part] = value.strip()
            settings = {
                name: value for name, value in settings.items() if str(value).lower() != "value"
            }
        gas = _gas_of(settings)
        present = [name.strip().lower() for name in sheet_names(path)]
    sheets = [name for name in FORMS if name in present and _is_ours(path, name, name)]
    stations = Stations(
        {name: _read_station_table(path, name, name) for name in sheets},
        {name: f"{path}, sheet {name}" for name in sheets},
    )
    names = f"{path}, sheet nodes", f"{path}, sheet links"
    nodes = _read_elements(path, "nodes")
    return Network(nodes, _read_elements(path, "links"), gas, stations, names=names)


def _read_elements(path: Path, sheet: str | None = None) -> pd.DataFrame:
    def is_header(row: list[str], _: list[str]) -> bool:
        return {"id", "kind"} <= {cell.lower() for cell in row}

    with located(path):
        if not sheet and read_bytes(path).count(b"\n") > MAX_ELEMENTS + 100:
            raise InputError(f"it has more rows than the limit of {MAX_ELEMENTS:,} elements")
        return read_cells(path, is_header, sheet)


def _read_gas(path: Path) -> Gas:
    with located(path):
        return _gas_of(read_yaml(path))


def _gas_of(settings: dict[str, Any]) -> Gas:
    if str(settings.pop("format_version", 1)) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError("its format_version is from a newer gaszoo; upgrade to read it")
    return Gas.from_settings(settings)


def check_network_path(path: PathLike) -> None:
    """Refuse a path that `write_network` cannot write, or where it would wipe other sheets."""
    path = Path(path)
    if path.suffix.lower() == ".xlsx":
        check_writable(path)
        sheets = sheets_at(path)
        ours = [name for name in _SHEETS if name in (sheet.strip().lower() for sheet in sheets)]
        ours = [name for name in ours if name not in FORMS or not _is_foreign(path, name, name)]
        if others := [name for name in sheets if name.strip().lower() not in ours]:
            raise InputError(
                f"{path}: writing it would wipe the sheets {name_some(others)}; choose another file"
            )
    elif path.suffix.lower() in _FILE_ENDINGS and not path.is_dir():
        raise InputError(f"{path}: a network is written to a folder, or a file ending in .xlsx")
    else:
        for file in _files_in(path):
            check_writable(file)


def write_network(network: Network, path: PathLike) -> None:
    """Write the native tables. If it is killed, the network that was there is still read whole.

    Args:
        network: What to write.
        path: A workbook if it ends in .xlsx, or else a folder, whose other files are kept.
    """
    check_network_path(path)
    path = Path(path)
    tables = {
        "nodes": network.nodes.dropna(axis=1, how="all"),
        "links": network.links.dropna(axis=1, how="all"),
        **network.stations.tables,
    }
    is_new = len(tables) > 2 or "working_gas_kg" in tables["nodes"]
    is_new |= any(column in tables["links"] for column in _SINCE_VERSION_2)
    settings = {"format_version": FORMAT_VERSION if is_new else 1} | network.gas.settings()
    if path.suffix.lower() == ".xlsx":
        gas = pd.json_normalize(settings).T.reset_index().set_axis(["name", "value"], axis=1)
        with replacing(path) as scratch, pd.ExcelWriter(scratch, engine="openpyxl") as book:
            for name, table in (tables | {"gas": gas}).items():
                as_text(table).to_excel(book, sheet_name=name, index=False)
        return
    texts = {name: as_text(table).to_csv(index=False) for name, table in tables.items()}
    texts["gas"] = yaml.safe_dump(settings, sort_keys=False)
    contents = {}
    for name, file in zip(_SHEETS, _files_in(path), strict=True):
        is_foreign = name in FORMS and _is_foreign(file, name)
        if name in texts and is_foreign:
            raise InputError(f"{file}: writing the network would wipe this other table; move it")
        if name in texts or (file.exists() and not is_foreign):
            contents[file.name] = texts.get(name, _REMOVED).encode()
    replace_together(path, contents)
    for name, content in contents.items():
        if content == _REMOVED.encode():
            (path / name).unlink()
