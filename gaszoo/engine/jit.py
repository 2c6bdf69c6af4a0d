"""How the numerical kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from gaszoo.files import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# NaN marks unused set points and infinity absent limits, so those two must keep their meaning.
_FAST_MATH = {"nsz", "arcp", "contract"}
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": _FAST_MATH,
    "no_cfunc_wrapper": True,
}


@cache
def source_digest(*folders: Path) -> str:
    """Changes whenever the physics, or a file in one of `folders`, does."""
    paths = sorted(
        path for folder in {Path(__file__).parent, *folders} for path in folder.glob("*.py")
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def kernel(function: Function) -> Function:
    """Compile on first call and keep the result on disk.

    Numba notices edits to a kernel's own file but not to the kernels that it calls, so the
    cache's folder is named after them all.
    """
    folder = cache_folder() / "kernels" / source_digest(Path(function.__code__.co_filename).parent)
    config: Any = numba.config
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    finally:
        config.CACHE_DIR = theirs


def inner(function: Function) -> Function:
    """Compile into the kernels that call it, which is quicker. From Python it stays Python."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
