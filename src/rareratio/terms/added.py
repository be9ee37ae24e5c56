"""Terms that the analyst adds to the plain columns: interactions and natural cubic splines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from math import prod

import numpy as np
from scipy import sparse

from rareratio.base.errors import InputError
from rareratio.base.types import Array, Matrix
from rareratio.numerics.gram import dense
from rareratio.numerics.rows import Block
from rareratio.tables.schema import Term
from rareratio.terms.formula import Factor, Formula
from rareratio.terms.standard import gap_indicators, observed
from rareratio.terms.warps import blurred

MOST_ADDED_TERMS = 1_000


@dataclass(frozen=True, eq=False)
class Spline:
    """The curved part of a natural cubic spline in an encoded column: two terms fewer than knots.

    With the column itself they span the functions that are cubic between the knots and straight
    beyond them. The terms are those of Harrell (2015), Regression Modeling Strategies, eq. 2.25.
    """

    column: int
    knots: Array

    @staticmethod
    def fit(sample: Block, terms: Sequence[Term], column: int, count: int) -> "Spline":
        """Knots at Harrell's quantiles of the observed values, or if those tie of distinct ones."""
        rows = observed(sample.x, gap_indicators(terms).get(column, ()))
        values, place = np.unique(dense(sample.x[:, [column]])[rows, 0], return_inverse=True)
        mass, tail = np.bincount(place, sample.weights[rows]), {3: 0.1}.get(count, 0.05)
        levels = (
            np.linspace(tail, 1 - tail, count) if count < 7 else np.linspace(0.025, 0.975, count)
        )
        for weights in (mass, None):
            knots = np.quantile(
                blurred(values, mass), levels, weights=weights, method="inverted_cdf"
            )
            if len(knots := np.unique([float(f"{knot:.6g}") for knot in knots])) >= 3:
                return Spline(column, knots)
        raise InputError(f"{terms[column].column!r} has too few distinct values for a spline.")

    def __call__(self, x: Matrix) -> Array:
        *inner, before, last = self.knots
        cubes = np.maximum(dense(x[:, [self.column]]) - self.knots, 0.0) ** 3
        share = (last - np.array(inner)) / (last - before)
        curved = cubes[:, :-2] - cubes[:, -2:-1] * share + cubes[:, -1:] * (share - 1)
        return curved / (last - inner[0]) ** 2


@dataclass(frozen=True, eq=False)
class AddedTerms:
    """The encoded terms, followed by `products` of some of them and of the `splines`' terms.

    A product lists positions: from 0 among the encoded terms, and from -1 downwards among the
    splines' terms.
    """

    splines: tuple[Spline, ...]
    products: tuple[tuple[int, ...], ...]

    @staticmethod
    def fit(formula: Formula, sample: Block, terms: Sequence[Term]) -> "AddedTerms":
        """The columns of a formula are those of the `terms`, and knots come from the `sample`."""
        places: dict[Factor, list[int]] = {}
        numbers = {term.column: j for j, term in enumerate(terms) if not term.is_indicator}
        for j, term in enumerate(terms):
            if numbers.get(term.column, j) == j:  # a number's gaps take no part
                places.setdefault(Factor(term.column), []).append(j)
        splines, count = [], 0
        for column, knots in formula.knots.items():
            if column not in numbers:
                raise InputError(f"spline({column}) needs a column of numbers or dates.")
            splines.append(
                Spline.fit(sample, terms, numbers[column], knots)
                if isinstance(knots, int)
                else Spline(numbers[column], np.array(knots))
            )
            own = range(count, count := count + len(splines[-1].knots) - 2)
            places[Factor(column, curved=True)] = [-1 - j for j in own]
        if unused := [f.column for term in formula.terms for f in term if f not in places]:
            raise InputError(f"A term uses {unused[0]!r}, which was left out as an identifier.")
        size = sum(prod(len(places[factor]) for factor in term) for term in formula.terms)
        if size > MOST_ADDED_TERMS:
            raise InputError(
                f"The terms would add {size:,} coefficients; the limit is {MOST_ADDED_TERMS:,}."
            )
        products = (
            own for term in formula.terms for own in product(*map(places.__getitem__, term))
        )
        return AddedTerms(tuple(splines), tuple(products))

    def _values(self, x: Matrix) -> dict[int, Array]:
        """What the products are made of, by position."""
        curves = [own for spline in self.splines for own in spline(x).T]
        used = sorted({j for own in self.products for j in own if j >= 0})
        values = dict(zip(used, dense(x[:, used]).T.astype(float), strict=True))
        return values | {-1 - j: own for j, own in enumerate(curves)}

    def __call__(self, x: Matrix) -> Matrix:
        parts, added = self._values(x), np.empty((len(self.products), x.shape[0]))
        for row, own in zip(added, self.products, strict=True):
            row[:] = prod(parts[j] for j in own)
        if sparse.issparse(x):
            return sparse.hstack([x, sparse.csr_array(added.T)], "csr")
        return np.hstack([x, added.T])

    def centred(self, x: Matrix, means: Array) -> Iterator[tuple[int, list[int], Array]]:
        """Each product, less its mean, in parts that do not depend on where its columns have 0.

        ``a b`` is ``(a - A) B + A (b - B) + (a - A) (b - B)`` and a constant, for means A and B.
        Yields the product's place among all terms, the encoded terms of a part, and its values.
        """
        values, first = self._values(x), x.shape[1]
        centre = {j: means[j if j >= 0 else first + self.products.index((j,))] for j in values}
        for place, own in enumerate(self.products, first):
            constant = prod(centre[j] for j in own) - means[place]
            for count in range(1, len(own) + 1):
                for moved in combinations(own, count):
                    part = prod(values[j] - centre[j] if j in moved else centre[j] for j in own)
                    yield place, list(map(self._source, moved)), part + constant * (moved == own)

    def _source(self, position: int) -> int:
        return position if position >= 0 else self._curves[-1 - position][0]

    def expand(self, block: Block) -> Block:
        """The same rows with all their terms, for `Rows.map`."""
        return replace(block, x=self(block.x))

    @cached_property
    def _curves(self) -> list[tuple[int, int]]:
        """For each term of the splines: its column, and its number there from 1."""
        return [(own.column, k) for own in self.splines for k in range(1, len(own.knots) - 1)]

    def factors(self, terms: Sequence[Term]) -> list[tuple[Factor, ...]]:
        """What each product is a term of."""
        return [
            tuple(Factor(terms[self._source(j)].column, curved=j < 0) for j in own)
            for own in self.products
        ]

    def names(self, terms: Sequence[Term]) -> list[str]:
        """Such as ``sex=male:age`` and ``spline(age) 2``."""
        curves = [f"spline({terms[j].column}) {k}" for j, k in self._curves]
        return [
            ":".join(terms[j].name if j >= 0 else curves[-1 - j] for j in own)
            for own in self.products
        ]
