"""The values of one column, as labels or as numbers, and the errors that name a wrong one."""

import datetime as dt
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.findings import Text, option
from rareratio.base.types import Indices
from rareratio.tables.notation import level_key
from rareratio.tables.schema import POOLED, Column

#: Types by the `kind` of a NumPy or pandas dtype. Objects have to be looked at.
TYPE_OF_KIND = dict.fromkeys("fium", "number") | dict.fromkeys("UST", "text")
TYPE_OF_KIND |= {"b": "boolean", "M": "date"}
_HOLDS = {"number": "numbers", "date": "dates", "boolean": "yes or no"}


class StrayError(InputError):
    """A cell does not have its column's type."""


class _CellError(InputError, TypeError):
    """A cell holds something that is no single value. scikit-learn expects a TypeError."""


@dataclass(frozen=True, eq=False)
class Labels:
    """A category column: each row's position in `levels`, where None stands for missing.

    A level may be listed twice, or have no rows.
    """

    codes: Indices
    levels: list[str | None]

    @staticmethod
    def of(values: Any) -> "Labels":
        """From a NumPy array or a list."""
        if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
            distinct = np.unique(values)
            return Labels.named(np.searchsorted(distinct, values), distinct.tolist())
        items = values.tolist() if isinstance(values, np.ndarray) else values
        position = {value: code for code, value in enumerate(dict.fromkeys(items))}
        codes = np.fromiter(map(position.__getitem__, items), np.intp, len(items))
        return Labels.named(codes, list(position))

    @staticmethod
    def named(codes: Indices, values: list[Any]) -> "Labels":
        return Labels(codes, [v if type(v) is str else level_name(v) for v in values])

    @staticmethod
    def join(parts: Sequence["Labels"]) -> "Labels":
        position: dict[str | None, int] = {}
        codes = [
            np.array([position.setdefault(v, len(position)) for v in part.levels], np.int32)[
                part.codes
            ]
            for part in parts
        ]
        return Labels(np.concatenate(codes), list(position))

    def take(self, rows: slice) -> "Labels":
        """Some rows, with only their own levels."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Labels(codes, [self.levels[code] for code in used])

    def spelt_as(self, known: Column) -> "Labels":
        """The same rows under a known column's names. Numbers in place of words are an error."""
        if not known.levels or known.listed.issuperset(self.levels):
            return self
        levels = list(map(known.level_for, self.levels))
        theirs = set(self.levels) - {None}
        old, new = map(_kind_of_codes, (known.listed - {None, POOLED}, theirs))
        may_be_ours = set(levels) - {None} <= known.listed or (
            known.rare_share and len(theirs) == 1
        )
        if known.n_values and {old, new} == {"words", "numbers"} and not may_be_ours:
            raise InputError(
                f"Column {known.name!r} has {new} such as {min(map(str, theirs))!r}, where the "
                f"training or source table has {old}. Use the same codes in both."
            )
        return Labels(self.codes, levels)


def _kind_of_codes(levels: Any) -> str | None:
    if not any(map(str.isdigit, "".join(levels))):
        return "words" if levels else None
    return "numbers" if all(isinstance(level_key(v), float | None) for v in levels) else None


def level_name(value: Any) -> str | None:
    """A value as the name of a level, such that 3, 3.0 and "3" are one, whatever the rounding."""
    if isinstance(value, str):
        return str(value)
    if value is None or str(value) in ("nan", "NaN", "<NA>", "NaT"):
        return None
    if isinstance(value, float | np.floating):
        if (number := float(value)).is_integer():
            return str(int(number))
        return str(single) if float(single := np.float32(number)) == number else f"{number:.15g}"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value) if isinstance(value, bool | np.bool_) else value)


def type_of(values: Any, name: str) -> str:
    """Whether an array holds numbers, booleans, dates or text. A NaN is a gap in any of them."""
    if values.dtype.kind in TYPE_OF_KIND:
        return TYPE_OF_KIND[values.dtype.kind]
    items = [value for value in values.tolist() if not isinstance(value, float) or value == value]
    found = {
        _type_of_value(v, name) for v in dict(zip(map(type, items), items, strict=True)).values()
    }
    kinds = ("text", "date", "number", "boolean")
    return next((kind for kind in kinds if kind in found), "number")


def _type_of_value(value: Any, name: str) -> str | None:
    if not isinstance(value, Hashable) or isinstance(value, complex | np.complexfloating):
        lists = " Lists are spread into columns only if all are equally long."
        raise _CellError(
            f"Column {name!r} holds a value of type {type(value).__name__}; every cell of this "
            "argument must be a string, a date or a real number."
            + lists
            * isinstance(value, list | np.ndarray)
        )
    if level_name(value) is None:
        return None
    if isinstance(value, bool | np.bool_):
        return "boolean"
    if isinstance(value, dt.date | np.datetime64) or hasattr(value, "to_timestamp"):
        return "date"
    return "number" if isinstance(value, Number | dt.time | dt.timedelta) else "text"


def as_numbers(values: Any) -> Any:
    """An array without text as numbers of any dtype, with NaN for gaps. Times are in days."""
    if values.dtype.kind in "fiub":
        return values
    if values.dtype.kind in "Mm":
        zero = np.datetime64(0, "D") if values.dtype.kind == "M" else np.timedelta64(0, "D")
        return (values - zero) / np.timedelta64(1, "D")
    items = values.tolist()
    number = {value: _as_number(value) for value in dict.fromkeys(items)}
    return np.fromiter(map(number.__getitem__, items), float, len(items))


def _as_number(value: Any) -> float:
    """A moment counts from 1970, in UTC if it has a time zone."""
    if type(value) in (float, int, bool):
        return value
    if level_name(value) is None:
        return np.nan
    if hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date(1970, 1, 1), value)
    if isinstance(value, dt.datetime):
        value = value.replace(tzinfo=None) - (value.utcoffset() or dt.timedelta())
    if isinstance(value, dt.date | np.datetime64):
        return as_numbers(np.array(value, "datetime64[us]"))
    is_span = isinstance(value, dt.timedelta | np.timedelta64)
    return as_numbers(np.timedelta64(value)) if is_span else float(value)


def stray(column: Column, value: Any, row: str = "", count: int = 1) -> StrayError:
    """The error for a cell that does not have its column's type."""
    where = f" ({row}{f', and {count - 1:,} more such cells' * (count > 1)})" * bool(row)
    return StrayError(
        f"Column {column.name!r} should hold {_HOLDS[column.type]}, but it has {listing([value])}"
        f"{where}. Correct or empty such cells, remove a row of units, or fit with the column in "
        + option("categorical")
        + Text(" or without it.", " or --ignore.")
    )


def unit_conflict(column: Column, unit: str) -> InputError:
    """The error for numbers that are in another unit than a known column's, or may be."""
    old, new = (f"in {u!r}" if u else "without a unit" for u in (column.unit, unit))
    return InputError(
        f"Column {column.name!r} is written {new}, where the training or source table has it "
        f"{old}. The two may not mean the same, so write it alike in both."
    )
