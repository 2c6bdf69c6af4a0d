"""Keeping small work on one thread.

Numpy and torch each have a pool of threads that spin while they wait. Work that goes back and
forth between the two in small pieces gains nothing from them, and on a busy machine it takes
up to twenty times as long.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController


class _Limit:
    """The pools belong to the process, so the last thread to leave puts them back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._their_torch_threads = 1
        self._their_blas: Any = None

    def hold(self) -> None:
        with self._lock:
            if not self._holders:
                self._their_torch_threads = torch.get_num_threads()
                self._their_blas = _pools().limit(limits=1, user_api="blas")
            self._holders += 1
            torch.set_num_threads(1)

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            # Each thread has its own number of torch threads.
            torch.set_num_threads(self._their_torch_threads)
            if not self._holders:
                self._their_blas.restore_original_limits()


_LIMIT = _Limit()


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def on_one_thread(is_small: bool = True) -> Iterator[None]:
    """Run the block without numpy's and torch's own threads, if its work `is_small`."""
    if not is_small:
        yield
        return
    _LIMIT.hold()
    try:
        yield
    finally:
        _LIMIT.release()
