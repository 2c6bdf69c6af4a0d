"""Before a command works: can its outputs be written, and are they none of its inputs?"""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gaszoo.errors import InputError
from gaszoo.files import check_writable, check_writable_folder, protecting
from gaszoo.zoo.registry import WEIGHTS_FOLDER, models

# What is read from a folder that is given as a network or as a model.
_READ_IN_FOLDERS = [
    "nodes.csv",
    "links.csv",
    "gas.y*ml",
    "units.csv",
    "maps.csv",
    "drives.csv",
    "configurations.csv",
    "*.net",
    "*.cs",
]
_READ_IN_FOLDERS += ["model.json", "weights-*.safetensors"]
# By command that writes a folder, the files to check before it works. Any others are refused
# only when their turn comes, but refused all the same.
_WRITTEN_IN_FOLDERS = {
    "finetune": ("model.json",),
    "publish": ("model.json",),
    "catalogue": ("catalogue.json",),
    "meter": ("gas-days.csv", "shares.csv", "off-spec.csv", "forecast.csv"),
    "assess": ("users.csv", "pipes.csv", "pressure-risk.csv", "outages.csv", "report.html"),
    "explain": ("effects.csv",),
    "peak": ("peak.csv", "load-duration.csv"),
    "reproduce": (),
    "watch": (),  # It reports what it cannot write just now, and goes on.
}


@contextmanager
def guarding_files(options: Namespace) -> Iterator[None]:
    """Check the command's outputs, and let nothing in the block write over its inputs."""
    with protecting(_inputs(options)):
        if (output := getattr(options, "output", None)) is not None:
            _check_output(options, output)
        if picture := getattr(options, "plot", None):
            _check_picture(picture)
        if options.command == "diagnose":
            for path in filter(None, (options.report, options.detectable)):
                check_writable(path)
        yield


def files_named_in(settings: object) -> Iterator[Path]:
    """The files that any text in these settings leads to, however deep in lists and mappings."""
    if isinstance(settings, dict | list | tuple):
        for part in settings.values() if isinstance(settings, dict) else settings:
            yield from files_named_in(part)
    elif isinstance(settings, str | Path) and settings:
        yield from _files_at(Path(settings))


def quantile_path(output: str, level: float) -> Path:
    """Where `forecast --quantiles` writes one of them."""
    return Path(output).with_stem(f"{Path(output).stem}-q{level:g}")


def schedule_path(output: str) -> Path:
    """Where `convert` writes the commands that a network's file holds."""
    path = Path(output)
    if path.suffix.lower() == ".xlsx":
        return path.with_name(f"{path.stem}-schedule.csv")
    return path / "schedule.csv"


def _inputs(options: Namespace) -> Iterator[Path]:
    """Every file that an argument names, so that a new option is covered without an edit here."""
    for option, given in vars(options).items():
        if option in ("command", "output", "plot", "report", "detectable"):
            continue
        for word in given if isinstance(given, list) else [given]:
            if isinstance(word, str) and word:
                yield from _files_at(_path_of(option, word))


def _path_of(option: str, word: str) -> Path:
    if option == "models":
        word = word.partition("=")[2] or word
    if option in ("model", "models") and word in models():
        return Path(models()[word].weights or WEIGHTS_FOLDER / word)
    return Path(word)


def _files_at(path: Path) -> list[Path]:
    try:
        if not path.is_dir():
            return [path] if path.is_file() else []
        files = list(path.iterdir())
    except OSError:  # not a path at all, or one that its reader will report
        return []
    return [file for file in files if any(map(Path(file.name.lower()).match, _READ_IN_FOLDERS))]


def _check_output(options: Namespace, output: str) -> None:
    from gaszoo.formats.native import check_network_path
    from gaszoo.formats.read import is_network
    from gaszoo.tables.write import check_table_path

    if not output:
        raise InputError("--output is empty")
    if options.command in _WRITTEN_IN_FOLDERS:
        check_writable_folder(output)
        for name in _WRITTEN_IN_FOLDERS[options.command]:
            check_writable(Path(output) / name)
    elif options.command == "demo":
        _check_picture(output)
    elif options.command == "convert" and is_network(Path(options.path)):
        check_network_path(output)
        check_writable(schedule_path(output))
    else:
        check_table_path(output)
        for level in getattr(options, "quantiles", ()):
            check_table_path(quantile_path(output, level))


def _check_picture(path: str) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    check_writable(path)
    if Path(path).suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path}: end a picture's name in .png, .svg or .pdf")
