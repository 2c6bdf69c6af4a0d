"""Reading files within limits, writing them atomically, and where caches live."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from platformdirs import user_cache_path

from gaszoo.errors import InputError

PathLike = str | os.PathLike[str]
MAX_FILE_BYTES = 2 * 1024**3
MAX_YAML_BYTES = 4 * 1024**2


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
def replacing(target: PathLike, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes the file `target` only if the block succeeds."""
    target = Path(target)
    scratch = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"{target}: cannot write it: {error.strerror or error}") from None
    finally:
        if scratch.exists():
            scratch.unlink()
