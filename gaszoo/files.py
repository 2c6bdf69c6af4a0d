"""Reading files within limits, writing them atomically, and where caches live."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import yaml
from platformdirs import user_cache_path

from gaszoo.errors import InputError

PathLike = str | os.PathLike[str]
MAX_FILE_BYTES = 2 * 1024**3
MAX_YAML_BYTES = 4 * 1024**2
_protected: ContextVar[tuple[Path, ...]] = ContextVar("protected", default=())


def cache_folder() -> Path:
    """Where compiled kernels and generated scenarios are kept. Safe to delete."""
    return Path(os.environ.get("GASZOO_CACHE") or user_cache_path("gaszoo"))


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None


def read_yaml(path: Path) -> dict[Any, Any]:
    try:
        if path.is_file() and path.stat().st_size > MAX_YAML_BYTES:
            raise ValueError("it is larger than the limit of 4 MiB")
        settings = yaml.safe_load(read_text(path)) or {}
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"it is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError("it must hold lines of the form 'name: value'")
    return settings


@contextmanager
def protecting(inputs: Iterable[Path]) -> Iterator[None]:
    """Inside the block, writing over any of these files is refused, by whatever path or link."""
    token = _protected.set(tuple(inputs))
    try:
        yield
    finally:
        _protected.reset(token)


def check_writable(target: PathLike) -> None:
    """Refuse a path where no file can be written, or that is a protected input. Writes nothing."""
    with _writing(target):
        # "missing/../file" does not exist, yet it leads to the file.
        path = Path(target) if Path(target).exists() else _followed(Path(target))
        if path.is_dir() or os.fspath(target).endswith(("/", os.sep)):
            raise InputError(f"{target}: it is a folder; give the name of a file")
        if path.exists():
            if source := next((file for file in _protected.get() if _same(file, path)), None):
                raise InputError(
                    f"{target}: writing it would overwrite the input {source}; "
                    "choose another output"
                )
            if not os.access(path, os.W_OK):
                raise InputError(f"{target}: cannot write it: it is read-only")
        if not _is_stream(path):
            _try_writing_in(_followed(path).parent)


def check_writable_folder(folder: PathLike) -> None:
    """Refuse a folder that cannot be made or written to. Writes nothing."""
    with _writing(folder):
        _try_writing_in(_followed(Path(folder)))


@contextmanager
def replacing(target: PathLike, durable: bool = True, like: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path that becomes the file `target` only if the block succeeds.

    Args:
        target: If it is a link, the file that it points to is replaced.
        durable: Whether the content must survive a power cut.
        like: The file whose mode and owner it takes. By default, the one that it replaces.
    """
    check_writable(target)
    with _writing(target), ExitStack() as cleanup:
        is_stream = _is_stream(Path(target))
        file = _followed(Path(target))
        folder = Path(tempfile.gettempdir()) if is_stream else file.parent
        folder.mkdir(parents=True, exist_ok=True)
        scratch = folder / f".gaszoo-{uuid.uuid4().hex[:12]}{Path(target).suffix}"
        cleanup.callback(scratch.unlink, missing_ok=True)
        model = like or file
        # What replaces a private file must not be open to others while it is written.
        scratch.touch(0o600 if is_stream or model.exists() else 0o666, exist_ok=False)
        yield scratch
        if is_stream:
            with scratch.open("rb") as written, Path(target).open("ab") as stream:
                shutil.copyfileobj(written, stream)
            return
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        if model.exists():
            _copy_access(model, scratch)
        scratch.replace(file)


@contextmanager
def _writing(target: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{target}: cannot write it: {error.strerror or error}") from None


def _followed(path: Path) -> Path:
    followed = Path(os.path.realpath(path))
    if followed.is_symlink():
        raise OSError("its links form a loop")
    return followed


def _is_stream(path: Path) -> bool:
    """A pipe or a device is written to, never replaced."""
    return path.exists() and not path.is_file()


def _same(file: Path, other: Path) -> bool:
    return file.is_file() and file.samefile(other)


def _try_writing_in(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise OSError(f"{nearest.name} is a file, not a folder")
    tempfile.TemporaryFile(dir=nearest).close()


def _copy_access(model: Path, scratch: Path) -> None:
    if hasattr(os, "chown"):
        # Anyone may keep a group of theirs, but only an administrator another owner.
        with suppress(OSError):
            os.chown(scratch, -1, model.stat().st_gid)
            os.chown(scratch, model.stat().st_uid, -1)
    with suppress(PermissionError):  # some shared drives have no modes
        shutil.copymode(model, scratch)
