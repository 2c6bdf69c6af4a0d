"""Running the cases of a batch on every core. The kernels release the GIL."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import joblib

Job = TypeVar("Job")
Result = TypeVar("Result")

_THREAD_NAME = "gaszoo-core"
# Cells times steps. Less than this is done before a thread could start.
_WORTH_A_THREAD = 10_000


def share_out(cases: int, cell_steps_each: int, work: Callable[[range], None]) -> None:
    """Call `work` on shares of the cases' numbers, at most one share to a core."""
    threads = min(cores(), cases, cases * cell_steps_each // _WORTH_A_THREAD)
    if threads <= 1:
        work(range(cases))
        return
    on_cores(work, [range(first, cases, threads) for first in range(threads)])


def on_cores(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """The result of each job, in order. Each core takes one at a time."""
    is_on_a_core = threading.current_thread().name.startswith(_THREAD_NAME)
    if len(jobs) <= 1 or cores() == 1 or is_on_a_core:
        return [work(job) for job in jobs]
    with ThreadPoolExecutor(cores(), _THREAD_NAME) as pool:
        return list(pool.map(work, jobs))


@cache
def cores() -> int:
    """Those that this process may use."""
    return joblib.cpu_count()
