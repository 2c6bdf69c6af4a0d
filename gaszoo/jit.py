"""How the numerical kernels are marked, compiled and cached.

A marked function stays plain Python until a kernel is first called, so importing one is quick.
"""

import hashlib
import pickle
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from gaszoo.files import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])
# Kernels index by unsigned numbers where they can, which spares numba its check for negative ones.
Index = Any
Bundle = TypeVar("Bundle", bound=tuple[Any, ...])

# NaN marks unused set points, so it must keep its meaning.
_FAST_MATH = {"nsz", "arcp", "contract"}
_OPTIONS: Any = {
    "error_model": "numpy",
    "fastmath": _FAST_MATH,
    "forceinline": False,
    "no_cfunc_wrapper": True,
}
_PACKAGE = Path(__file__).parent


class Marked(NamedTuple):
    """A function that kernels may call."""

    function: Callable[..., Any]
    options: Any
    arrays_are_apart: bool = False


MARKED: list[Marked] = []
_registered: set[Callable[..., Any]] = set()
_compiling = threading.Lock()


def inner(function: Function) -> Function:
    """Compile it into the kernels that call it."""
    MARKED.append(Marked(function, _OPTIONS))
    return function


def formula(function: Function) -> Function:
    """Like `inner`, and always inlined, so that the loop around it can use vector lanes."""
    MARKED.append(Marked(function, _OPTIONS | {"forceinline": True}))
    return function


def spliced(function: Function) -> Function:
    """Like `inner`, for a large function with one caller. Otherwise both compile all it calls."""
    # These two names make numba paste its body in before typing, as for njit(inline="always").
    vars(function).update(targetoptions={"inline": "always"}, py_func=function)
    return inner(function)


def streaming(function: Function) -> Function:
    """Like `inner`, for loops that use vector lanes. An array that it writes overlaps no other."""
    options = _OPTIONS | {"fastmath": _FAST_MATH | {"reassoc"}}
    MARKED.append(Marked(function, options, arrays_are_apart=True))
    return function


def kernel(function: Function) -> Function:
    """Compile it on its first call from Python, and keep it on disk. Kernels cannot call it."""
    return _entry(function, _OPTIONS)


def in_place_kernel(function: Function) -> Function:
    """A `kernel` that makes no array, and so need not count references to any."""
    return _entry(function, _OPTIONS | {"_nrt": False})


def pick(bundle: Bundle, index: int | slice) -> Bundle:
    """One case of a named tuple of arrays, or of such tuples, whose first axis counts cases."""
    parts = (pick(part, index) if isinstance(part, tuple) else part[index] for part in bundle)
    return type(bundle)(*parts)


def unrolled_pick(bundle: Any, index: Any) -> Any:
    """`pick` for one numba type, since compiled code cannot build a tuple in a loop."""
    parts = [
        f"pick(bundle.{name}, index)" if hasattr(part, "fields") else f"bundle.{name}[index]"
        for name, part in zip(bundle.fields, bundle.types, strict=True)
    ]
    names = {"Bundle": bundle.instance_class, "pick": pick}
    return eval(f"lambda bundle, index: Bundle({', '.join(parts)})", names)


@cache
def source_digest(*folders: Path) -> str:
    """Changes whenever the physics, or a file in one of `folders`, does."""
    searched = {_PACKAGE / "elements", _PACKAGE / "engine", *folders}
    paths = sorted(path for folder in searched for path in folder.rglob("*.py"))
    sources = b"".join(path.read_bytes() for path in [Path(__file__), *paths])
    return hashlib.sha256(sources).hexdigest()[:16]


def _entry(function: Function, options: dict[str, Any]) -> Function:
    compiled = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        with _compiling:
            _register_marked()
            compiled = compiled or _dispatcher(function, options, writable_cache(function))
        try:
            return compiled(*arguments)
        except (pickle.UnpicklingError, EOFError):
            # A cached file was cut short.
            shutil.rmtree(compiled.stats.cache_path, ignore_errors=True)
            compiled = _dispatcher(function, options, writable_cache(function))
        except OSError:
            # The cache's disk is full, or its files are someone else's.
            compiled = _dispatcher(function, options, None)
        return compiled(*arguments)

    return cast(Function, call)


def writable_cache(function: Callable[..., Any]) -> Path | None:
    """Numba sees no edit to the functions that a kernel calls, so the folder's name covers them."""
    folder = cache_folder() / "kernels" / source_digest(Path(function.__code__.co_filename).parent)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


def _dispatcher(function: Callable[..., Any], options: dict[str, Any], folder: Path | None) -> Any:
    import numba

    with caching_in(folder):
        return numba.njit(cache=folder is not None, nogil=True, **options)(function)


@contextmanager
def caching_in(folder: Path | None) -> Iterator[None]:
    """What numba decorates in the block is cached there. The user's own setting is put back."""
    import numba

    config: Any = numba.config
    theirs = config.CACHE_DIR
    config.CACHE_DIR = str(folder)
    try:
        yield
    finally:
        config.CACHE_DIR = theirs


def _register_marked() -> None:
    if len(_registered) == len(MARKED):
        return
    from numba.extending import overload

    if not _registered:
        overload(pick, jit_options=_OPTIONS | {"forceinline": True}, strict=False)(unrolled_pick)
    for marked in MARKED[len(_registered) :]:
        options = marked.options
        if marked.arrays_are_apart:
            options = options | {"pipeline_class": _compiler_of_apart_arrays()}
        overload(marked.function, jit_options=options, strict=False)(body_of(marked))
        _registered.add(marked.function)


def body_of(marked: Marked) -> Callable[..., Any]:
    """What numba's `overload` takes: from the types of the arguments to the function's body."""
    return lambda *_types: marked.function


@cache
def _compiler_of_apart_arrays() -> type:
    from numba.core.compiler import Compiler

    class ApartArrays(Compiler):
        def define_pipelines(self) -> Any:
            self.state.flags.noalias = True
            return super().define_pipelines()

    return ApartArrays
