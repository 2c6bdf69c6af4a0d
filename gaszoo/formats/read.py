"""Choosing the reader for a network's path."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gaszoo.errors import InputError, located
from gaszoo.files import PathLike
from gaszoo.formats.draft import Imported
from gaszoo.formats.gaslib import read_gaslib
from gaszoo.formats.matgas import read_matgas
from gaszoo.formats.morgen import read_morgen
from gaszoo.formats.native import read_folder, read_workbook
from gaszoo.formats.pandapipes import read_pandapipes
from gaszoo.network.network import Network
from gaszoo.tables.rows import is_workbook, sheet_names

NETWORK_SUFFIXES = (".net", ".json", ".m", ".ini")
MAX_NETWORK_BYTES = 256 * 1024**2


def is_network(path: Path) -> bool:
    """Rather than a time table."""
    if is_workbook(path):
        with located(path):
            return {"nodes", "links"} <= {name.strip().lower() for name in sheet_names(path)}
    return path.is_dir() or path.suffix.lower() in NETWORK_SUFFIXES


def read_network(path: PathLike) -> Network:
    """Read native tables (a folder or a workbook), GasLib, pandapipes, morgen or MATGAS."""
    return read_file(path).network


def read_file(path: PathLike) -> Imported:
    """A network, and any commands as its file states them."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    if path.is_dir():
        others = list(path.glob("*.net"))
        if len(others) != 1 or (path / "nodes.csv").exists():
            return Imported(read_folder(path))
        path = others[0]
    if path.stat().st_size > MAX_NETWORK_BYTES:
        raise InputError(f"{path}: it is larger than the limit of {MAX_NETWORK_BYTES >> 20} MiB")
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            return Imported(read_workbook(path))
        case ".json":
            with _reading(path, "pandapipes"):
                return read_pandapipes(path)
        case ".m":
            with _reading(path, "MATGAS"):
                return read_matgas(path)
        case ".ini":
            network = path.resolve().parent.with_suffix(".net")
            with _reading(network, "morgen"):
                return read_morgen(network, path)
        case ".net":
            with _reading(path, "morgen"), path.open("rb") as file:
                if b"<" not in file.read(16):
                    scenarios = [
                        *path.with_suffix("").glob("training.ini"),
                        *sorted(path.with_suffix("").glob("*.ini")),
                    ]
                    return read_morgen(path, next(iter(scenarios), None))
            return Imported(read_gaslib(path))
    raise InputError(
        f"{path}: give a folder with nodes.csv and links.csv, or a file ending in .xlsx, "
        f"{', '.join(NETWORK_SUFFIXES)}"
    )


@contextmanager
def _reading(path: Path, format_name: str) -> Iterator[None]:
    """These files are written by programs, so any fault in their structure is damage."""
    with located(path):
        try:
            yield
        except InputError:
            raise
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            ArithmeticError,
            RecursionError,
            OSError,
        ) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"it is not a valid {format_name} file: {cause}") from None
