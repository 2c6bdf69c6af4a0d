"""Running the cases of a batch on a CUDA GPU, one to a thread, with the CPU's own kernels.

It needs the `gpu` extra. The arrays that cases work in have the cases on their fastest axis, so
that neighbouring threads read neighbouring memory. Inputs and outcomes are touched only once or
twice, and keep the host's order, which spares transposing them.
"""

import math
import os
import threading
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from gaszoo import jit

# With the `gpu` extra this is another package than the one whose types numba ships.
cuda: Any = import_module("numba.cuda")
pick = jit.pick

# One warp. Even 10,000 cases leave most of a large GPU idle, so they are spread thinly.
_THREADS_PER_BLOCK = 32
_USABLE_MEMORY_SHARE = 0.8

_registered: set[Callable[..., Any]] = set()
_stand_ins: dict[Callable[..., Any], Callable[..., Any]] = {}
# A batch sizes itself by the memory that is free, so two must not run at once.
_running = threading.Lock()


def is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def is_available() -> bool:
    if is_simulated():
        return True
    if find_spec("numba_cuda") is None or not cuda.is_available():
        return False
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0":
        warnings.warn("numba-cuda needs numpy below 2.5, so this solves on the CPU", stacklevel=2)
        return False
    return True


def in_place_of(function: Callable[..., Any]) -> Callable[[jit.Function], jit.Function]:
    """A decorator: on a GPU, kernels call this function where they name that one."""

    def register(stand_in: jit.Function) -> jit.Function:
        _stand_ins[function] = stand_in
        return stand_in

    return register


def run_cases(
    kernel: Callable[..., None], shared: Any, cases: Any, room: Any, outcomes: Any, device: int
) -> None:
    """Call `kernel(shared, case, room, outcome)` for every case, on the GPU of this number.

    Args:
        kernel: One that makes no array.
        shared: Named tuples of what all cases read.
        cases: Named tuples of arrays, with the cases on their first axis.
        room: The arrays that one case works in, as they should start.
        outcomes: Like `cases`, and contiguous. The kernel must write all that is read of them.
        device: The GPU's number.
    """
    count = len(_arrays_in(outcomes)[0])
    one_case = [*_arrays_in(pick(cases, 0)), *_arrays_in(room), *_arrays_in(pick(outcomes, 0))]
    case_bytes = sum(array.nbytes for array in one_case)
    with _running, cuda.gpus[device], warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size .* under-utilization")
        launcher = cuda_kernel(kernel)
        free_bytes = min(cuda.current_context().get_memory_info().free, 2**62)
        launches = math.ceil(count * case_bytes / (_USABLE_MEMORY_SHARE * free_bytes))
        at_once = math.ceil(count / launches)
        on_device = _each(shared, _uploaded)
        for first in range(0, count, at_once):
            chosen = slice(first, first + at_once)
            _launch(launcher, on_device, pick(cases, chosen), room, pick(outcomes, chosen))
            _free_dropped_arrays()


def _launch(launcher: Any, shared: Any, cases: Any, room: Any, outcomes: Any) -> None:
    count = len(_arrays_in(outcomes)[0])
    rooms = _each(room, partial(_repeated, count))
    results = _each(outcomes, lambda array: cuda.device_array(array.shape, array.dtype))
    launcher[_threads_for(count)](count, shared, _each(cases, _uploaded), rooms, results)
    for target, result in zip(_arrays_in(outcomes), _arrays_in(results), strict=True):
        result.copy_to_host(target)


def _free_dropped_arrays() -> None:
    """Numba would keep gigabytes of them, which torch and the next batch could not use."""
    if not is_simulated():
        cuda.current_context().memory_manager.deallocations.clear()


def _threads_for(count: int) -> tuple[int, int]:
    """The blocks, and the threads in each."""
    return math.ceil(count / _THREADS_PER_BLOCK), min(count, _THREADS_PER_BLOCK)


def _uploaded(array: np.ndarray) -> Any:
    return cuda.to_device(np.ascontiguousarray(array))


def _repeated(count: int, array: np.ndarray) -> Any:
    """[count, ...] copies. They are made on the GPU, since they come to many gigabytes."""
    if not array.size:
        return cuda.device_array((count, *array.shape), array.dtype, order="F")
    copies = cuda.device_array((count, array.size), array.dtype, order="F")
    _repeat[_threads_for(count)](_uploaded(array.ravel(order="F")), copies)
    return copies.reshape((count, *array.shape), order="F")


@cuda.jit
def _repeat(values: Any, copies: Any) -> None:
    case = cuda.grid(1)
    if case < len(copies):
        for index in range(len(values)):
            copies[case, index] = values[index]


@cache
def cuda_kernel(kernel: Callable[..., None]) -> Any:
    """What each thread runs: `kernel`, on the case of its own number."""

    _register_marked()

    def one_case(count: int, shared: Any, cases: Any, rooms: Any, outcomes: Any) -> None:
        case = cuda.grid(1)
        if case < count:
            kernel(shared, pick(cases, case), pick(rooms, case), pick(outcomes, case))

    folder = jit.writable_cache(kernel)
    with jit.caching_in(folder):
        return cuda.jit(cache=folder is not None)(one_case)


def _register_marked() -> None:
    if is_simulated():
        return
    overload = import_module("numba.cuda.extending").overload
    if not _registered:
        overload(pick, strict=False)(jit.unrolled_pick)
    for marked in jit.MARKED[len(_registered) :]:
        body = _stand_ins.get(marked.function, marked.function)
        overload(marked.function, strict=False)(jit.body_of(marked._replace(function=body)))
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
