"""Running the cases of a batch on a CUDA GPU, one to a thread, with the CPU's own kernels.

It needs the `gpu` extra. Each array has its cases on its fastest axis, so that neighbouring
threads read neighbouring memory.
"""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from gaszoo import jit
from gaszoo.jit import pick

# With the `gpu` extra this is another package than the one whose types numba ships.
cuda: Any = import_module("numba.cuda")

_THREADS_PER_BLOCK = 64
_USABLE_MEMORY_SHARE = 0.8

_registered: set[Callable[..., Any]] = set()


def is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def is_available() -> bool:
    if not is_simulated() and find_spec("numba_cuda") is None:
        return False
    return bool(cuda.is_available())


def run_cases(
    kernel: Callable[..., None], shared: Any, cases: Any, room: Any, outcomes: Any, device: int
) -> None:
    """Call `kernel(shared, case, room, outcome)` for every case, on the GPU of this number.

    Args:
        kernel: One that makes no array.
        shared: Named tuples of what all cases read.
        cases: Named tuples of arrays, with the cases on their first axis.
        room: The arrays that one case works in, as they should start.
        outcomes: Like `cases`. They are filled in place.
        device: The GPU's number.
    """
    count = len(_arrays_in(outcomes)[0])
    one_case = [*_arrays_in(pick(cases, 0)), *_arrays_in(room), *_arrays_in(pick(outcomes, 0))]
    case_bytes = sum(array.nbytes for array in one_case)
    launcher = cuda_kernel(kernel)
    with cuda.gpus[device]:
        free_bytes = min(cuda.current_context().get_memory_info().free, 2**62)
        at_once = max(int(_USABLE_MEMORY_SHARE * free_bytes // case_bytes), 1)
        on_device = _each(shared, cuda.to_device)
        for first in range(0, count, at_once):
            chosen = slice(first, first + at_once)
            _launch(launcher, on_device, pick(cases, chosen), room, pick(outcomes, chosen))


def _launch(launcher: Any, shared: Any, cases: Any, room: Any, outcomes: Any) -> None:
    count = len(_arrays_in(outcomes)[0])

    def uploaded(array: np.ndarray) -> Any:
        return cuda.to_device(np.asfortranarray(array))

    def repeated(array: np.ndarray) -> Any:
        return uploaded(np.broadcast_to(array, (count, *array.shape)))

    results = _each(outcomes, uploaded)
    blocks = -(-count // _THREADS_PER_BLOCK)
    threads = min(count, _THREADS_PER_BLOCK)
    launcher[blocks, threads](count, shared, _each(cases, uploaded), _each(room, repeated), results)
    for target, result in zip(_arrays_in(outcomes), _arrays_in(results), strict=True):
        target[...] = result.copy_to_host()


@cache
def cuda_kernel(kernel: Callable[..., None]) -> Any:
    """What each thread runs: `kernel`, on the case of its own number."""

    _register_marked()

    def one_case(count: int, shared: Any, cases: Any, rooms: Any, outcomes: Any) -> None:
        case = cuda.grid(1)
        if case < count:
            kernel(shared, pick(cases, case), pick(rooms, case), pick(outcomes, case))

    return cuda.jit(one_case)


def _register_marked() -> None:
    if is_simulated():
        return
    overload = import_module("numba.cuda.extending").overload
    if not _registered:
        overload(pick, strict=False)(jit.unrolled_pick)
    for marked in jit.MARKED[len(_registered) :]:
        overload(marked.function, strict=False)(jit.body_of(marked))
        _registered.add(marked.function)


def _each(bundle: Any, convert: Callable[[np.ndarray], Any]) -> Any:
    """The bundle with every array in it converted."""
    if hasattr(bundle, "_fields"):
        return type(bundle)(*(_each(part, convert) for part in bundle))
    return convert(bundle) if isinstance(bundle, np.ndarray) else bundle


def _arrays_in(bundle: Any) -> list[Any]:
    if isinstance(bundle, tuple):
        return [array for part in bundle for array in _arrays_in(part)]
    return [bundle]
