"""The bases that flexible models share: lines, squares and pairs, splines, and kernel features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.rows import Block
from rareratio.tables.schema import Term
from rareratio.terms.blocks import Bumps, Curve, Product, TermBlock
from rareratio.terms.standard import StandardColumns, balanced_weights

#: Each basis holds the one before it, except that only quadratic has every pair.
BASES = ("linear", "quadratic", "spline", "kernel")

_MOST_CURVED_COLUMNS = 40
_MOST_PAIRED_COLUMNS = 300
_MOST_PAIRS = {"quadratic": 1_000, "spline": 60, "kernel": 60}
#: The width of each block of bumps, in standard deviations, and its number of terms.
_BUMPS = ((1.6, 30), (0.8, 45), (0.4, 60))


@dataclass(frozen=True, eq=False)
class Basis:
    """Blocks of terms, as functions of an encoded matrix.

    Each block has a `kind`, a `size`, and the `columns` of the matrix that it reads. `left_out`
    counts the candidates of each kind that showed no sign of mattering.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(50, 2))
    >>> terms = [Term(name, name, "number", 0.0, 1.0) for name in "ab"]
    >>> basis = Basis.fit("quadratic", Block(x, x[:, 0] > 0), terms)
    >>> basis.term_names(["a", "b"]), basis(x).shape
    (['a', 'b', 'a^2', 'b^2', 'a * b'], (50, 5))
    """

    standard: StandardColumns
    blocks: tuple[TermBlock, ...]
    left_out: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def fit(kind: str, sample: Block, terms: Sequence[Term]) -> "Basis":
        """One of `BASES`, from a bounded sample. The kernel basis also needs `with_bumps`.

        Linear and quadratic are exact polynomials in the columns. The others warp and clip the
        columns first. On wide tables the events steer which squares, pairs and splines are made,
        so a permutation test must pass a sample whose events are shuffled.
        """
        curved = kind in ("spline", "kernel")
        standard = StandardColumns.fit(sample, tame=curved)
        blocks: list[TermBlock] = [Product("linear", (j,)) for j in range(len(terms))]
        if kind == "linear" or not terms:
            return Basis(standard, tuple(blocks))
        z, weights = standard(sample.x), balanced_weights(sample)
        contrast = np.where(sample.event, weights, -weights)
        numeric = [j for j, v in enumerate(z.T) if ((v > v.min()) & (v < v.max())).any()]
        most = _MOST_CURVED_COLUMNS if curved else _MOST_PAIRS[kind]
        bent = _most_shifted(z, contrast, numeric, most)
        pairs, unpaired = _best_pairs(z, contrast, terms, _MOST_PAIRS[kind])
        blocks += [Product.fit(z, weights, *pair) for pair in [*((j, j) for j in bent), *pairs]]
        if curved:
            blocks += [curve for j in bent for curve in Curve.fit(z, weights, j)]
        unbent = dict.fromkeys(("square", "rough", "smooth"), len(numeric) - len(bent))
        return Basis(standard, tuple(blocks), {"pair": unpaired, **unbent})

    def with_bumps(self, sample: Block, relevance: Array | None = None, seed: int = 0) -> "Basis":
        """Add kernel features of three widths, on columns weighted by their `relevance`."""
        if relevance is None or not relevance.any():
            relevance = np.ones(sample.x.shape[1])
        if not len(relevance):
            return self
        shares = np.where(relevance > 0.02 * relevance.max(), relevance, 0.0)
        stretch = np.sqrt(shares / shares.sum())
        # Sorting by exponential clocks is a weighted draw without replacement.
        clocks = np.random.default_rng(seed).exponential(size=len(sample))
        z = self.standard(sample.x[np.argsort(clocks / balanced_weights(sample))[:600]])
        bumps = (Bumps.fit(z, stretch / width, size, seed) for width, size in _BUMPS)
        return replace(self, blocks=(*self.blocks, *bumps))

    @cached_property
    def sizes(self) -> Indices:
        return np.array([block.size for block in self.blocks], np.intp)

    @cached_property
    def spans(self) -> list[slice]:
        """Where each block's terms are."""
        ends = np.cumsum(self.sizes).tolist()
        return [slice(end - block.size, end) for end, block in zip(ends, self.blocks, strict=True)]

    @property
    def n_terms(self) -> int:
        return int(self.sizes.sum())

    def block_names(self, names: Sequence[str]) -> list[str]:
        """A name for each block, given the names of the matrix's columns."""
        warped = [warp.name(name) for warp, name in zip(self.standard.warps, names, strict=True)]
        return [block.name(warped) for block in self.blocks]

    def term_names(self, names: Sequence[str]) -> list[str]:
        return [
            name if isinstance(block, Product) else f"{name}[{k}]"
            for name, block in zip(self.block_names(names), self.blocks, strict=True)
            for k in range(block.size)
        ]

    def keeping(self, kept: Mask) -> "Basis":
        dropped = Counter(b.kind for b, keep in zip(self.blocks, kept, strict=True) if not keep)
        blocks = tuple(block for block, keep in zip(self.blocks, kept, strict=True) if keep)
        return Basis(self.standard, blocks, dict(dropped + Counter(self.left_out)))

    def __call__(self, x: Array, dtype: type = float) -> Array:
        """All terms, column-major. They are centred and scaled already."""
        z = self.standard(x)
        result: Array = np.empty((len(z), self.n_terms), dtype, order="F")
        for block, span in zip(self.blocks, self.spans, strict=True):
            result[:, span] = block.terms(z)
        return result

    def expand(self, block: Block) -> Block:
        """The same rows with their terms, for `Rows.map`."""
        return replace(block, x=self(block.x))

    def score(self, x: Array, slopes: Array) -> Array:
        """``self(x) @ slopes``, without the matrix."""
        z, total = self.standard(x), np.zeros(len(x))
        for block, span in zip(self.blocks, self.spans, strict=True):
            total += block.score(z, slopes[span])
        return total

    def effects(self, sample: Block, slopes: Array) -> Array:
        """The standard deviation of each block's part of the score."""
        z, weights = self.standard(sample.x), balanced_weights(sample)
        parts = (b.score(z, slopes[span]) for b, span in zip(self.blocks, self.spans, strict=True))
        return np.sqrt([weights @ (part - weights @ part) ** 2 for part in parts])

    def relevance(self, sample: Block, slopes: Array) -> Array:
        """For each column, the root sum of squares of the effects of the blocks that read it."""
        squares = np.zeros(sample.x.shape[1])
        for block, effect in zip(self.blocks, self.effects(sample, slopes), strict=True):
            squares[list(block.columns)] += effect**2
        return np.sqrt(squares)


