"""Numbers as people type them: 1,234.5 and 1.234,5, (12), 12 kg and 12%."""

import polars as pl

_GROUPS = {".": ",", ",": "."}
_CURRENCY = "[$€£¥₹]"
_UNIT = rf"(?:^[-+(]?(?<before>{_CURRENCY})|\d\)? ?(?<after>[%°\p{{L}}€£][\p{{L}}/°]{{0,7}}[23]?)$)"


def _pattern(mark: str) -> str:
    group = f"[{_GROUPS[mark]} '\u2019]"
    # The second form is the Indian grouping, 12,34,567.
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d{{2}})+{group}\d{{3}}"
    return rf"(?i)^[-+]?((({whole})([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def read_numbers(text: pl.Series, mark: str) -> pl.Series:
    """The numbers under one decimal mark; null where a cell is no such number.

    >>> read_numbers(pl.Series(["1.234,5", "(12)", "1,234.5"]), ",").to_list()
    [1234.5, -12.0, None]
    """
    signed = (
        text.str.normalize("NFKC")
        .str.replace("\u2212", "-")
        .str.replace(r"^\((\d.*)\)$", "-$1")
        .str.replace(r"^(\d.*)-$", "-$1")
    )
    plain = signed.str.replace_all(f"[{_GROUPS[mark]} '\u2019]", "").str.replace(",", ".")
    return plain.cast(pl.Float64, strict=False).set(~signed.str.contains(_pattern(mark)), None)


def decimal_marks(text: pl.Series) -> set[str]:
    """The decimal marks that some of these cells can only be read with."""
    point, comma = (read_numbers(text, mark).is_not_null() for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def split_units(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell without its unit or currency sign, and that unit.

    >>> [part.to_list() for part in split_units(pl.Series(["12 kg", "-$3", "7"]))]
    [['12', '-3', '7'], ['kg', '$', None]]
    """
    text = text.str.normalize("NFKC")
    unit = text.str.extract_groups(_UNIT).struct.unnest().select(pl.coalesce(pl.all())).to_series()
    cells = pl.DataFrame({"text": text, "unit": unit})
    bare = pl.col("text").str.strip_suffix(pl.col("unit").fill_null(""))
    return cells.select(bare.str.replace(_CURRENCY, "").str.strip_chars()).to_series(), unit
