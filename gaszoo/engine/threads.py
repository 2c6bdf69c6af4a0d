"""Running the cases of a batch on every core. The kernels release the GIL."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib

# Cells times steps. Less than this is done before a thread could start.
_WORTH_A_THREAD = 10_000


def share_out(cases: int, cell_steps_each: int, work: Callable[[range], None]) -> None:
    """Call `work` on shares of the cases' numbers, at most one share to a core."""
    threads = min(cores(), cases, cases * cell_steps_each // _WORTH_A_THREAD)
    if threads <= 1:
        work(range(cases))
        return
    shares = [range(first, cases, threads) for first in range(threads)]
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(work, share) for share in shares[1:]]
        work(shares[0])
        for other in others:
            other.result()


@cache
def cores() -> int:
    """Those that this process may use."""
    return joblib.cpu_count()
