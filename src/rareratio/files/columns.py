"""A file's columns as typed series. polars converts what is plain, and the inference all else."""

import re

import polars as pl

from rareratio.tables.columns import Source
from rareratio.tables.dates import as_moments
from rareratio.tables.inference import WHOLE, Clues
from rareratio.tables.notation import GAPS, has_no_value, is_gap, shown_marks, tidy
from rareratio.tables.schema import MOST_LEVELS, Column

_SAMPLED_CELLS, _PARSED_CELLS = 20_000, 300
_EXACT_INTEGERS = 2**53
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])[\d:.]{8,})?")


def marks_of(cells: pl.DataFrame) -> str:
    """The decimal marks that the first rows of a table of text show, in columns without words."""
    head = pl.concat(cells.head(max(2, _SAMPLED_CELLS // cells.width)).get_columns())
    is_word = head.str.contains(r"^\p{L}") & ~head.str.to_lowercase().is_in([*GAPS, "none"])
    either = head.str.contains(r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$")
    shows, words = (
        mask.fill_null(False).to_numpy().reshape(cells.width, -1)
        for mask in (head.str.contains(r"\d[.,]\d") & ~either, is_word)
    )
    telling = head.filter((shows & ~words.any(axis=1, keepdims=True)).ravel())
    return shown_marks(telling.gather_every(1 + len(telling) // _PARSED_CELLS))


def read_column(cells: pl.Series, known: Column | None, clues: Clues) -> tuple[Column, pl.Series]:
    """A column's schema, inferred unless it is `known`, and its values."""
    is_raw = cells.dtype == pl.String and not clues.has_types
    if is_raw and (plain := _plain_dates(cells, known) or _plain_numbers(cells, known, clues)):
        return plain
    source = Source.of(cells.to_frame())
    if is_raw and (known.type if known else source.plain_type(0)) == "category":
        return _category(cells, known)
    column, values = source.column(0, known, clues)
    if column.type == "category":
        return _category(cells, known) if is_raw else (column, cells)
    if source.declared[0] not in ("text", "category"):
        return column, cells.cast(pl.Float64) if cells.dtype.is_decimal() else cells
    if column.type == "date":
        return column, _whole_days(pl.Series(cells.name, as_moments(values)))
    numbers = _narrowest(pl.Series(cells.name, values), cells)
    return column, numbers.cast(bool) if column.type == "boolean" and not known else numbers


def _plain_dates(cells: pl.Series, known: Column | None) -> tuple[Column, pl.Series] | None:
    """Dates as programs write them, which leave nothing to infer."""
    found = _ISO_DATE.fullmatch(str(cells.first(ignore_nulls=True)))
    if not found or (known and known.type != "date"):
        return None
    form = f"%F{found[1]}%T%.f" if found[1] else "%F"
    moments = cells.str.to_datetime(form, time_unit="us", strict=False)
    if moments.count() < cells.count() or not cells.str.contains(r"^\d{4}-").all():
        return None
    days = moments.dt.epoch("d").drop_nulls().to_numpy()
    return known or Column(cells.name, "date", range=(days.min(), days.max())), _whole_days(moments)


def _plain_numbers(
    cells: pl.Series, known: Column | None, clues: Clues
) -> tuple[Column, pl.Series] | None:
    """Likewise numbers, if their decimal mark is sure or they have none."""
    mark = clues.mark or ("." if clues.separator == "," and not clues.marks else None)
    first = str(cells.first(ignore_nulls=True))
    if known and (known.type != "number" or known.unit == "%"):
        return None
    text = cells.str.strip_chars() if first != first.strip() else cells
    if mark is None or (known and known.decimal not in (None, mark)):
        text = text.str.replace(".", "?", literal=True)
    elif mark == ",":
        text = text.str.replace_many([",", "."], [".", "?"])
    numbers = text.cast(pl.Float64, strict=False)
    if not numbers.count():
        return None
    failed = cells.filter(numbers.is_null()).unique() if numbers.count() < cells.count() else ()
    if not all(has_no_value(tidy(cell or "")) for cell in failed):
        return None
    numbers = _narrowest(numbers, cells)
    if not _is_whole(numbers):
        if _may_be_thousands(cells):
            return None
    elif not known and cells.str.contains(r"^\s*(0\d|\d{19})").any():
        return None
    return known or Column(cells.name, "number", unit="", decimal=mark), numbers


def _may_be_thousands(cells: pl.Series) -> bool:
    """Whether the first cells leave the mark open, and are few or have whole numbers among them."""
    head = list(filter(None, cells.head(_PARSED_CELLS).to_list()))
    if any(shown_marks([cell]) for cell in head):
        return False
    return len(cells) <= _PARSED_CELLS or any(map(WHOLE.fullmatch, head))


def _category(cells: pl.Series, known: Column | None) -> tuple[Column, pl.Series]:
    """Tidy text. NA is a gap, unless it is a known level or stands beside empty cells."""
    distinct = cells.unique().drop_nulls()
    doubtful = distinct.filter(distinct.str.contains(r"^\s|\s$|[^ -~]|^.{0,4}$"))
    tidied = {cell: tidy(cell) for cell in doubtful}
    words = {cell for cell in tidied.values() if is_gap(cell)}
    if known and known.levels:
        gaps = words - known.listed
    else:
        gaps = {w for w in words if not (w.isalpha() and (cells.has_nulls() or "" in words))}
    changes = {
        old: None if new in gaps else new
        for old, new in tidied.items()
        if new in gaps or new != old
    }
    if changes:
        cells, distinct = cells.replace(changes), distinct.replace(changes)
    levels = (None, *distinct) if len(distinct) <= MOST_LEVELS else ()
    return Column(cells.name, "category", levels=levels), cells


def _whole_days(moments: pl.Series) -> pl.Series:
    return moments.dt.date() if (moments == moments.dt.truncate("1d")).all() else moments


def _is_whole(numbers: pl.Series) -> bool:
    if not numbers.dtype.is_float():
        return True
    return not (numbers[0] or 0) % 1 > 0 and (numbers == numbers.floor()).all()


def _narrowest(numbers: pl.Series, cells: pl.Series) -> pl.Series:
    """Whole numbers become integers, with all their digits."""
    numbers = numbers.fill_nan(None) if numbers.is_nan().any() else numbers
    if not (numbers.count() and _is_whole(numbers)):
        return numbers
    if (numbers.abs() < _EXACT_INTEGERS).all():
        return numbers.cast(pl.Int64)
    exact = cells.cast(str).str.strip_chars().cast(pl.Int64, strict=False)
    return exact if exact.count() == numbers.count() else numbers
