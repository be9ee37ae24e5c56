"""Tables that are too large for memory, and the Dask cluster that works through them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import polars as pl
import psutil

from rareratio.base.errors import InputError
from rareratio.base.threads import thread_count
from rareratio.cli.options.shared import Reading
from rareratio.cli.output import Log
from rareratio.files.parquet import Piece
from rareratio.files.tables import TableFile
from rareratio.numerics.partitions import require_dask
from rareratio.tables.schema import Column

#: A fit holds the table, its encoded copy and a fold of each.
_BYTES_PER_CELL = 48
_LEAST_WORKER_BYTES = 2e9
_CONNECT_SECONDS = 10
#: A table that needs less than this fits anywhere, so Dask is not imported to ask.
_SMALL_BYTES = 1e8


def memory_bytes(reading: Reading) -> float:
    """The memory that a command may use."""
    if reading.memory is not None:
        return reading.memory * 1e9
    available = float(psutil.virtual_memory().available)
    if not find_spec("distributed"):
        return available
    from distributed.system import memory_limit  # it knows a container's limit

    return min(available, memory_limit())


def fits_in_memory(reading: Reading, n_cells: int) -> bool:
    """Whether a Parquet table is read whole."""
    needed = n_cells * _BYTES_PER_CELL
    is_small = reading.memory is None and needed < _SMALL_BYTES
    return not reading.scheduler and (is_small or needed <= memory_bytes(reading))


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
    import dask.dataframe as dd

    pieces, own = file.on_disk or (), {name: file.find(name) for name in names}
    first = replace(pieces[0], n_rows=1)
    read = partial(_read_piece, file.part([first]), dict(file.schema), own)
    return dd.from_map(read, pieces, meta=read(first)[:0], enforce_metadata=False)


def _read_piece(
    file: TableFile, schema: dict[str, Column], names: dict[str, str], piece: Piece
) -> Any:
    """A worker reads its rows as the client has read the sample, by the same schema."""
    stored = set(names.values())  # unless they were spread from lists
    part = file.part([piece], list(stored) if stored <= set(piece.schema) else None)
    rows = pl.DataFrame([part.column(name, schema.get(own))[1] for name, own in names.items()])
    truths = {name: "boolean" for name, dtype in rows.schema.items() if dtype == pl.Boolean}
    return rows.cast({pl.String: pl.Categorical, pl.Time: pl.Duration}).to_pandas().astype(truths)


def all_rows(file: TableFile, read: pl.DataFrame) -> Any:
    """What to fit to: the columns that were `read`, unless those are only a sample."""
    return read if file.on_disk is None else lazy_rows(file, read.columns)
