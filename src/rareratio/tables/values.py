"""The values of one column: what type they are, and how they become numbers or levels."""

import datetime as dt
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.base.types import Indices

SECONDS_PER_DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1)
#: Types by the `kind` of a NumPy or pandas dtype. Objects have to be looked at.
TYPE_OF_KIND = dict.fromkeys("fium", "number") | dict.fromkeys("UST", "text")
TYPE_OF_KIND |= {"b": "boolean", "M": "date"}
_ISO_DATE = re.compile(r"\d{4}-[01]\d-[0-3]\d([T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?")
_DECIMAL = re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?")
_FEWEST_DECIMALS = 20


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


def level_name(value: Any) -> str | None:
    """A value as the name of a level, such that 3, 3.0 and "3" are the same level."""
    if isinstance(value, str):
        return str(value)
    if value is None or str(value) in ("nan", "NaN", "<NA>", "NaT"):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value) if isinstance(value, bool | np.bool_) else value)


def type_of(values: Any, name: str) -> str:
    """Whether an array holds numbers, booleans, dates or text."""
    if values.dtype.kind in TYPE_OF_KIND:
        return TYPE_OF_KIND[values.dtype.kind]
    items = values.tolist()
    examples = dict(zip(map(type, items), items, strict=True)).values()
    # A float may be a gap in a column of any type.
    found = {_type_of_value(v, name) for v in examples if not isinstance(v, float)} - {None}
    floats = [v for v in items if isinstance(v, float) and v == v] if found - {"number"} else []
    if "text" in found and not all(v.is_integer() for v in floats):
        word = next(v for v in items if _type_of_value(v, name) == "text")
        raise InputError(
            f"Column {name!r} holds numbers, but also {listing([word])}. Replace that with a "
            "number or a missing value, or list the column in " + option("categorical") + "."
        )
    if "text" in found or "date" in found:
        return "text" if "text" in found else "date"
    return "boolean" if found == {"boolean"} and not floats else "number"


def type_of_text(sample: Labels) -> str:
    """Text is a category, unless a reader has plainly left dates or measurements unparsed.

    Stray words among those do not count: they are named when the column is read.
    """
    cells = [cell for code in sample.codes if (cell := sample.levels[code])]
    if sum(_ISO_DATE.fullmatch(cell) is not None for cell in cells) > 0.9 * len(cells):
        return "date"
    # Codes can have a decimal point too, but they repeat.
    decimals = sum(_DECIMAL.fullmatch(cell) is not None for cell in set(cells))
    return "number" if decimals >= max(_FEWEST_DECIMALS, 0.8 * len(cells)) else "category"


def _type_of_value(value: Any, name: str) -> str | None:
    if not isinstance(value, Hashable) or isinstance(value, complex | np.complexfloating):
        raise _CellError(
            f"Column {name!r} holds a value of type {type(value).__name__}; every cell of this "
            "argument must be a string, a date or a real number."
        )
    if level_name(value) is None:
        return None
    if isinstance(value, bool | np.bool_):
        return "boolean"
    if isinstance(value, dt.date | np.datetime64) or hasattr(value, "to_timestamp"):
        return "date"
    return "number" if isinstance(value, Number | dt.time | dt.timedelta) else "text"


def as_numbers(values: Any, name: str, wanted: str) -> Any:
    """An array as numbers of any dtype, with NaN for gaps. Dates and durations are in days."""
    kind = values.dtype.kind
    if kind in "fiub":
        if wanted == "date" and not np.isnan(values).all():
            raise _wrong(name, wanted, values[~np.isnan(values)][0])
        return values
    if kind not in "Mm":
        return _objects_as_numbers(values.tolist(), name, wanted)
    if (kind == "M") != (wanted == "date") and not np.isnat(values).all():
        raise _wrong(name, wanted, str(values[~np.isnat(values)][0]))
    zero = np.datetime64(_EPOCH.date()) if kind == "M" else np.timedelta64(0, "D")
    return (values - zero) / np.timedelta64(1, "D")


def _objects_as_numbers(items: list[Any], name: str, wanted: str) -> Any:
    try:
        distinct: Iterable[Any] = dict.fromkeys(items)
    except TypeError:
        distinct = items  # the cell that cannot be a key is named below
    number = {value: _as_number(value, name, wanted) for value in distinct}
    return np.fromiter(map(number.__getitem__, items), float, len(items))


def _as_number(value: Any, name: str, wanted: str) -> float:
    if wanted != "date" and type(value) in (float, int, bool):
        return value
    found = _type_of_value(value, name)
    if found is None or (found == "text" and value == ""):
        return np.nan
    try:
        if wanted == "date":
            return _days(value)
        if isinstance(value, dt.time):
            return _days(dt.datetime.combine(_EPOCH, value))
        if isinstance(value, dt.timedelta | np.timedelta64):
            return float(np.timedelta64(value) / np.timedelta64(1, "D"))
        if found != "date":
            return float(value)
    except (ValueError, TypeError):
        pass
    raise _wrong(name, wanted, value)


def _days(value: Any) -> float:
    """Days since 1970, in UTC if the value has a time zone. Text must be in ISO form."""
    if isinstance(value, str | np.datetime64):
        value = dt.datetime.fromisoformat(str(value))
    elif hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    elif not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    since = value.replace(tzinfo=None) - _EPOCH - (value.utcoffset() or dt.timedelta())
    return since.total_seconds() / SECONDS_PER_DAY


def _wrong(name: str, wanted: str, value: Any) -> InputError:
    what = "dates" if wanted == "date" else "numbers"
    return InputError(
        f"Column {name!r} should hold {what}, but it has {listing([value])}. "
        f"Replace that with one of the {what} or a missing value, or fit with the column in "
        + option("categorical")
        + "."
    )
