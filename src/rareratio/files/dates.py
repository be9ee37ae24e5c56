"""Dates in their usual spellings, with or without a time of day."""

import polars as pl

_TIME = (
    r"(?<hour>\d{1,2}):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?"
)
_STAMP = rf"^(?<day>.+?)(?:,?[t ] ?{_TIME})?$"
_MONTH = r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b"
_SHAPES = {
    r"^\d{4} \d\d? \d\d?$": "%Y %m %d",
    r"^\d\d? \d\d? \d{4}$": "{} %Y",
    r"^\d\d? \d\d? \d\d$": "{} %y",
    r"^\d\d? [a-z]{3} \d{4}$": "%d %b %Y",
    r"^\d\d? [a-z]{3} \d\d$": "%d %b %y",
    r"^[a-z]{3} \d\d? \d{4}$": "%b %d %Y",
}
ORDERS = {"dmy": "%d %m", "mdy": "%m %d"}


def read_iso_dates(text: pl.Series) -> pl.Series | None:
    """The moments, if all are written as programs write them. That is much faster to read."""
    form = {10: "%F", 19: "%F{}%T"}.get(len(text[0]), "%F{}%T%.f").format(
        "T" if "T" in text[0] else " "
    )
    if not text.str.contains(r"^\d{4}-").all():
        return None
    moments = text.str.to_datetime(form, time_unit="us", strict=False)
    return None if moments.has_nulls() else moments


def read_dates(text: pl.Series, order: str) -> pl.Series:
    """The moments under one order of day and month; null where a cell is no date.

    A time zone is converted to UTC.

    >>> read_dates(pl.Series(["1/2/2024", "3 March 2024 1:30 pm"]), "dmy").cast(str).to_list()
    ['2024-02-01 00:00:00.000000', '2024-03-03 13:30:00.000000']
    """
    parts = text.str.normalize("NFKC").str.to_lowercase().str.extract_groups(_STAMP).struct.unnest()
    words = (
        pl.col("day")
        .str.replace(_MONTH, "$1")
        .str.replace(r"^(\d\.\d+|\d+\.\d)\.\d\d$", "")  # a version or a section, like 1.2.10
        .str.replace_all(r"[-/., 年月日]+", " ")
        .str.strip_chars()
    )
    dotted = pl.col("day").str.contains(r"^\d+\.\d+\.")  # nobody puts the month first with dots
    days = parts.select(words=words, dotted=dotted).select(
        pl.when("dotted").then(_day("dmy")).otherwise(_day(order))
    )
    return days.to_series().cast(pl.Datetime("us")) + parts.select(_time_of_day()).to_series()


def _day(order: str) -> pl.Expr:
    words = pl.col("words")
    return pl.coalesce(
        pl.when(words.str.contains(shape))
        .then(words)
        .str.to_date(form.format(ORDERS[order]), strict=False)
        for shape, form in _SHAPES.items()
    )


def _time_of_day() -> pl.Expr:
    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half")
    hour = (
        pl.when(half.is_null())
        .then(part("hour"))
        .otherwise(part("hour") % 12 + 12 * (half == "pm"))
    )
    zone = (60 * part("zone_hour") + part("zone_minute")) * pl.when(pl.col("sign") == "-").then(
        -1
    ).otherwise(1)
    seconds = 60 * (60 * hour + part("minute") - zone) + part("second")
    return pl.when(hour <= 24).then(
        pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64))
    )
