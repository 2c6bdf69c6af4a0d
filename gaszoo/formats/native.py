"""The native format: nodes.csv, links.csv and gas.yaml in a folder, or as a workbook's sheets."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from gaszoo.errors import InputError, located, name_some
from gaszoo.files import PathLike, check_writable, read_bytes, read_yaml, replacing
from gaszoo.formats.replacement import last_whole, replace_together
from gaszoo.network.gas import Gas
from gaszoo.network.network import MAX_ELEMENTS, Network
from gaszoo.tables.cells import read_cells
from gaszoo.tables.rows import read_rows, sheet_names
from gaszoo.tables.write import as_text, sheets_at

FORMAT_VERSION = 1
_SHEETS = ("nodes", "links", "gas")
_FILE_ENDINGS = (".xls", ".xlsm", ".ods", ".csv", ".parquet", ".json", ".net", ".m")


def read_folder(folder: Path) -> Network:
    nodes, links, gas_file = _files_in(last_whole(folder))
    gas = _read_gas(gas_file) if os.path.lexists(gas_file) else Gas()
    return Network(
        _read_elements(nodes), _read_elements(links), gas, names=(f"{nodes}", f"{links}")
    )


def _files_in(folder: Path) -> list[Path]:
    """Those of nodes, links and gas, in the spelling that they have if they are there."""
    present = list(folder.glob("*"))
    by_name = {path.name.lower().replace(".yml", ".yaml"): path for path in present}
    usual = [folder / name for name in ("nodes.csv", "links.csv", "gas.yaml")]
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
    names = f"{path}, sheet nodes", f"{path}, sheet links"
    return Network(_read_elements(path, "nodes"), _read_elements(path, "links"), gas, names=names)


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
    if settings.pop("format_version", FORMAT_VERSION) not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise InputError("its format_version is from a newer gaszoo; upgrade to read it")
    return Gas.from_settings(settings)


def check_network_path(path: PathLike) -> None:
    """Refuse a path that `write_network` cannot write, or where it would wipe other sheets."""
    path = Path(path)
    if path.suffix.lower() == ".xlsx":
        check_writable(path)
        sheets = sheets_at(path)
        if others := [name for name in sheets if name.strip().lower() not in _SHEETS]:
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
    settings = {"format_version": FORMAT_VERSION} | network.gas.settings()
    nodes = as_text(network.nodes.dropna(axis=1, how="all"))
    links = as_text(network.links.dropna(axis=1, how="all"))
    if path.suffix.lower() == ".xlsx":
        gas = pd.json_normalize(settings).T.reset_index().set_axis(["name", "value"], axis=1)
        with replacing(path) as scratch, pd.ExcelWriter(scratch, engine="openpyxl") as book:
            for name, table in zip(_SHEETS, (nodes, links, as_text(gas)), strict=True):
                table.to_excel(book, sheet_name=name, index=False)
        return
    texts = [table.to_csv(index=False, float_format="%.10g") for table in (nodes, links)]
    texts.append(yaml.safe_dump(settings, sort_keys=False))
    files = zip(_files_in(path), texts, strict=True)
    replace_together(path, {file.name: text.encode() for file, text in files})
