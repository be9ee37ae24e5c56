"""Write files so that nothing is lost, and so that users' text stays text."""

import gzip
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, cast

import polars as pl

from rareratio.base.errors import InputError

_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_HARMLESS = r"^\s*[-+]+\s*$|^\s*[-+][$€£¥]?[\d.,\s']+([eE][-+]?\d+)?%?\s*$|^-(?i:inf)$"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[Path]:
    try:
        final = Path(path).expanduser().resolve()
        if final.exists() and not final.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
        yield final
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a temporary file that takes the place of `path` once it is complete."""
    with _writing(path) as final:
        final.parent.mkdir(parents=True, exist_ok=True)
        temporary = final.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with temporary.open("xb") as file:
                if final.exists():
                    temporary.chmod(final.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(final)
        finally:
            temporary.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse what cannot be written, an input under any of its names, or a folder that is one."""
    existing = [path for path in inputs if os.path.exists(path)]
    for output in outputs:
        with _writing(output) as final:
            if not (folder := next(filter(Path.exists, final.parents))).is_dir():
                raise InputError(f"Cannot write {output}: a file is in the way of its folder.")
            tempfile.TemporaryFile(dir=folder).close()
        for path in existing:
            if output.exists() and output.samefile(path):
                raise InputError(
                    f"Writing {output} would overwrite an input. Choose another --out."
                )
            if output.suffix == ".parquet" and output.resolve().is_relative_to(path.resolve()):
                raise InputError(
                    f"{output} would become part of the input {path}. Choose another --out."
                )


def check_table_name(path: Path) -> None:
    """Refuse the name of a kind of file that `write_table` cannot write."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".html"):
        raise InputError(f"Cannot write {path}. Name a .csv, .tsv, .csv.gz or .parquet file.")


def write_table(path: Path, blocks: Iterable[pl.DataFrame]) -> None:
    """Write blocks of rows, one after the other, as the kind of file that the name says."""
    name = path.name.lower()
    with replacing(path) as file:
        if name.endswith(".parquet"):
            _write_parquet(file, blocks)
            return
        with gzip.open(file, "wb", 4) if name.endswith(".gz") else nullcontext(file) as stream:
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            _write_text(cast(IO[bytes], stream), blocks, separator)


def _write_parquet(file: IO[bytes], blocks: Iterable[pl.DataFrame]) -> None:
    with tempfile.TemporaryDirectory(dir=Path(file.name).parent, prefix=".") as folder:
        parts: list[Path] = []
        for block in blocks:  # one at a time, since together they may not fit in memory
            parts.append(Path(folder) / f"{len(parts)}.parquet")
            block.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False).sink_parquet(file)


def _write_text(file: IO[bytes], blocks: Iterable[pl.DataFrame], separator: str) -> None:
    for position, block in enumerate(blocks):
        rows = pl.DataFrame([_as_cells(column) for column in block])
        text = rows.write_csv(separator=separator, include_header=False)
        if position == 0:
            names = _as_cells(pl.Series(block.columns)).to_frame().transpose()
            text = names.write_csv(separator=separator, include_header=False) + text
            file.write(b"" if text.isascii() else _BYTE_ORDER_MARK)  # or Excel garbles accents
        file.write(text.encode())


def _as_cells(column: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        column = pl.Series(column.name, cells, dtype=pl.String)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    formula = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return ("'" + text).zip_with(formula.fill_null(False), text).alias(column.name)
