"""Choosing the reader for a network's path."""

from pathlib import Path

from gaszoo.errors import InputError
from gaszoo.files import PathLike
from gaszoo.network.gaslib import read_gaslib
from gaszoo.network.native import read_folder
from gaszoo.network.network import Network


def read_network(path: PathLike) -> Network:
    """Read a folder of native tables, a GasLib .net file, or a folder that holds one."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    if path.is_dir():
        gaslib_files = list(path.glob("*.net"))
        if len(gaslib_files) != 1 or (path / "nodes.csv").exists():
            return read_folder(path)
        path = gaslib_files[0]
    if path.suffix.lower() != ".net":
        raise InputError(
            f"{path}: give a folder with nodes.csv and links.csv, or a GasLib .net file"
        )
    return read_gaslib(path)
