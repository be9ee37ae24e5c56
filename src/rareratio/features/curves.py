"""Curved terms that people can read: warped columns, and straight stretches between knots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.features.encoder import Term
from rareratio.features.warps import Warp, choose_warps
from rareratio.numerics.gram import dense
from rareratio.numerics.rows import Block

_MOST_STRETCHES, _MOST_PER_COLUMN, _FEWEST_PER_COLUMN = 320, 16, 3
_EVENTS_PER_STRETCH = 8
#: Sparser columns stay as they are, since a curved term is dense.
_LEAST_DENSITY = 0.3
_MOST_CURVED_COLUMNS = 300


@dataclass(frozen=True, eq=False)
class Curves:
    """Term j is ``warps[j](clip(x[:, sources[j]], low[j], high[j]))``.

    A term with finite bounds is a stretch: its coefficient is the extra slope between them.
    """

    sources: Indices
    warps: tuple[Warp, ...]
    low: Array
    high: Array

    @staticmethod
    def linear(n_terms: int) -> "Curves":
        bound = np.full(n_terms, np.inf)
        return Curves(np.arange(n_terms), (Warp(),) * n_terms, -bound, bound)

    @staticmethod
    def fit(sample: Block, terms: Sequence[Term], usable: Mask) -> "Curves":
        """Every term, then a warp of each skewed one, then the stretches of the numeric ones."""
        whole = Curves.linear(len(terms))
        numeric = usable & np.array([not term.is_indicator for term in terms], bool)
        if sparse.issparse(sample.x):
            numeric &= (sample.x != 0).sum(axis=0) > _LEAST_DENSITY * len(sample)
        if not 0 < numeric.sum() <= _MOST_CURVED_COLUMNS:
            return whole
        (positions,) = numeric.nonzero()
        x = dense(sample.x[:, positions])
        warps = zip(positions, choose_warps(x, sample.event, sample.weight), strict=True)
        more = [(j, warp, -np.inf, np.inf) for j, warp in warps if warp.kind != "identity"]
        for j, knots in zip(positions, _knots(x, sample), strict=True):
            more += [(j, Warp(), low, high) for low, high in pairwise(knots)]
        own = zip(whole.sources, whole.warps, whole.low, whole.high, strict=True)
        sources, chosen, low, high = zip(*own, *more, strict=True)
        return Curves(np.array(sources), chosen, np.array(low), np.array(high))

    @property
    def stretches(self) -> Mask:
        return np.isfinite(self.low)

    @property
    def tamest(self) -> Indices:
        """One term for each source: the warped one, if there is one."""
        replaced = np.isin(self.sources, self.sources[self.warped]) & ~self.bent
        return np.flatnonzero(~self.stretches & ~replaced)

    def take(self, kept: Indices) -> "Curves":
        warps = tuple(self.warps[j] for j in kept)
        return replace(
            self, sources=self.sources[kept], warps=warps, low=self.low[kept], high=self.high[kept]
        )

    @cached_property
    def warped(self) -> Indices:
        return np.flatnonzero([warp.kind != "identity" for warp in self.warps])

    @cached_property
    def bent(self) -> Mask:
        """Which terms differ from their source."""
        return self.stretches | np.isin(np.arange(len(self.low)), self.warped)

    def __call__(self, x: Matrix) -> Matrix:
        if not sparse.issparse(x):
            terms = np.asarray(x.take(self.sources, axis=1), float)
            np.clip(terms, self.low, self.high, out=terms)
            for j in self.warped:
                terms[:, j] = self.warps[j](terms[:, j])
            return terms
        bent, plain = np.flatnonzero(self.bent), np.flatnonzero(~self.bent)
        if not len(bent):
            return x[:, self.sources]
        if 4 * len(bent) > len(self.sources):  # too full to gain from staying sparse
            return self(x.toarray())
        read, sources = np.unique(self.sources[bent], return_inverse=True)
        curved = replace(self.take(bent), sources=sources)(x[:, read].toarray())
        joined = sparse.hstack([x[:, self.sources[plain]], sparse.csr_array(curved)], format="csr")
        return joined[:, np.argsort(np.append(plain, bent))]

    def names(self, terms: Sequence[Term]) -> tuple[str, ...]:
        return tuple(
            warp.name(terms[source].name)
            if np.isinf(low)
            else _stretch_name(terms[source], low, high)
            for source, warp, low, high in zip(
                self.sources, self.warps, self.low, self.high, strict=True
            )
        )


def _stretch_name(term: Term, low: float, high: float) -> str:
    if term.kind == "date":
        unit = "D" if high - low > 3 else "s"
        ends = [
            np.datetime64(round(day * 86_400), "s").astype(f"M8[{unit}]") for day in (low, high)
        ]
        return f"{term.name} from {ends[0]} to {ends[1]}"
    digits = max(4, 2 + int(np.log10(max(abs(low), abs(high)) / (high - low))))
    ends = [float(f"{end:.{digits}g}") for end in (low, high)]
    return f"{term.name} from {ends[0]:.15g} to {ends[1]:.15g}"


def _knots(x: Array, sample: Block) -> list[Array]:
    """Quantiles of each column with events and non-events counting equally.

    That puts knots where the risk changes, which for rare events is mostly in a tail.
    """
    side = sample.event.astype(np.intp)
    weights = sample.weights / (2 * np.bincount(side, sample.weight)[side])
    room = min(_MOST_STRETCHES // x.shape[1], np.bincount(side).min() // _EVENTS_PER_STRETCH)
    # The odd ends keep a level from falling exactly between two rows, where rounding would decide.
    levels = np.linspace(
        0.010001, 0.990003, np.clip(room, _FEWEST_PER_COLUMN, _MOST_PER_COLUMN) + 1
    )
    knots = []
    for column in x.T:
        order = np.argsort(column)
        found = np.unique(column[order[np.searchsorted(np.cumsum(weights[order]), levels)]])
        # One stretch adds nothing, unless it sets aside stray values, such as a code of 999.
        has_strays = np.ptp(found) < np.ptp(column)
        knots.append(found if len(found) > 2 or has_strays else found[:0])
    return knots
