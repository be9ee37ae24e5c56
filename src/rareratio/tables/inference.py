"""The one inference of a column's type and spelling from its text, for files and frames alike.

The same code reads a later table by a column that is already known. What could be read in two
ways is an error.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.findings import Text, option
from rareratio.base.types import Array, Indices, Mask
from rareratio.tables.dates import century_around, read_dates, short_years, shown_date
from rareratio.tables.notation import (
    MARKS,
    TRUTHS,
    has_no_value,
    is_gap,
    read_alike,
    read_number,
    split_unit,
    tidy,
)
from rareratio.tables.schema import Column
from rareratio.tables.values import Labels, StrayError, stray, unit_conflict

#: A column with more different values is not a set of codes like 1, 2, 3+.
MOST_CODES = 20
SAMPLED_CELLS = 100
#: One cell in so many, or a single one, is a slip and not the column's habit.
_CELLS_PER_SLIP = 50
_CODE = re.compile(r"\d+([A-Z]|-\d+)?")
#: A whole number other than 0, with any sign or unit.
WHOLE = re.compile(r"\D*[1-9]\d*\D*")
#: Letters alone are not taken for yes and no, but may stand for them in a known column.
_TRUTHS = TRUTHS | {"y": 1.0, "t": 1.0, "1": 1.0, "n": 0.0, "f": 0.0, "0": 0.0}
_REMEDIES = {
    "decimal": Text('read_table(decimal="." or ",")', "--decimal . or --decimal ,"),
    "date_order": Text(
        'read_table(date_order="dmy" or "mdy")', "--date-order dmy or --date-order mdy"
    ),
}
Read = TypeVar("Read")


@dataclass(frozen=True)
class Clues:
    """What the user and the rest of the table say about a column, and `notes` on what is assumed.

    `marks` are the decimal marks that other cells show, and `rows` the numbers to call rows by.
    In a table that `has_types`, text which any reader would have parsed is text on purpose.
    """

    decimal: str | None = None
    date_order: str | None = None
    marks: str = ""
    separator: str = ","
    has_types: bool = False
    rows: Any = None
    notes: list[str] = field(default_factory=list)

    @property
    def mark(self) -> str | None:
        """The decimal mark of the table as a whole, if it has one."""
        return self.decimal or (self.marks if len(self.marks) == 1 else None)


def likely_type(cells: Sequence[str | None]) -> str | None:
    """The type that most of a few different cells have; None if all are gaps."""
    values = [value for cell in cells if cell and not has_no_value(value := tidy(cell))]
    if all(value.lower() in TRUTHS for value in values):
        return "boolean" if values else None
    with_digits = list(filter(re.compile(r"\d").search, values))
    for kind in ("number", "date") if with_digits else ():
        readings = _read_numbers(with_digits)[0] if kind == "number" else read_dates(with_digits)
        if any(2 * np.count_nonzero(read == read) >= len(values) for read in readings.values()):
            return kind
    return "category"


def _read_numbers(values: Sequence[str]) -> tuple[dict[str, Array], str]:
    """The numbers under each decimal mark, and the unit of most. One in another unit is NaN."""
    readings, unit = read_alike(values) or _read_each(values)
    return {mark: read / (100 if unit == "%" else 1) for mark, read in readings.items()}, unit


def _read_each(values: Sequence[str]) -> tuple[dict[str, Array], str]:
    pairs = list(map(split_unit, values))
    ((unit, _),) = Counter(unit for _, unit in pairs).most_common(1)
    bare = [number if own == unit or number == "0" else "" for number, own in pairs]
    return {m: np.array([read_number(cell, m) for cell in bare]) for m in MARKS}, unit


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A column of text. Only its different cells are parsed, and those are often few."""

    name: str
    labels: Labels
    clues: Clues

    @cached_property
    def _places(self) -> tuple[list[str], Any]:
        """The different values, tidied, and each row's position among them: -1 for a gap."""
        used = np.bincount(self.labels.codes, minlength=len(self.labels.levels))
        cells = [tidy(v) if v and n else "" for v, n in zip(self.labels.levels, used, strict=True)]
        values = [cell for cell in dict.fromkeys(cells) if not has_no_value(cell)]
        place = {value: at for at, value in enumerate(values)}
        return values, np.array([place.get(cell, -1) for cell in cells], int)[self.labels.codes]

    def read(self, known: Column | None = None) -> tuple[Column, Array | None]:
        """The column's schema and, unless it is a category, its rows as numbers."""
        (values, places), category = self._places, Column(self.name, "category")
        column = known or Column(self.name, self._type())
        if column.type == "category":
            return column, None
        if not values:
            return known or replace(column, missing_rate=1.0), np.full(len(places), np.nan)
        readings, unit = self._readings(column)
        if (odd := min(map(np.isnan, readings.values()), key=np.count_nonzero)).any():
            rows = np.flatnonzero(np.append(odd, False)[places])
            if known is None and (column.type == "boolean" or self._are_levels(odd, len(rows))):
                return category, None
            raise stray(column, values[places[rows[0]]], self._row(rows[0]), len(rows))
        numbers, spelling = self._settle(column, readings)
        if known is None:
            column = replace(column, unit=unit, range=(numbers.min(), numbers.max()), **spelling)
            if column.type == "date" and short_years(values):
                column = replace(column, last_year=century_around(numbers.min(), numbers.max()))
        elif unit != known.unit and known.type == "number":
            _check_unit(known, unit, numbers)
        if known is None or (unit and not known.unit):
            self.clues.notes.extend(self._assumed(column, unit))
        return column, np.append(numbers, np.nan)[places]

    def _type(self) -> str:
        values, places = self._places
        present = places[places >= 0]
        some = np.unique(present[:: 1 + len(present) // SAMPLED_CELLS])
        kind, words = likely_type([values[at] for at in some]), self._gap_words()
        if kind is None:
            return "number" if all(map(is_gap, words)) else "category"
        whole = kind == "number" and all(map(str.isdecimal, values))
        # Codes can have a decimal point too, but they repeat.
        repeat = 2 * len(values) <= len(present)
        few = len(values) <= MOST_CODES and (repeat or not any("." in value for value in values))
        plain = kind == "number" and not words and (few or all(map(_CODE.fullmatch, values)))
        on_purpose = self.clues.has_types and (kind == "boolean" or plain)
        return "category" if on_purpose or (whole and self._are_padded(present)) else kind

    def _gap_words(self) -> set[str]:
        codes = np.unique(self.labels.codes[self._places[1] < 0])
        return {tidy(word) for code in codes if (word := self.labels.levels[code]) is not None}

    def _are_padded(self, present: Indices) -> bool:
        """Whether whole numbers are codes like 007, or too long. One 07 among ages is a slip."""
        values = self._places[0]
        padded = np.array([value[0] == "0" and len(value) > 1 for value in values])[present].sum()
        widths = set(map(len, values))
        if len(widths) == 1 and max(widths) > 2 and padded:
            return True
        too_long = max(widths) > 18 and max(map(float, values)) >= 2**63
        return padded > _slips(len(present)) or too_long

    def _are_levels(self, odd: Mask, n_odd: int) -> bool:
        """Whether the values that do not fit are too many to be slips."""
        values, places = self._places
        if sum(values[at][0].isalpha() for at in np.flatnonzero(odd)) > MOST_CODES:
            return True  # identifiers, some of which happen to have no letters
        return (~odd).sum() <= MOST_CODES and n_odd > _slips((places >= 0).sum())

    def _readings(self, column: Column) -> tuple[dict[str, Array], str]:
        """The values under each spelling that they could have, and their unit."""
        values, (low, high) = self._places[0], column.range or (0, 1)
        if column.type == "date":
            last = column.last_year or (column.range and century_around(low, high))
            if column.range and not last and short_years(values):
                raise InputError(
                    f"The dates of {self.name!r} span a century, so write whole years."
                )
            return read_dates(values, last), ""
        if low <= 0 and high < 2 and any(v.isalpha() and v.lower() in _TRUTHS for v in values):
            return {"": np.array([_TRUTHS.get(value.lower(), np.nan) for value in values])}, ""
        return _read_numbers(values)

    def _settle(self, column: Column, readings: dict[str, Array]) -> tuple[Array, dict[str, Any]]:
        """The one complete reading, or the likely one of two that differ, and its spelling."""
        key = "date_order" if column.type == "date" else "decimal"
        whole = {spelling: read for spelling, read in readings.items() if not np.isnan(read).any()}
        (spelling, first), *others = whole.items()
        if not others:
            return first, {key: spelling or None}
        if not (differ := first != others[0][1]).any():
            return first, {"decimal": self.clues.mark} if key == "decimal" else {}
        order = self.clues.date_order or column.date_order
        if likely := order if key == "date_order" else self._likely_mark(column, whole):
            return whole[likely], {key: likely}
        at, show = int(differ.argmax()), shown_date if key == "date_order" else "{:.15g}".format
        row = self._row((self._places[1] == at).argmax())
        raise InputError(
            f"In the column {self.name!r}, {self._places[0][at]!r} ({row}) could mean "
            f"{show(first[at])} or {show(others[0][1][at])}. Say which with " + _REMEDIES[key] + "."
        )

    def _likely_mark(self, column: Column, readings: dict[str, Array]) -> str | None:
        """The table's mark, or else that of training, unless the range speaks against it."""
        clues, values = self.clues, self._places[0]
        # Beside 523, the point of 8.250 may well group thousands.
        may_group = any("," in value or WHOLE.fullmatch(value) for value in values)
        usual = None if may_group or clues.marks or clues.separator == ";" else "."
        mark = clues.mark or column.decimal or usual
        if mark is None or clues.decimal:
            return mark
        own, other = readings[mark], readings[MARKS.replace(mark, "")]
        lead = column.count_inside(own) - column.count_inside(other)
        # A range from 0 to 9,000 holds both 8.000 and 8,000, but the first is hardly ever meant.
        doubtful = column.count_inside(other) and np.abs(own).sum() < np.abs(other).sum()
        is_sure = clues.mark or (clues.separator, mark) == (",", ".")
        return None if lead < 0 or (lead == 0 and doubtful and not is_sure) else mark

    def _row(self, at: Any) -> str:
        rows = self.clues.rows
        return f"row {at}, counting from 0" if rows is None else f"row {rows[int(at)]:,}"

    def _assumed(self, column: Column, unit: str) -> Iterator[str]:
        values, lead = self._places[0], f"The cells of {self.name!r} were read as "
        if unit:
            yield lead + (
                "fractions: 5% is 0.05." if unit == "%" else f"numbers, without {unit!r}."
            )
        elif column.type == "date" and short_years(values):
            first, last = (shown_date(end)[:4] for end in column.range or ())
            yield from [lead + f"the years {first} to {last}."] * (first < "2000")
        elif self.clues.rows is None and all(map(str.isdecimal, values)):
            yield lead + "numbers. If they are codes, list it in " + option("categorical") + "."


def _slips(n_cells: int) -> int:
    return max(1, n_cells // _CELLS_PER_SLIP)


def _check_unit(known: Column, unit: str, numbers: Array) -> None:
    """Bare numbers are in the unit of training. Only the range can tell 20 from 20%."""
    inside = known.count_inside(numbers)
    if {unit, known.unit or ""} == {"%", ""}:
        other = numbers * (100 if unit else 0.01)
        fits = inside > known.count_inside(other) or not numbers.any() or not known.range
    else:
        fits = not unit or (known.unit is None and (2 * inside > len(numbers) or not known.range))
    if not fits:
        raise unit_conflict(known, unit)


def agree(
    readers: Sequence[Callable[[Column | None], tuple[Column, Read]]], known: Column | None = None
) -> list[tuple[Column, Read]]:
    """One column of one table or two, each read by the schema of the first that has values.

    Codes like 1, 2, 3+ may be all numbers in the first table. They are then a category in all.
    """
    first, *others = readers
    found = first(known)
    if found[0].missing_rate == 1 and others:
        second = others[0](None)
        return [first(second[0]), second]
    try:
        return [found, *(read(found[0]) for read in others)]
    except StrayError:
        column, _ = found = first(Column(found[0].name, "category"))
        if not 0 < len(column.levels) <= MOST_CODES or others[0](None)[0].type != "category":
            raise
        return [found, *(read(column) for read in others)]
