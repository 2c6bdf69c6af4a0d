"""Replacing several files of a folder, so that a kill never leaves them mixed.

No system renames three files at once. So the old ones are first copied to a hidden folder, which
appears at once and goes at once, and for as long as it is there it is what gets read.
"""

import shutil
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from gaszoo.errors import InputError
from gaszoo.files import replacing

_EARLIER = ".gaszoo-earlier"


def replace_together(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write these files, by name, in `folder`. The first is the last to appear."""
    earlier = folder / _EARLIER
    with ExitStack() as renames:
        for name, content in contents.items():
            renames.enter_context(replacing(folder / name)).write_bytes(content)
        if earlier.is_dir():
            earlier.touch()
        elif old := [folder / name for name in contents if (folder / name).is_file()]:
            _keep_copies(old, earlier)
    if earlier.is_dir():
        with tempfile.TemporaryDirectory(dir=folder, prefix=".gaszoo-") as discarded:
            earlier.rename(Path(discarded) / _EARLIER)


def _keep_copies(files: list[Path], earlier: Path) -> None:
    with tempfile.TemporaryDirectory(dir=earlier.parent, prefix=".gaszoo-") as scratch:
        copies = Path(scratch) / _EARLIER
        for file in files:
            with replacing(copies / file.name, like=file) as copy:
                shutil.copyfile(file, copy)
        copies.rename(earlier)


def last_whole(folder: Path) -> Path:
    """The folder, or its earlier files if their replacement did not finish."""
    earlier = folder / _EARLIER
    if not earlier.is_dir():
        return folder
    for copy in earlier.iterdir():
        with suppress(FileNotFoundError):
            if (folder / copy.name).stat().st_mtime > earlier.stat().st_mtime:
                raise InputError(
                    f"{folder}: writing it did not finish, and {copy.name} has changed since. The "
                    f"earlier files are in {earlier}; check them against these, then delete it"
                )
    warnings.warn(
        f"{folder}: writing it did not finish, so the earlier files in {earlier} are read",
        stacklevel=2,
    )
    return earlier