def _most_shifted(z: Array, contrast: Array, columns: list[int], most: int) -> list[int]:
    """The columns whose histograms differ most between the events and the other rows."""
    if len(columns) <= most:
        return columns

    def surprise(values: Array) -> float:
        bins = np.clip(1.5 * values + 4, 0, 7).astype(np.intp)
        gaps, noise = np.bincount(bins, contrast), np.bincount(bins, contrast**2)
        return float((gaps[noise > 0] ** 2 / noise[noise > 0] - 1).sum())

    order = np.argsort([-surprise(z[:, j]) for j in columns], kind="stable")
    return sorted(columns[k] for k in order[:most])


def _best_pairs(
    z: Array, contrast: Array, terms: Sequence[Term], most: int
) -> tuple[list[tuple[int, int]], int]:
    """The pairs whose correlation differs most between the sides, and how many others exist."""
    columns = np.array(_most_shifted(z, contrast, list(range(len(terms))), _MOST_PAIRED_COLUMNS))
    owner = np.unique([terms[j].column for j in columns], return_inverse=True)[1]
    first, second = np.nonzero(np.triu(owner[:, None] != owner))
    chosen = np.arange(len(first))
    if len(first) > most:
        centred = z[:, columns]
        for side in (contrast > 0, contrast < 0):
            share = contrast * side
            centred -= np.outer(side, share @ centred / (share.sum() or 1.0))
        weighted = centred * contrast[:, None]
        noise = (weighted**2).T @ centred**2 + 3 * np.mean(contrast**2)
        surprise = ((weighted.T @ centred) ** 2 / noise)[first, second]
        chosen = np.sort(np.argsort(-surprise, kind="stable")[:most])
    pairs = zip(columns[first[chosen]].tolist(), columns[second[chosen]].tolist(), strict=True)
    return list(pairs), len(first) - len(chosen)
