"""The basis that all flexible models share: blocks of lines, levels, curves, pairs and bumps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.numerics.rows import Block
from rareratio.tables.schema import Term
from rareratio.terms.blocks import Bumps, Curve, Product, TermBlock, is_sparse, sides
from rareratio.terms.inputs import Inputs
from rareratio.terms.standard import StandardColumns, balanced_weights
from rareratio.terms.variables import Variables

#: Each basis holds the one before it, except that only quadratic has every pair.
BASES = ("linear", "quadratic", "spline", "kernel")

_MOST_CURVED_COLUMNS = 40
_MOST_PAIRED_COLUMNS = 300
_MOST_PAIRS = {"quadratic": 1_000, "spline": 60, "kernel": 60}
#: The width of each block of bumps, in standard deviations, and its number of terms.
_BUMPS = ((1.6, 30), (0.8, 45), (0.4, 60))


@dataclass(frozen=True, eq=False)
class Basis:
    """Blocks of terms, as functions of an encoded matrix, which may be sparse.

    Each block has a `kind`, a `size`, and the `columns` of the matrix that it reads. `left_out`
    counts the candidates of each kind that showed no sign of mattering.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(50, 2))
    >>> terms = [Term(name, name, "number", 0.0, 1.0) for name in "ab"]
    >>> basis = Basis.fit("quadratic", Block(x, x[:, 0] > 0), terms)
    >>> [block.kind for block in basis.blocks], basis(x).shape
    (['linear', 'linear', 'square', 'square', 'pair'], (50, 5))
    """

    standard: StandardColumns
    blocks: tuple[TermBlock, ...]
    left_out: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def fit(kind: str, sample: Block, terms: Sequence[Term], *, by_level: bool = False) -> "Basis":
        """One of `BASES`, from a bounded sample. The kernel basis also needs `with_bumps`.

        Linear and quadratic are exact polynomials in the columns. The others warp and clip the
        columns first. On wide tables the events steer which squares, pairs and splines are made,
        so a permutation test must pass a sample whose events are shuffled.
        """
        variables = Variables.of(sample, terms, tame=kind in ("spline", "kernel"))
        return Basis.of(kind, variables, by_level=by_level)

    @staticmethod
    def of(kind: str, variables: Variables, *, by_level: bool = False) -> "Basis":
        """A category is one block, or `by_level` a line for each of its indicators."""
        z, weights, narrow = variables.z, variables.weights, variables.narrow
        lines = np.flatnonzero(narrow).tolist() if by_level else variables.numbers
        blocks: list[TermBlock] = [Product("linear", (j,)) for j in lines]
        blocks += [own for own in variables.categories if is_sparse(own) or not by_level]
        basis = Basis(z.standard, tuple(sorted(blocks, key=lambda block: block.columns[0])))
        if kind == "linear" or not narrow.any():
            return basis
        most = _MOST_PAIRS[kind] if kind == "quadratic" else _MOST_CURVED_COLUMNS
        bent = _most_shifted(variables, variables.curved, most)
        pairs, unpaired = _best_pairs(variables, _MOST_PAIRS[kind])
        products = [Product.fit(z, weights, *pair) for pair in [*((j, j) for j in bent), *pairs]]
        unbent = len(variables.curved) - len(bent)
        basis = basis.plus(products, {"square": unbent, "pair": unpaired})
        return basis if kind == "quadratic" else basis.plus(*curves(variables))

    def plus(self, blocks: Sequence[TermBlock], left_out: dict[str, int] | None = None) -> "Basis":
        return Basis(self.standard, (*self.blocks, *blocks), self.left_out | (left_out or {}))

    def with_bumps(self, sample: Block, relevance: Array | None = None, seed: int = 0) -> "Basis":
        """Add kernel features of three widths, on columns weighted by their `relevance`."""
        (columns,) = np.nonzero(np.isfinite(self.standard.low))  # all but those that stay sparse
        if not len(columns):
            return self
        shares = np.ones(len(columns))
        if relevance is not None and relevance[columns].any():
            shares = relevance[columns] * (relevance[columns] > 0.02 * relevance[columns].max())
        used, stretch = columns[shares > 0].tolist(), np.sqrt(shares[shares > 0] / shares.sum())
        # Sorting by exponential clocks is a weighted draw without replacement.
        clocks = np.random.default_rng(seed).exponential(size=len(sample))
        drawn = sample.x[np.argsort(clocks / balanced_weights(sample))[:600]]
        z = Inputs(drawn, self.standard).columns(used)
        return self.plus([Bumps.fit(z, used, stretch / width, n, seed) for width, n in _BUMPS])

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

    def of_kind(self, *kinds: str) -> Mask:
        return np.array([block.kind in kinds for block in self.blocks], bool)

    def by_block(self, values: Array) -> Array:
        """Sums over each block's terms, along the last axis."""
        if not self.n_terms:
            return np.zeros((*values.shape[:-1], len(self.blocks)))
        return np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes, axis=-1)

    def keeping(self, kept: Mask) -> "Basis":
        dropped = Counter(b.kind for b, keep in zip(self.blocks, kept, strict=True) if not keep)
        blocks = tuple(block for block, keep in zip(self.blocks, kept, strict=True) if keep)
        return Basis(self.standard, blocks, dict(dropped + Counter(self.left_out)))

    def __call__(self, x: Matrix) -> Matrix:
        """All terms, column-major, or sparse if those of some block are."""
        z = Inputs(x, self.standard)
        if any(map(is_sparse, self.blocks)):
            return sparse.hstack([sparse.csr_array(b.terms(z)) for b in self.blocks], "csr")
        result: Array = np.empty((len(z), self.n_terms), order="F")
        for block, span in zip(self.blocks, self.spans, strict=True):
            result[:, span] = block.terms(z)
        return result

    def expand(self, block: Block) -> Block:
        """The same rows with their terms, for `Rows.map`."""
        return replace(block, x=self(block.x))

    def parts(self, x: Matrix, slopes: Array) -> Iterator[tuple[int, int, Array]]:
        """Each score of (K, terms) `slopes`, each block that it uses, and that block's part."""
        z = Inputs(x, self.standard)
        for k, b in zip(*np.nonzero(self.by_block(np.abs(slopes))), strict=True):
            yield k, b, self.blocks[b].score(z, slopes[k, self.spans[b]])

    def score(self, x: Matrix, slopes: Array) -> Array:
        """``self(x) @ slopes``, without the matrix."""
        total = np.zeros((1 if slopes.ndim == 1 else slopes.shape[1], x.shape[0]))
        for k, _, part in self.parts(x, np.atleast_2d(slopes.T)):
            total[k] += part
        return total[0] if slopes.ndim == 1 else total.T

    def effects(self, sample: Block, slopes: Array) -> Array:
        """The standard deviation of each block's part of one score."""
        weights, found = balanced_weights(sample), np.zeros(len(self.blocks))
        for _, b, part in self.parts(sample.x, slopes[None]):
            found[b] = np.sqrt(weights @ (part - weights @ part) ** 2)
        return found

    def relevance(self, sample: Block, slopes: Array) -> Array:
        """For each column, the root sum of squares of the effects of the blocks that read it.

        The indicators of a category share its effect.
        """
        squares = np.zeros(sample.x.shape[1])
        for block, effect in zip(self.blocks, self.effects(sample, slopes), strict=True):
            for side in sides(block):
                squares[list(side)] += effect**2 / len(side)
        return np.sqrt(squares)


