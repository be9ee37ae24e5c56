"""One cell as people type it: a gap, a yes or no, or a number like 1.234,5, (12) or 12 kg."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from rareratio.base.types import Array

MARKS = ".,"
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
GAPS = {"", "na", "n/a", "null", "nan", "#n/a", "<na>", "nat"}
_NO_VALUE = re.compile(
    r"(?i)[-.?\u2013\u2014]+|none|n\.a\.|\\n|#(div/0!|value!|num!|ref!|name\?|null!)"
)
_BEFORE = re.compile(r"([-+(]?)([$€£¥₹]) ?(.*)")
_AFTER = re.compile(r"(.*\d\)?) ?((?:[%°€£$]|[^\W\d])(?:[/°]|[^\W\d]){0,7}[23]?)")
_MINUS = re.compile(r"\((\d.*)\)|(\d.*)-|\u2212(.*)")


def _number_pattern(mark: str, group: str) -> re.Pattern[str]:
    # The last form is the Indian grouping, 12,34,567.
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    digits = rf"({whole})([{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+]?(({digits})(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)


_NUMBER = {".": _number_pattern(".", "[, '\u2019]"), ",": _number_pattern(",", "[. '\u2019]")}
_PLAIN = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}


def tidy(cell: str) -> str:
    """A cell without outer spaces, in one Unicode form."""
    if not cell.isascii():
        cell = re.sub("[\u00a0\u202f]", " ", unicodedata.normalize("NFC", cell))
    return cell.strip(" \t\r\n\0\u3000")


def is_gap(cell: str) -> bool:
    """Whether a tidy cell marks a missing value of any type."""
    return cell.lower() in GAPS


def has_no_value(cell: str) -> bool:
    """Whether it marks a missing number or date. Among text, a dash or None is a value."""
    return is_gap(cell) or _NO_VALUE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """A column with words, such as 8.1 beside Vista, says nothing of the decimal mark."""
    return cell[:1].isalpha() and not has_no_value(tidy(cell))


def split_unit(cell: str) -> tuple[str, str]:
    """A cell without its unit or currency sign, and that unit.

    >>> [split_unit(cell) for cell in ("12 kg", "-$3", "7")]
    [('12', 'kg'), ('-3', '$'), ('7', '')]
    """
    cell = unicodedata.normalize("NFKC", cell)
    if found := _BEFORE.fullmatch(cell):
        return found[1] + found[3], found[2]
    found = _AFTER.fullmatch(cell)
    return (found[1], found[2]) if found and not _NUMBER["."].fullmatch(cell) else (cell, "")


def read_number(cell: str, mark: str) -> float:
    """The number under one decimal mark, or NaN if the cell is no such number.

    >>> [read_number(cell, ",") for cell in ("1.234,5", "(12)", "1,234.5")]
    [1234.5, -12.0, nan]
    """
    if found := _MINUS.fullmatch(cell):
        cell = "-" + "".join(found.groups(""))
    return float(cell.translate(_PLAIN[mark])) if _NUMBER[mark].fullmatch(cell) else np.nan


def read_alike(cells: Sequence[str]) -> tuple[dict[str, Array], str] | None:
    """What `split_unit` and `read_number` give, at once, if all cells are written like the first.

    Only the marks under which every cell is a number are read.
    """
    number, unit = split_unit(cells[0])
    before, found, after = cells[0].removeprefix("-").partition(number.removeprefix("-"))
    text, readings = "\n".join(cells) + "\n", {}
    odd = "-" in before or _NUMBER["."].fullmatch("1" + (unit or "?"))
    if odd or not found or not unicodedata.is_normalized("NFKC", text):
        return None
    for mark, pattern in _NUMBER.items():
        whole = rf"-?{re.escape(before)}(?=\d)(?i:{pattern.pattern})(?<=\d){re.escape(after)}"
        if all(map(re.compile(whole).fullmatch, cells)):
            bare = text.replace(after + "\n", "\n").replace(before, "").translate(_PLAIN[mark])
            readings[mark] = np.array(list(map(float, bare.split())))
    return (readings, unit) if readings else None


def shown_marks(cells: Iterable[str]) -> str:
    """The decimal marks that some of these cells can only be read with."""
    bare = (split_unit(tidy(cell))[0] for cell in cells if "." in cell or "," in cell)
    fitting = {"".join(m for m in MARKS if not np.isnan(read_number(cell, m))) for cell in bare}
    return "".join(mark for mark in MARKS if mark in fitting)


def level_key(level: str) -> Hashable:
    """What the spellings of one level have in common, such as 1, 01, 1.0 and yes."""
    if has_no_value(cell := tidy(level)):
        return None
    if cell.isdecimal() and len(cell) > 15:  # a float would round it
        return cell
    for number in (TRUTHS.get(cell.lower(), np.nan), *(read_number(cell, m) for m in MARKS)):
        if abs(number) < 1e15:
            return number if number.is_integer() else float(np.float32(number))
    return cell


def plain_word(level: str) -> str:
    """A word without its letter case, width and full stop. Short codes keep theirs."""
    word = unicodedata.normalize("NFKC", level).casefold().strip(" .")
    return word if len(word) > 2 else level
