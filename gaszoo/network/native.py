"""The native format: a folder with nodes.csv, links.csv and gas.yaml."""

from pathlib import Path

import pandas as pd
import yaml

from gaszoo.errors import InputError, located
from gaszoo.files import PathLike, read_yaml, replacing
from gaszoo.network.gas import Gas
from gaszoo.network.network import Network
from gaszoo.tables.cells import read_cells
from gaszoo.tables.io import write_table

FORMAT_VERSION = 1


def read_folder(folder: Path) -> Network:
    by_name = {path.name.lower(): path for path in folder.iterdir()}
    nodes, links = (by_name.get(name, folder / name) for name in ("nodes.csv", "links.csv"))
    gas_file = by_name.get("gas.yaml") or by_name.get("gas.yml")
    gas = _read_gas(gas_file) if gas_file else Gas()
    return Network(
        _read_elements(nodes), _read_elements(links), gas, names=(f"{nodes}", f"{links}")
    )


def _read_elements(path: Path) -> pd.DataFrame:
    with located(path):
        return read_cells(path, lambda row, _: {"id", "kind"} <= {cell.lower() for cell in row})


def _read_gas(path: Path) -> Gas:
    with located(path):
        settings = read_yaml(path)
        if settings.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError("its format_version is from a newer gaszoo; upgrade to read it")
        return Gas.from_settings(settings)


def write_network(network: Network, folder: PathLike) -> None:
    """Write the native tables. All three are complete before any of them is replaced."""
    folder = Path(folder)
    with (
        replacing(folder / "nodes.csv") as nodes,
        replacing(folder / "links.csv") as links,
        replacing(folder / "gas.yaml") as gas,
    ):
        write_table(network.nodes.dropna(axis=1, how="all"), nodes, index=False)
        write_table(network.links.dropna(axis=1, how="all"), links, index=False)
        settings = {"format_version": FORMAT_VERSION} | network.gas.settings()
        gas.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