def curves(variables: Variables) -> tuple[list[Curve], dict[str, int]]:
    """The splines of the numbers that promise most, and how many of each kind were not made."""
    bent = _most_shifted(variables, variables.curved, _MOST_CURVED_COLUMNS)
    blocks = [curve for j in bent for curve in Curve.fit(*variables.knots(j), j)]
    return blocks, dict.fromkeys(("rough", "smooth"), len(variables.curved) - len(bent))


def _contrast(variables: Variables) -> Array:
    return np.where(variables.event, variables.weights, -variables.weights)


def _most_shifted(variables: Variables, columns: list[int], most: int) -> list[int]:
    """The columns whose histograms differ most between the events and the other rows."""
    if len(columns) <= most:
        return columns
    contrast = _contrast(variables)

    def surprise(values: Array) -> float:
        bins = np.clip(1.5 * values + 4, 0, 7).astype(np.intp)
        gaps, noise = np.bincount(bins, contrast), np.bincount(bins, contrast**2)
        return float((gaps[noise > 0] ** 2 / noise[noise > 0] - 1).sum())

    order = np.argsort([-surprise(variables.z.column(j)) for j in columns], kind="stable")
    return sorted(columns[k] for k in order[:most])


def _best_pairs(variables: Variables, most: int) -> tuple[list[tuple[int, int]], int]:
    """The pairs whose correlation differs most between the sides, and how many others exist."""
    narrow, contrast = np.flatnonzero(variables.narrow).tolist(), _contrast(variables)
    columns = np.array(_most_shifted(variables, narrow, _MOST_PAIRED_COLUMNS))
    owner = np.unique([variables.terms[j].column for j in columns], return_inverse=True)[1]
    first, second = np.nonzero(np.triu(owner[:, None] != owner))
    chosen = np.arange(len(first))
    if len(first) > most:
        centred = variables.z.columns(columns.tolist())
        for side in (contrast > 0, contrast < 0):
            share = contrast * side
            centred -= np.outer(side, share @ centred / (share.sum() or 1.0))
        weighted = centred * contrast[:, None]
        noise = (weighted**2).T @ centred**2 + 3 * np.mean(contrast**2)
        surprise = ((weighted.T @ centred) ** 2 / noise)[first, second]
        chosen = np.sort(np.argsort(-surprise, kind="stable")[:most])
    pairs = zip(columns[first[chosen]].tolist(), columns[second[chosen]].tolist(), strict=True)
    return list(pairs), len(first) - len(chosen)
