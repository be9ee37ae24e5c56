"""Curved terms that people can read: warped columns, and straight stretches between knots."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.gram import dense
from rareratio.numerics.rows import Block
from rareratio.tables.schema import Term
from rareratio.terms.standard import StandardColumns
from rareratio.terms.warps import Warp, blurred, choose_warps

_MOST_STRETCHES, _MOST_PER_COLUMN, _FEWEST_PER_COLUMN = 320, 16, 3
_EVENTS_PER_STRETCH = 8
#: Sparser columns stay as they are, since a curved term is dense.
_LEAST_DENSITY = 0.3
_MOST_CURVED_COLUMNS = 300


@dataclass(frozen=True, eq=False)
class Curves(StandardColumns):
    """Warped and clipped copies of the `columns`, in their own units.

    A term with finite bounds is a stretch: its coefficient is the extra slope between them.
    """

    columns: Indices

    @staticmethod
    def linear(n_terms: int) -> "Curves":
        ones = np.ones(n_terms)
        bound = np.inf * ones
        return Curves((Warp(),) * n_terms, -bound, bound, 0 * ones, ones, np.arange(n_terms))

    @staticmethod
    def candidates(sample: Block, terms: Sequence[Term], usable: Mask) -> "Curves":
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
        own = zip(whole.columns, whole.warps, whole.low, whole.high, strict=True)
        sources, chosen, low, high = zip(*own, *more, strict=True)
        ones = np.ones(len(chosen))
        return Curves(chosen, np.array(low), np.array(high), 0 * ones, ones, np.array(sources))

    @property
    def stretches(self) -> Mask:
        return np.isfinite(self.low)

    @property
    def tamest(self) -> Indices:
        """One term for each source: the warped one, if there is one."""
        replaced = np.isin(self.columns, self.columns[self.warped]) & ~self.changed
        return np.flatnonzero(~self.stretches & ~replaced)

    def names(self, terms: Sequence[Term]) -> tuple[str, ...]:
        return tuple(
            warp.name(terms[source].name)
            if np.isinf(low)
            else _stretch_name(terms[source], low, high)
            for source, warp, low, high in zip(
                self.columns, self.warps, self.low, self.high, strict=True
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
        values, place, counts = np.unique(column, return_inverse=True, return_counts=True)
        reach = np.cumsum(np.bincount(place, weights))
        found = np.unique(blurred(values, counts)[np.searchsorted(reach, levels)])
        # One stretch adds nothing, unless it sets aside stray values, such as a code of 999.
        has_strays = np.ptp(found) < np.ptp(column)
        knots.append(found if len(found) > 2 or has_strays else found[:0])
    return knots
