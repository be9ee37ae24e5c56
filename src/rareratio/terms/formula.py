"""Reading the terms that an analyst writes, such as ``sex:age`` and ``spline(age, 5)``."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple

from rareratio.base.checks import check_column
from rareratio.base.errors import InputError

DEFAULT_KNOTS, MOST_KNOTS = 4, 20
_SPLINE = re.compile(r"spline\((?P<column>.+?)(?P<numbers>(,\s*[-+]?\d*\.?\d+(e[-+]?\d+)?\s*)*)\)")

#: The number of a spline's knots, or the knots themselves.
Knots = int | tuple[float, ...]


class Factor(NamedTuple):
    """A column, or the `curved` part of its spline."""

    column: str
    curved: bool = False

    def __str__(self) -> str:
        return f"spline({self.column})" if self.curved else self.column


@dataclass(frozen=True)
class Formula:
    """Added `terms`, each a product of factors, and the `knots` of each column with a spline."""

    terms: tuple[tuple[Factor, ...], ...]
    knots: dict[str, Knots]

    @staticmethod
    def read(written: Iterable[Any], columns: Collection[str]) -> "Formula":
        """A term brings all that it contains: ``a:spline(b)`` adds ``a:b`` and ``spline(b)`` too.

        >>> [":".join(map(str, term)) for term in Formula.read(["a:spline(b)"], "ab").terms]
        ['spline(b)', 'a:b', 'a:spline(b)']
        """
        terms: dict[frozenset[Factor], tuple[Factor, ...]] = {}
        knots: dict[str, Knots] = {}
        for text in written:
            factors = _factors(text, columns)
            for factor, own in factors:
                if own and knots.setdefault(factor.column, own) != own:
                    raise InputError(f"The splines of {factor.column!r} must have the same knots.")
            choices = (dict.fromkeys([None, Factor(f.column), f]) for f, _ in factors)
            for term in (tuple(filter(None, chosen)) for chosen in product(*choices)):
                if len(term) > 1 or any(factor.curved for factor in term):
                    terms.setdefault(frozenset(term), term)
        curved = (factor.column for term in terms.values() for factor in term if factor.curved)
        knots = {column: knots.get(column, DEFAULT_KNOTS) for column in curved}
        return Formula(tuple(sorted(terms.values(), key=len)), knots)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(factor.column for term in self.terms for factor in term))


def is_written_term(entry: Any, columns: Collection[str]) -> bool:
    """Whether an entry of a list of columns is an added term."""
    return isinstance(entry, str) and entry not in columns and bool(re.search(r"[:*(]", entry))


def contains(term: Collection[Factor], other: Iterable[Factor]) -> bool:
    """Whether a term contains another. A column's spline contains the column."""
    return all(factor in term or Factor(factor.column, curved=True) in term for factor in other)


def _factors(text: Any, columns: Collection[str]) -> list[tuple[Factor, Knots | None]]:
    if not isinstance(text, str):
        raise InputError(f"terms must list texts such as 'sex:age' or 'spline(age)'; got {text!r}.")
    factors, rest = [], text
    while rest:
        # A name may itself hold a colon or a star, so the longest that is a column wins.
        ends = [len(rest), *reversed([mark.start() for mark in re.finditer("[:*]", rest)])]
        end = next((end for end in ends if _column_of(rest[:end]) in columns), ends[-1])
        factors.append(_factor(rest[:end].strip(), columns))
        rest = rest[end + 1 :]
    if len({factor.column for factor, _ in factors}) < len(factors):
        raise InputError(
            f"The term {text!r} has a column twice. For a curve, write spline(COLUMN)."
        )
    return factors


def _column_of(text: str) -> str:
    spline = _SPLINE.fullmatch(text.strip())
    return (spline["column"] if spline else text).strip()


def _factor(text: str, columns: Collection[str]) -> tuple[Factor, Knots | None]:
    if text in columns:
        return Factor(text), None
    if (spline := _SPLINE.fullmatch(text)) is None and "(" in text:
        raise InputError(
            f"{text!r} is no column, and no spline such as spline(age) or spline(age, 5)."
        )
    column = check_column(_column_of(text), columns, "the table")
    if spline is None:
        return Factor(column), None
    numbers = tuple(map(float, spline["numbers"].split(",")[1:]))
    if len(numbers) == 1 and numbers[0] in range(3, MOST_KNOTS + 1):
        return Factor(column, curved=True), int(numbers[0])
    if numbers and not (
        3 <= len(numbers) <= MOST_KNOTS and all(a < b for a, b in pairwise(numbers))
    ):
        raise InputError(
            f"In {text!r}, give a number of knots from 3 to {MOST_KNOTS}, or as many rising knots."
        )
    return Factor(column, curved=True), numbers or None
