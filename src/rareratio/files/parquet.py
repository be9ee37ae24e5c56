"""Parquet files and folders of them, which may be larger than memory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from rareratio.base.errors import InputError
from rareratio.files.grid import check_width
from rareratio.files.layout import check_names

_MAGIC = b"PAR1"
_BLOCK_CELLS = 10_000_000


@dataclass(frozen=True)
class Parquet:
    """The files of one table, in order. In a folder, a subfolder like ``year=2024`` is a column."""

    path: Path
    files: list[Path]

    @cached_property
    def rows(self) -> pl.LazyFrame:
        """All the rows, not yet read."""
        rows = pl.scan_parquet(self.files, glob=False, hive_partitioning=self.path.is_dir())
        check_width(rows.collect_schema().len())
        check_names(rows.collect_schema().names())
        return rows

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns, from the files' footers."""
        return self.rows.select(pl.len()).collect().item(), self.rows.collect_schema().len()

    def blocks(self) -> Iterator[tuple[int, pl.DataFrame]]:
        """The rows in order, a bounded block at a time, each with the position of its first."""
        size = max(1, _BLOCK_CELLS // self.shape[1])
        for start in range(0, self.shape[0], size):
            yield start, self.rows.slice(start, size).collect()


def find_parquet(path: Path) -> Parquet | None:
    """The Parquet data that a path stands for; None if it is another kind of file."""
    if path.is_file():
        with path.open("rb") as file:
            return Parquet(path, [path]) if file.read(len(_MAGIC)) == _MAGIC else None
    if not path.is_dir():
        return None
    files = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in (".parquet", ".parq", ".pq")
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError("It is a folder, and holds no Parquet files.")
    return Parquet(path, sorted(files, key=_natural_order))


def _natural_order(path: Path) -> str:
    """So that part.2 comes before part.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
