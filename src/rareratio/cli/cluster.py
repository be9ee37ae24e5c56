"""Tables that are too large for memory, and the Dask cluster that works through them."""

from contextlib import suppress
from pathlib import Path

import psutil

from rareratio.cli.options import Reading

#: A fit holds the table, its encoded copy and a fold of each.
_BYTES_PER_CELL = 48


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
