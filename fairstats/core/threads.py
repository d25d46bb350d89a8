"""Work on several cores. numpy and pyarrow let go of Python's lock, so threads are enough.

BLAS uses one core for the tall, thin products that a regression needs, and nothing else in numpy uses more.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 8

# BLAS has one limit for the whole process, so only one caller at a time may lower it. Any other works alone.
_busy = threading.Lock()


@cache
def _blas() -> Any:
    """The controller of the BLAS libraries that are loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many as BLAS may use, so that OMP_NUM_THREADS, threadpoolctl, joblib and Dask limit both alike."""
    allowed = [library.num_threads for library in _blas().lib_controllers]
    if not allowed:
        allowed = [os.cpu_count() or 1]
    return min(MOST_THREADS, *allowed)


@contextmanager
def one_blas_thread() -> Iterator[bool]:
    """Limit BLAS to one thread. It yields False, and does nothing, if another caller has done so already."""
    if not _busy.acquire(blocking=False):
        yield False
        return
    try:
        with _blas().limit(limits=1):
            yield True
    finally:
        _busy.release()


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply the function to each item. It gives the results in order, or the error of the first item that has one."""
    count = thread_count() if len(items) > 1 else 1
    if count < 2:
        return list(map(function, items))
    with one_blas_thread() as has_the_cores:
        if not has_the_cores:
            return list(map(function, items))
        context = copy_context()  # it holds numpy's errstate
        with ThreadPoolExecutor(count) as pool:
            try:
                results = pool.map(lambda item: context.copy().run(function, item), items)
            except RuntimeError:  # a pool takes no work once the program's main thread has ended
                results = map(function, items)
            return list(results)
