"""The one thread pool. Work is split here, so BLAS stays on one thread underneath."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_local = threading.local()
_first_use = threading.Lock()


@cache
def _cores() -> int:
    return cpu_count()


def thread_count() -> int:
    """The threads to use: all cores, or ``OMP_NUM_THREADS``, which joblib and Dask workers set."""
    if getattr(_local, "serial", False):
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(_cores(), int(limit))) if limit.isdigit() else _cores()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded first)

    return ThreadpoolController().select(user_api="blas")


class _SharedLimit:
    """OpenBLAS has one limit for the whole process, so it holds until its last user leaves.

    threadpoolctl lets only the thread that set a limit lift it, so a thread of its own does both.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()
        self._keeper = ThreadPoolExecutor(1, thread_name_prefix="rareratio-blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._keeper.submit(self._impose).result()
            self._users += 1

    def _impose(self) -> None:
        self._limit.enter_context(_blas().limit(limits=1))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._keeper.submit(self._limit.close).result()


@cache
def _shared_limit(process: int) -> _SharedLimit:
    """One for each process, like the pool."""
    return _SharedLimit()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS on one thread. Uses may nest, and those of different threads may overlap."""
    if getattr(_local, "limited", False):
        yield
        return
    with _first_use:
        shared = _shared_limit(os.getpid())
    with shared, _blas().limit(limits=1):  # other libraries keep a limit for each thread
        _local.limited = True
        try:
            yield
        finally:
            _local.limited = False


@contextmanager
def serial() -> Iterator[None]:
    """Run every `thread_map` of this thread in place, because the cores are already in use."""
    before, _local.serial = getattr(_local, "serial", False), True
    try:
        with single_threaded_blas():
            yield
    finally:
        _local.serial = before


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child inherits a pool, but not its threads."""
    return ThreadPoolExecutor(_cores(), thread_name_prefix="rareratio")


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to the items on all cores, in order. Nested calls run in place."""
    workers = min(thread_count(), len(items))
    if workers <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        with serial():
            try:
                while (position := _pop(waiting)) is not None:
                    results[position] = function(items[position])
            finally:
                waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    with single_threaded_blas():
        others = [_pool(os.getpid()).submit(work) for _ in range(workers - 1)]
        work()
        for other in others:
            if not other.cancel():
                other.result()
    return results


def _pop(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
