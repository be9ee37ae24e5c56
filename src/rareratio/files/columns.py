"""Give each column of text its type. What could be read in two ways is an error."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from rareratio.base.errors import InputError
from rareratio.base.findings import Text, option
from rareratio.base.threads import thread_map
from rareratio.files.dates import ORDERS, read_dates, read_iso_dates
from rareratio.files.layout import Layout
from rareratio.files.numbers import decimal_marks, read_numbers, split_units

_MISSING = ["", "na", "n/a", "null", "nan", "#n/a", "<na>", "nat"]
# These stand for a missing number or date, but among text they are values like any other.
_NO_VALUE = r"(?i)^([-.?\u2013\u2014]+|none|n\.a\.|\\n|#(div/0!|value!|num!|ref!|name\?|null!))$"
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_MOST_CODES = 20  # distinct values; a column with more is not a set of codes like 1, 2, 3+
_SAMPLED_CELLS = 20_000
_THREADED_ROWS = 100_000
_TRIED_VALUES = 200  # if none of these is a number or a date, the column is text
_EXACT_INTEGERS = 2**53


def tidy_text(cells: pl.Series) -> pl.Series:
    """Text without outer spaces, in one Unicode form, with null for what marks a missing value."""
    text = (
        cells.str.normalize("NFC")
        .str.replace_all("[\u00a0\u202f]", " ")
        .str.strip_chars(" \t\r\n\0\u3000")
    )
    return text.set(text.str.to_lowercase().is_in(_MISSING).fill_null(False), None)


@dataclass
class ColumnReader:
    """Types the columns of one table, and collects notes on what it assumed."""

    layout: Layout
    separator: str | None
    decimal: str | None
    date_order: str | None
    notes: list[str] = field(default_factory=list)

    def read(self, names: list[str], text: Collection[str]) -> pl.DataFrame:
        """The named columns. Those in `text` stay text."""
        if not names:
            return pl.DataFrame()
        chosen = pl.DataFrame([self.layout.cells.get_column(name) for name in names])
        commas, plain = self._marks == {","}, chosen
        if any(cell and cell != cell.strip() for cell in chosen.row(-1)):
            plain = plain.select(pl.all().str.strip_chars())
        if commas:
            plain = plain.select(pl.all().str.replace_many([",", "."], [".", "?"]))
        pairs = list(zip(chosen, plain.cast(pl.Float64, strict=False), strict=True))

        def read_column(pair: tuple[pl.Series, pl.Series]) -> pl.Series:
            cells, numbers = pair
            if cells.name in text:
                return tidy_text(cells)
            is_plain = commas or self._plain_points(cells.name)
            if is_plain and _only_gaps_failed(cells, numbers):
                return _narrowest(numbers, cells)
            return self._read_messy(cells)

        long = chosen.height > _THREADED_ROWS
        return pl.DataFrame(thread_map(read_column, pairs) if long else [*map(read_column, pairs)])

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the table as a whole shows."""
        if self.decimal:
            return {self.decimal}
        head = self.layout.cells.head(max(2, _SAMPLED_CELLS // self.layout.cells.width))
        sample = pl.concat(head.get_columns()).drop_nulls().str.strip_chars()
        if self.separator != ";" and not sample.str.contains(r"\d,\d").any():
            return {"."} if sample.str.contains(r"\.(\d\d?|\d{4,})$").any() else set()
        return decimal_marks(split_units(sample)[0])

    def _plain_points(self, name: str) -> bool:
        """Whether 1.234 in this column is surely below two."""
        if name in self.layout.stored_numbers:
            return True
        return self._marks == {"."} or (not self._marks and self.separator != ";")

    def _read_messy(self, cells: pl.Series) -> pl.Series:
        """Work on the distinct cells, which are often few."""
        distinct = cells.drop_nulls().unique(maintain_order=True)
        text = tidy_text(distinct)
        values = text.drop_nulls().unique(maintain_order=True)
        values = values.filter(~values.str.contains(_NO_VALUE))
        if not text.count():
            return cells.cast(pl.Float64, strict=False).fill_nan(None)
        if (meant := self._meaning(cells, values)) is not None:
            text = text.replace_strict(values, meant, default=None)
        return (
            cells
            if text.equals(distinct, check_dtypes=True)
            else cells.replace_strict(distinct, text)
        )

    def _meaning(self, cells: pl.Series, values: pl.Series) -> pl.Series | None:
        """What the values stand for, or None if they are just text."""
        if values.is_empty():
            return None
        if values.str.to_lowercase().is_in(list(_TRUTH)).all():
            return values.str.to_lowercase().replace_strict(_TRUTH)
        if 2 * values.str.contains(r"\d").sum() < len(values):
            return None
        if (numbers := self._numbers(cells, values)) is not None:
            return _narrowest(numbers, values)
        dates = self._dates(cells, values)
        whole_days = dates is not None and (dates == dates.dt.truncate("1d")).all()
        return dates.dt.date() if dates is not None and whole_days else dates

    def _numbers(self, cells: pl.Series, values: pl.Series) -> pl.Series | None:
        first = split_units(values.head(_TRIED_VALUES))[0]
        if not any(read_numbers(first, mark).count() for mark in ".,"):
            return None
        bare, units = split_units(values)
        unit = units.drop_nulls().mode().sort().first()
        if unit and 2 * (units == unit).sum() > len(values):
            spelt = bare.set(units.ne_missing(unit), "?")
        else:
            spelt, unit = values, None
        readings = {mark: read_numbers(spelt, mark) for mark in ".,"}
        if not self._fits(cells, values, readings, "numbers"):
            return None
        points = self._plain_points(cells.name) and not spelt.str.contains(",").any()
        likely = "." if points else next(iter(self._marks)) if len(self._marks) == 1 else None
        remedy = Text('decimal="." or decimal=","', "--decimal . or --decimal ,")
        numbers = self._settle(cells, values, readings, likely, remedy)
        if unit:
            how = "as fractions: 5% is 0.05" if unit == "%" else f"as numbers, without {unit!r}"
            self.notes.append(f"The cells of {cells.name!r} were read {how}.")
        return numbers / 100 if unit == "%" else numbers

    def _dates(self, cells: pl.Series, values: pl.Series) -> pl.Series | None:
        if (standard := read_iso_dates(values)) is not None:
            return standard
        if not any(read_dates(values.head(_TRIED_VALUES), order).count() for order in ORDERS):
            return None
        readings = {order: read_dates(values, order) for order in ORDERS}
        if not self._fits(cells, values, readings, "dates"):
            return None
        remedy = Text('date_order="dmy" or "mdy"', "--date-order dmy or --date-order mdy")
        return self._settle(cells, values, readings, self.date_order, remedy)

    def _fits(
        self, cells: pl.Series, values: pl.Series, readings: dict[str, pl.Series], kind: str
    ) -> bool:
        """Whether one reading takes every value. One that takes nearly all names the odd cell."""
        best = min(readings.values(), key=pl.Series.null_count)
        odd, n_read = values.filter(best.is_null()), best.count()
        if odd.is_empty() or not n_read:
            return odd.is_empty()
        text = tidy_text(cells)
        is_odd = text.is_in(odd.implode()).fill_null(False)
        n_odd, n_cells = int(is_odd.sum()), text.count()
        if len(odd) > _MOST_CODES and odd.str.contains(r"^\p{L}").sum() * 2 > len(odd):
            return False  # identifiers, some of which happen to have no letters
        if n_read <= _MOST_CODES and (2 * n_odd > n_cells or n_odd > max(1, n_cells // 50)):
            return False
        at = is_odd.arg_true()[0]
        others = f" (and {n_odd - 1:,} more such cells)" if n_odd > 1 else ""
        hint = "If that row holds units or a second header, remove it. " if at == 0 else ""
        raise InputError(
            f"The column {cells.name!r} holds {kind}, but row {self.layout.rows[at]:,} has "
            f"{text[at]!r}{others}. {hint}Correct or empty the cell, or keep the column as text "
            "with " + option("text", "categorical") + "."
        )

    def _settle(
        self,
        cells: pl.Series,
        values: pl.Series,
        readings: dict[str, pl.Series],
        likely: str | None,
        remedy: str,
    ) -> pl.Series:
        """The one complete reading, or the likely one of two that differ."""
        complete = {key: read for key, read in readings.items() if not read.has_nulls()}
        first, *others = complete.values()
        if not others or first.equals(others[0]):
            return first
        if likely:
            return complete[likely]
        at = (first != others[0]).arg_true()[0]
        row = self.layout.rows[(tidy_text(cells) == values[at]).arg_true()[0]]
        one, other = (
            str(read[at]).removesuffix(" 00:00:00").removesuffix(".0")
            for read in (first, others[0])
        )
        raise InputError(
            f"In the column {cells.name!r}, {values[at]!r} (row {row:,}) could mean {one} or "
            f"{other}. Say which with " + remedy + "."
        )


def _only_gaps_failed(cells: pl.Series, numbers: pl.Series) -> bool:
    """Whether every cell that did not convert to a number marks a missing one."""
    if numbers.null_count() == cells.null_count():
        return True
    if not numbers.count():
        return False
    failed = tidy_text(cells.filter(numbers.is_null()).unique())
    return bool(failed.str.contains(_NO_VALUE).all())


def _narrowest(numbers: pl.Series, cells: pl.Series) -> pl.Series:
    """Whole numbers become integers, unless that would change them: 007 is an identifier."""
    numbers = numbers.fill_nan(None) if numbers.is_nan().any() else numbers
    if not numbers.count() or not all(_is_whole(part) for part in (numbers.head(100), numbers)):
        return numbers
    if cells.str.contains(r"^\s*0\d").any():
        return tidy_text(cells)
    if (numbers.abs() < _EXACT_INTEGERS).all():
        return numbers.cast(pl.Int64)
    cells = cells.str.strip_chars()
    if not cells.filter(numbers.is_not_null()).str.contains(r"^-?\d+$").all():
        return numbers
    exact = cells.cast(pl.Int64, strict=False)
    return exact if exact.count() == numbers.count() else tidy_text(cells)


def _is_whole(numbers: pl.Series) -> bool:
    return bool((numbers == numbers.floor()).all())
