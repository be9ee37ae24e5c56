"""Tables that are too large for memory, and the Dask cluster that works through them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl
import psutil

from rareratio.base.errors import InputError
from rareratio.base.threads import thread_count
from rareratio.cli.options.shared import Reading
from rareratio.cli.output import Log
from rareratio.files.tables import TableFile
from rareratio.numerics.partitions import require_dask
from rareratio.tables.partitions import open_parquet

#: A fit holds the table, its encoded copy and a fold of each.
_BYTES_PER_CELL = 48
_LEAST_WORKER_BYTES = 2e9
_CONNECT_SECONDS = 10


def memory_bytes(reading: Reading) -> float:
    """The memory that a command may use."""
    if reading.memory is not None:
        return reading.memory * 1e9
    available = float(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # a container's limit, if there is one
        return min(available, float(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available


def most_cells(reading: Reading) -> float:
    """The size of the largest Parquet table that is read whole."""
    return 0 if reading.scheduler else memory_bytes(reading) / _BYTES_PER_CELL


@contextmanager
def cluster_for(files: Sequence[TableFile], reading: Reading, log: Log) -> Iterator[None]:
    """Connect to a cluster, or start one, if any of the tables stays on disk."""
    if not any(file.on_disk for file in files):
        if reading.scheduler:
            raise InputError("--scheduler needs a table in Parquet files, which workers can read.")
        yield
        return
    require_dask()
    from distributed import KilledWorker

    for file in files:
        if (size := file.layout.cells.height) < file.n_rows:
            log.note(
                f"The model is fitted to all {file.n_rows:,} rows of {file.label}. Plots, checks "
                f"and any refits for held-out figures use a random {size:,} of them."
            )
    with _client(reading, log):
        try:
            yield
        except KilledWorker:
            raise InputError(
                "Workers keep dying, probably for lack of memory. Split the table into smaller "
                "Parquet files, or use a larger cluster."
            ) from None


def _client(reading: Reading, log: Log) -> Any:
    from distributed import Client

    if reading.scheduler:
        try:
            return Client(reading.scheduler, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {reading.scheduler}: {error}") from None
    memory = max(memory_bytes(reading), _LEAST_WORKER_BYTES)
    workers = int(min(thread_count(), memory // _LEAST_WORKER_BYTES))
    log.note("The data is too large for memory, so a Dask cluster is started on this machine.")
    return Client(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=int(memory / workers),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


def lazy_rows(file: TableFile, names: Iterable[str]) -> Any:
    """Columns of a table that stays on disk, as a Dask frame under the given names."""
    frame = open_parquet(file.path)
    if len(frame) != file.n_rows:
        raise InputError(f"{file.path} holds stray Parquet files. Keep only the table's own there.")
    own = {file.find(name): name for name in names}
    if own.keys() - set(frame.columns):  # pandas takes some columns for the index
        frame = frame.reset_index()
    # Dask takes a folder like year=2024 for a category, where polars sees a number.
    numbers = {
        name: float
        for name, dtype in frame.dtypes.items()
        if name in own and dtype == "category" and file.layout.cells.schema[name].is_numeric()
    }
    return frame[list(own)].astype(numbers).rename(columns=own)


def all_rows(file: TableFile, read: pl.DataFrame) -> Any:
    """What to fit to: the columns that were `read`, unless those are only a sample."""
    return read if file.on_disk is None else lazy_rows(file, read.columns)
