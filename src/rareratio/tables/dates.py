"""Dates in their usual spellings, with or without a time of day, as days since 1970."""

import datetime as dt
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from rareratio.base.types import Array

ORDERS = ("dmy", "mdy")
SECONDS_PER_DAY = 86_400
_SHORTEST_DAY = len("1/2/70")
_EPOCH = dt.date(1970, 1, 1).toordinal()
_TIME = re.compile(
    r",?[t ] ?([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?"
    r" ?(?:z|utc|([-+])(\d\d):?(\d\d)?)?"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAMED = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_YEAR, _FIRST, _SECOND = r"(?P<y>\d\d|\d{4})", r"(?P<a>\d\d?)", r"(?P<b>\d\d?)"
#: A space stands for any separators. Only `a` and `b` can be the day or the month.
_SHAPES = [
    re.compile(shape.replace(" ", "[-/., 年月]{1,2}"))
    for shape in (
        r"(?P<y>\d{4}) (?P<m>\d\d?) (?P<d>\d\d?)日?",
        rf"(?P<d>\d\d?)(?: )?{_NAMED}(?: )?{_YEAR}",
        rf"{_NAMED} (?P<d>\d\d?) {_YEAR}",
        # Nobody puts the month first with dots, and 1.2.10 is a version or a section.
        rf"(?!(\d\.\d+|\d+\.\d)\.\d\d$)(?P<d>\d\d?)\.(?P<m>\d\d?)\.{_YEAR}",
        rf"(?!\d+\.\d+\.){_FIRST} {_SECOND} {_YEAR}",
    )
]


def read_dates(cells: Sequence[str], last_year: int | None = None) -> dict[str, Array]:
    """The days under each order of day and month, in UTC. NaN marks a cell that is no date.

    A two-digit year is put in the century that ends with `last_year`, or else with `_last_year`.

    >>> read_dates(["1/2/1970", "3 Jan 70 6:00 pm"])
    {'dmy': array([31.  ,  2.75]), 'mdy': array([1.  , 2.75])}
    """
    texts, times = zip(*map(_split, cells), strict=True) if cells else ((), ())
    place = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    parts = list(map(_split_day, place))
    last = last_year or _last_year({year for year, *_ in parts if 0 <= year < 100})
    days = np.reshape([_days(*day, last) for day in parts], (-1, 2))
    both = days[list(map(place.__getitem__, texts))].T + times
    return dict(zip(ORDERS, both, strict=True))


def short_years(cells: Sequence[str]) -> bool:
    """Whether any of the first few dates has a year of two digits."""
    return any(0 <= _split_day(_split(cell)[0])[0] < 100 for cell in cells[:100])


def century_around(first: float, last: float) -> int | None:
    """The last of the hundred years that have these two days in their middle, if any do."""
    early, late = (int(shown_date(day)[:4]) for day in (first, last))
    return (early + late + 100) // 2 if late - early < 100 else None


def _last_year(years: Collection[int]) -> int:
    """Two-digit years end this year, or else at the nearest break in a run of them.

    So 55 is 1955, but births from 25 to 99 are not torn between centuries. Years that can all be
    recent or in the next decade, like due dates, are taken to be so. A year or two without a date
    is no break if there is an empty decade elsewhere.
    """
    now = dt.date.today().year
    if all((now + 10 - year) % 100 < 50 for year in years):
        return now + 10
    ends = sorted(range(now - 50, now + 50), key=lambda end: abs(end - now - 0.1))

    def breaks(width: int) -> list[int]:
        empty = {e for e in range(100) if all((e + k) % 100 not in years for k in range(width))}
        return [e for e in ends if {(e + 1) % 100, (e + 1 - width) % 100} & empty]

    return next(iter(breaks(3 if breaks(10) else 1)), now)


def _split(cell: str) -> tuple[str, float]:
    """The text of a cell's day, and its time as a share of a day."""
    cell = unicodedata.normalize("NFKC", cell).lower()
    if (colon := cell.find(":")) < 0:
        return cell, 0.0
    # The hour and what leads up to it take five characters at most, as in ",  12".
    for start in range(max(colon - 5, _SHORTEST_DAY), colon):
        if cell[start] in ",t " and (time := _time_of_day(cell[start:])) is not None:
            return cell[:start], time
    return "", 0.0


@lru_cache(2**17)
def _time_of_day(text: str) -> float | None:
    if not (found := _TIME.fullmatch(text)):
        return None
    hours, minutes, seconds, half, sign, *zone = found.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half == "pm")
    ahead = (60 * int(zone[0]) + int(zone[1])) * (-1 if sign == "-" else 1)
    time = 60 * (60 * hour + int(minutes) - ahead) + float(seconds)
    return time / SECONDS_PER_DAY


@lru_cache(2**16)
def _split_day(text: str) -> tuple[int, int, int, bool]:
    """The year as written (or -1), the month, the day, and whether those two may be swapped."""
    for shape in _SHAPES:
        if found := shape.fullmatch(text):
            part = found.groupdict()
            month, day = (part["b"], part["a"]) if "a" in part else (part["m"], part["d"])
            number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
            return int(part["y"]), number, int(day), "a" in part
    return -1, 0, 0, False


def _days(year: int, month: int, day: int, may_swap: bool, last_year: int) -> list[float]:
    year = last_year - (last_year - year) % 100 if 0 <= year < 100 else year
    days = [np.nan, np.nan]
    for at, pair in enumerate([(month, day), (day, month) if may_swap else (month, day)]):
        with suppress(ValueError):
            days[at] = dt.date(year, *pair).toordinal() - _EPOCH
    return days


def as_moments(days: Array) -> Array:
    """Days since 1970 as NumPy's moments."""
    return np.round(days * (SECONDS_PER_DAY * 1e6)).astype("datetime64[us]")


def shown_date(days: float) -> str:
    """A moment in ISO form, to the second at most."""
    return np.datetime_as_string(np.datetime64(round(days * SECONDS_PER_DAY), "s"), unit="auto")
