"""Parquet files and folders of them. Memory and Dask's workers read the same pieces, in order."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.files.columns import read_column
from rareratio.files.grid import check_width
from rareratio.files.layout import check_names
from rareratio.tables.inference import Clues

_MAGIC = b"PAR1"
_PIECE_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class Piece:
    """A run of a file's rows that fits in memory. `start` is its position in the whole table."""

    file: Path
    offset: int
    n_rows: int
    start: int
    #: The whole table's types, and what the file's folders say of all its rows.
    schema: pl.Schema
    keys: dict[str, object]

    def read(self, names: list[str] | None = None) -> pl.DataFrame:
        """These columns, or all."""
        rows = pl.scan_parquet(self.file, glob=False, hive_partitioning=False)
        keys = (pl.lit(value, self.schema[name]).alias(name) for name, value in self.keys.items())
        columns = (pl.col(name).cast(self.schema[name]) for name in names or self.schema)
        return rows.slice(self.offset, self.n_rows).with_columns(keys).select(columns).collect()


def find_parquet(path: Path) -> list[Piece] | None:
    """The pieces of the Parquet data that a path stands for; None for another kind of file."""
    if not path.is_dir():
        with path.open("rb") as file:
            return _pieces([path.resolve()], [{}]) if file.read(len(_MAGIC)) == _MAGIC else None
    files = [
        file.relative_to(path)
        for file in path.rglob("*")
        if file.suffix.lower() in (".parquet", ".parq", ".pq") and file.is_file()
    ]
    files = [file for file in files if not any(part.startswith((".", "_")) for part in file.parts)]
    if not files:
        raise InputError("It is a folder, and holds no Parquet files.")
    # So that part.2 comes before part.10.
    files.sort(key=lambda file: (re.sub(r"\d+", lambda n: n[0].zfill(20), file.as_posix()), file))
    keys = [dict(part.split("=", 1) for part in file.parts[:-1] if "=" in part) for file in files]
    return _pieces([path.resolve() / file for file in files], keys)


def _pieces(files: list[Path], keys: list[dict[str, str]]) -> list[Piece]:
    scans = [pl.scan_parquet(file, glob=False, hive_partitioning=False) for file in files]
    sizes = [size.item() for size in pl.collect_all(scan.select(pl.len()) for scan in scans)]
    if not (filled := [at for at, size in enumerate(sizes) if size]):
        raise InputError("It has no rows of data.")
    empties = {at: pl.DataFrame(schema=scans[at].collect_schema()) for at in filled}
    for at, empty in empties.items():
        if unlike := set(empty.columns) ^ set(empties[filled[0]].columns):
            names = f"{files[at].name} and {files[filled[0]].name}"
            raise InputError(
                f"Only one of {names} has {listing(sorted(unlike))}. Keep one table there."
            )
    schema = pl.concat(empties.values(), how="diagonal_relaxed").schema
    values = {
        unquote(k): _key_values(k, keys) for k in dict.fromkeys(k for own in keys for k in own)
    }
    values = {name: column for name, column in values.items() if name not in schema}
    schema.update({name: column.dtype for name, column in values.items()})
    check_width(len(schema))
    check_names(schema.names())
    pieces, most, start = [], max(1, _PIECE_CELLS // len(schema)), 0
    for at in filled:
        own = {name: column[at] for name, column in values.items()}
        for offset in range(0, sizes[at], most):
            pieces.append(
                Piece(files[at], offset, min(most, sizes[at] - offset), start, schema, own)
            )
            start += pieces[-1].n_rows
    return pieces


def _key_values(key: str, keys: list[dict[str, str]]) -> pl.Series:
    """What each file's folder, like ``month=01``, says. Months are padded only to sort well."""
    text = pl.Series(key, [unquote(own.get(key, "")) for own in keys]).str.replace(r"^0(\d)$", "$1")
    cells = text.replace(["", "__HIVE_DEFAULT_PARTITION__"], None)
    try:
        column, values = read_column(cells, None, Clues())
    except InputError:
        return cells
    return cells if column.type == "category" or column.unit else values
