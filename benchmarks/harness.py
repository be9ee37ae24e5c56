"""What the benchmarks share: timing side by side, peak memory, public data and printing."""

import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
from threadpoolctl import ThreadpoolController

from rareratio.base.display import Table

DATA = Path(__file__).parents[2] / "shared" / "data"
_POOLS = cache(ThreadpoolController)


def table(name: str) -> pl.DataFrame:
    """A public data set from the folder beside the repository."""
    return pl.read_csv(DATA / f"{name}.csv.gz", infer_schema_length=None, null_values="NA")


def race(
    runners: Mapping[str, Callable[[], Any]], repeats: int = 3, pause: float = 0.2
) -> tuple[dict[str, float], dict[str, Any]]:
    """The best wall time and the last result of each runner. They take turns, to share noise.

    The `pause` lets the BLAS threads that the last runner left spinning go idle.
    """
    seconds = dict.fromkeys(runners, float("inf"))
    results = {}
    for _ in range(repeats):
        for name, runner in runners.items():
            time.sleep(pause)
            start = time.perf_counter()
            results[name] = runner()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    return seconds, results


def either_way(name: str, runner: Callable[[], Any]) -> dict[str, Callable[[], Any]]:
    """A peer with BLAS on all cores and on one, which on few cores is often quicker."""

    def on_one() -> Any:
        with _POOLS().limit(limits=1, user_api="blas"):
            return runner()

    return {name: runner, f"{name}, one BLAS thread": on_one}


def peak_bytes(runner: Callable[[], Any]) -> int:
    """The most memory that Python and NumPy held during a call, beyond what they held before."""
    tracemalloc.start()
    try:
        runner()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def show(title: str, records: Sequence[Mapping[str, Any]]) -> None:
    """Print records as a table."""
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [record.get(name) for record in records] for name in names}
    print(Table(title, columns), end="\n\n", flush=True)
