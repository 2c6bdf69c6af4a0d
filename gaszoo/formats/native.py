"""The native format: nodes.csv, links.csv and gas.yaml in a folder, or as a workbook's sheets."""

from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from gaszoo.errors import InputError, located
from gaszoo.files import PathLike, read_bytes, read_yaml, replacing
from gaszoo.network.gas import Gas
from gaszoo.network.network import MAX_ELEMENTS, Network
from gaszoo.tables.cells import read_cells
from gaszoo.tables.rows import read_rows, sheet_names
from gaszoo.tables.write import as_text, write_table

FORMAT_VERSION = 1


def read_folder(folder: Path) -> Network:
    by_name = {path.name.lower(): path for path in folder.iterdir()}
    nodes, links = (by_name.get(name, folder / name) for name in ("nodes.csv", "links.csv"))
    gas_file = by_name.get("gas.yaml") or by_name.get("gas.yml")
    gas = _read_gas(gas_file) if gas_file else Gas()
    return Network(
        _read_elements(nodes), _read_elements(links), gas, names=(f"{nodes}", f"{links}")
    )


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


def write_network(network: Network, path: PathLike) -> None:
    """Write the native tables: a workbook if `path` ends in .xlsx, or else a folder.

    All are complete before any of them is replaced.
    """
    path, settings = Path(path), {"format_version": FORMAT_VERSION} | network.gas.settings()
    tables = {name: getattr(network, name).dropna(axis=1, how="all") for name in ("nodes", "links")}
    if path.suffix.lower() == ".xlsx":
        gas = pd.json_normalize(settings).T.reset_index().set_axis(["name", "value"], axis=1)
        with replacing(path) as scratch, pd.ExcelWriter(scratch, engine="openpyxl") as book:
            for name, table in (tables | {"gas": gas}).items():
                as_text(table).to_excel(book, sheet_name=name, index=False)
        return
    with (
        replacing(path / "nodes.csv") as nodes,
        replacing(path / "links.csv") as links,
        replacing(path / "gas.yaml") as gas_file,
    ):
        write_table(tables["nodes"], nodes, index=False)
        write_table(tables["links"], links, index=False)
        gas_file.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
