"""From the files and options of a command to the frames that an estimator takes."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rareratio.base.checks import check_column, listing
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Mask
from rareratio.cli.cluster import fits_in_memory
from rareratio.cli.options.shared import Columns, Reading
from rareratio.cli.output import Log
from rareratio.files.tables import TableFile, open_table
from rareratio.tables.inference import Clues, agree
from rareratio.tables.schema import Column
from rareratio.terms.formula import is_written_term

_NAMED_AS_ID = re.compile(
    r"(?i:(^|[\W_])(id|udi|uid|index|row_?names?)$|^id[\W_]|^unnamed: 0$)|[a-z](Id|ID)$|番号$"
)
_FEWEST_IDENTIFIERS = 20
_OUTER_COMMA = re.compile(r",(?![^(]*\))")
_NAME_IN_TERM = re.compile(r"(?<![^:*(])[^:*(),]+(?![^:*),])")


def open_tables(
    paths: Sequence[Path], reading: Reading, log: Log, *, every_row: bool = False
) -> list[TableFile]:
    """Open each table, and say what was left out or assumed."""
    if len(reading.sheet) not in (0, 1, len(paths)):
        raise InputError("--sheet takes one name, or one for each table.")
    sheets: Sequence[str | None] = (reading.sheet or (None,)) * len(paths)
    files = []
    for path, sheet in zip(paths, sheets, strict=False):
        clues, fits = Clues(reading.decimal, reading.date_order), partial(fits_in_memory, reading)
        with log.stage(f"Reading {path}"):
            files.append(open_table(path, clues, sheet, reading.encoding, fits, every_row))
        log.note(*files[-1].notes)
    return files


def read_columns(
    file: TableFile, names: Sequence[str], text: Collection[str], log: Log
) -> pl.DataFrame:
    """Typed columns under the given names, however this file spells them."""
    return read_alike([file], names, {name: Column(name, "category") for name in text}, log)[0]


def read_alike(
    files: Sequence[TableFile], names: Sequence[str], known: Mapping[str, Column], log: Log
) -> list[pl.DataFrame]:
    """The same columns of one table or two, by the schema of the first unless it is `known`."""

    def read(name: str) -> list[pl.Series]:
        found = agree([partial(file.column, name) for file in files], known.get(name))
        return [_finite(file, values) for file, (_, values) in zip(files, found, strict=True)]

    columns = files[0].each(read, names)
    log.note(*(note for file in files for note in file.notes))
    return [pl.DataFrame([own[k] for own in columns]) for k in range(len(files))]


def _finite(file: TableFile, column: pl.Series) -> pl.Series:
    if column.dtype.is_float() and (endless := column.is_infinite()).any():
        row = file.layout.rows[endless.arg_true()[0]]
        raise InputError(
            f"In {file.path.name}, the column {column.name!r} holds infinity in row {row:,}. "
            "Correct or empty the cell."
        )
    return column


def read_numbers(file: TableFile, name: str, log: Log, rule: str) -> Array:
    """A column as floats. If it holds anything else, the error states the `rule`."""
    column = read_columns(file, [name], (), log).to_series()
    if not column.dtype.is_numeric():
        raise InputError(f"{rule}.")
    return column.cast(pl.Float64).to_numpy()


def read_weights(file: TableFile, name: str, log: Log, kept: Mask | slice = slice(None)) -> Array:
    """A column that gives each of the `kept` rows a weight of zero or more."""
    weights = read_numbers(file, name, log, f"The weights in {name!r} must be numbers")[kept]
    if not (valid := weights >= 0).all():
        at = int(valid.argmin())
        found = "nothing" if np.isnan(weights[at]) else f"{weights[at]:g}"
        raise InputError(
            f"The weights in {name!r} must be at least 0, but row "
            f"{file.layout.rows.to_numpy()[kept][at]:,} of {file.label} has {found}."
        )
    return weights


def read_predictors(
    files: Sequence[TableFile], chosen: Columns, log: Log, reserved: Collection[str | None] = ()
) -> tuple[list[pl.DataFrame], list[str]]:
    """The same columns from each table, and the categorical ones. The first table names them."""
    names = _choose(files, chosen, reserved, log)
    declared = {files[0].find(name) for name in chosen.categorical}
    categorical = [name for name in names if name in declared]
    known = {name: Column(name, "category") for name in categorical}
    # As categoricals, so that no fold of the rows takes their text for something else.
    frames = [own.cast({pl.String: pl.Categorical}) for own in read_alike(files, names, known, log)]
    numbering = [
        name
        for name in ([] if chosen.columns else names)
        if _numbers_rows([frame.get_column(name) for frame in frames])
    ]
    if numbering:
        log.note(
            f"Left out {listing(numbering)}, which only numbers the rows. --columns can list it."
        )
    if len(numbering) == len(names):
        raise InputError(f"No column of {files[0].path.name} is left for the model to use.")
    return [frame.drop(numbering) for frame in frames], categorical


def _choose(
    files: Sequence[TableFile], chosen: Columns, reserved: Collection[str | None], log: Log
) -> list[str]:
    first, *others = files
    everywhere = [name for file in files for name in file.layout.cells.columns]
    where = " or ".join(dict.fromkeys(file.path.name for file in files))
    for name in chosen.ignore:
        if not any(file.spelling_of(name) for file in files):
            check_column(name, everywhere, where)
    left_out = [*chosen.ignore, *filter(None, reserved)]

    def wanted(file: TableFile, names: Sequence[str]) -> list[str]:
        unwanted = {file.spelling_of(name) for name in left_out}
        return [name for name in dict.fromkeys(names) if name not in unwanted]

    names = wanted(first, [first.find(name) for name in chosen.columns] or first.columns)
    for other in others:
        shared = {other.spelling_of(name): name for name in names}
        if missing := [name for name in names if not other.spelling_of(name)]:
            raise InputError(
                f"{other.path.name} lacks {listing(missing)}, which {first.path.name} has. "
                "Use the same names in both, or leave the column out with --ignore. In compare, "
                "name an outcome with --outcome."
            )
        extra = [name for name in wanted(other, other.columns) if name not in shared]
        if extra and not chosen.columns:
            log.note(f"Left out {listing(extra)}, which only {other.path.name} has.")
    return names


def _numbers_rows(columns: Sequence[pl.Series]) -> bool:
    """Whole numbers that never repeat in a table, and that count the rows of one or name an ID."""
    distinct = (c.dtype.is_integer() and c.drop_nulls().n_unique() == len(c) for c in columns)
    return all(distinct) and any(map(_counts_or_identifies, columns))


def _counts_or_identifies(column: pl.Series) -> bool:
    if len(column) < _FEWEST_IDENTIFIERS:
        return False
    low, high = (int(end) for end in (column.to_numpy().min(), column.to_numpy().max()))
    counts = high - low + 1 == len(column) and (low in (0, 1) or len(column) > 500)
    return bool(counts or _NAMED_AS_ID.search(column.name))


def read_groups(file: TableFile, words: Sequence[str]) -> int | str | dict[str, list[str]]:
    """The value of ``--groups``: a count, ``cluster``, or words like ``heat=temperature,flow``."""
    if len(words) == 1 and (words[0] == "cluster" or words[0].isdecimal()):
        return int(words[0]) if words[0].isdecimal() else "cluster"
    groups: dict[str, list[str]] = {}
    for word in words:
        name, _, members = word.partition("=")
        if not name or not members:
            raise InputError(
                f"--groups takes a number, cluster, or NAME=COLUMN,COLUMN; got {word!r}."
            )
        listed = [members] if file.spelling_of(members) else _OUTER_COMMA.split(members)
        groups.setdefault(name, []).extend(read_term(file, member) for member in listed)
    return groups


def read_term(file: TableFile, word: str) -> str:
    """A column, or a term like ``sex:spline(age)``, in this file's spelling of the names."""
    if file.spelling_of(word) or not is_written_term(word, ()):
        return file.find(word)
    return _NAME_IN_TERM.sub(lambda name: file.spelling_of(name[0]) or name[0], word)


def read_pairs(file: TableFile, words: Sequence[str], form: str) -> dict[Any, str]:
    """Words like ``grade=low``. Either side may itself hold an equals sign."""
    pairs = {}
    for word in words:
        cuts = [at for at, char in enumerate(word) if char == "=" and at]
        if not cuts:
            raise InputError(f"{form}; got {word!r}.")
        at = next((at for at in cuts if file.spelling_of(word[:at])), cuts[0])
        pairs[file.find(word[:at])] = word[at + 1 :]
    return pairs


def with_result(file: TableFile, result: pl.Series, log: Log, *more: pl.Series) -> pl.DataFrame:
    """The file's rows as they were typed, and new columns. One of the same name is renamed."""
    cells = file.layout.cells
    for taken in filter(None, (file.spelling_of(new.name) for new in (result, *more))):
        names = (f"{taken}_input" + (f"_{n}" if n > 1 else "") for n in itertools.count(1))
        free = next(name for name in names if not file.spelling_of(name))
        log.note(f"In the output, the column {taken!r} of {file.path.name} is called {free!r}.")
        cells = cells.rename({taken: free})
    return cells.hstack([result, *more])
