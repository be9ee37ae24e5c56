"""The families of terms in which the two-sample test looks for a shift. None sees the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from rareratio.base.types import Array, Indices, Matrix
from rareratio.numerics.gram import dense
from rareratio.ratio.minor_levels import major_terms, minor_levels
from rareratio.tables.schema import Term
from rareratio.terms.blocks import Bumps

_KNOTS = 100
#: The frequencies of the cosines of a column's ranks, which show bumps, gaps and steps.
_WAVES = (3, 4, 5, 6)
#: Every term is probed alone, but only so many together.
_MOST_JOINT_TERMS, _MOST_PAIRS = 200, 600
#: The width of each family of kernel terms, as a share of the rows' spread, and its size.
_KERNELS = ((1.0, 40), (0.4, 40))
#: Prior variances of a shift, in squared standard errors, near where one starts to show: for a
#: term that shifts alone, a family that shifts together, and the leading kernel term.
_ALONE, _TOGETHER, _LEADING = 6.0, 4.0, 2.0
#: The log of the prior odds that a family has not moved.
_ODDS_AGAINST = 1.0


@dataclass(frozen=True, eq=False)
class Probes:
    """Means, spreads, shapes and pairs of the columns' normal scores, and kernel terms.

    Means are probed in the ranks and after whitening, since a shift may follow the columns'
    correlation or cut across it. Spreads are probed in the tails and near the middle. The small
    levels of wide categories are a family of their own, and only the `major` terms make the others.
    """

    major: Indices
    minor: Indices
    minor_units: Array
    scores: dict[int, tuple[Array, Array]]
    centre: Array
    scale: Array
    curved: Indices
    joint: Indices
    whitening: Array
    pairs: tuple[Indices, Indices]
    kernels: tuple[Bumps, ...]
    #: The standard deviations of each family's terms.
    units: tuple[Array, ...] = ()

    @staticmethod
    def fit(x: Array, terms: Sequence[Term]) -> "Probes":
        """From rows of both samples, in random order."""
        major, minor = major_terms(terms), np.flatnonzero(minor_levels(terms))
        apart = major, minor, np.array([terms[j].sd for j in minor.tolist()], np.float32)
        x, terms = dense(x[:, major]), [terms[j] for j in major.tolist()]
        scores = {j: _normal_scores(x[:, j]) for j, t in enumerate(terms) if not t.is_indicator}
        z = _scored(x, scores)
        centre, scale = z.mean(axis=1, keepdims=True), _spread(z)
        joint = np.sort(np.argsort(-z.var(axis=1).round(2), kind="stable")[:_MOST_JOINT_TERMS])
        z = ((z - centre) / scale)[joint]
        curved = np.array([j for j, (knots, _) in scores.items() if len(knots) > 2], np.intp)
        pairs = _pairs([terms[j] for j in joint])
        stretch, sizes = np.ones(len(z)) / np.sqrt(len(z)), _KERNELS if len(z) else ()
        kernels = tuple(Bumps.fit(z.T, range(len(z)), stretch / w, size) for w, size in sizes)
        probes = Probes(*apart, scores, centre, scale, curved, joint, _whitening(z), pairs, kernels)
        return replace(probes, units=tuple(map(_spread, probes._families(x))))

    def terms(self, x: Array) -> Array:
        """One row for each term, of variance about 1."""
        terms = np.vstack(self._families(dense(x[:, self.major])), dtype=np.float32)
        terms /= np.vstack(self.units, dtype=np.float32)
        return terms

    def level_sums(self, members: Matrix, x: Matrix) -> Array:
        """For each group of `members`, its sum of the minor levels, which follow the `terms`."""
        return dense(members @ x[:, self.minor]).astype(np.float32) / self.minor_units

    def _families(self, x: Array) -> list[Array]:
        z = (_scored(x, self.scores) - self.centre) / self.scale
        ranks, white = np.tanh(0.8 * z), self.whitening @ z[self.joint]
        bounded = np.tanh(white / 2).astype(np.float32)
        spreads = z[self.curved] ** 2, np.exp(-(z[self.curved] ** 2) / 2)
        pairs = bounded[self.pairs[0]] * bounded[self.pairs[1]]
        bumps = [kernel.at(z[self.joint].T).T for kernel in self.kernels]
        angles = (np.pi / 2 * (1 + ranks[self.curved])).astype(np.float32)
        waves = np.vstack([np.cos(frequency * angles) for frequency in _WAVES])
        return [ranks, white, *spreads, waves, pairs, *bumps]

    def evidence(self, shifts: Array) -> Array:
        """A log Bayes factor for each column of `shifts`, the terms' gaps in standard errors.

        Each family may or may not have moved, in a few terms or in all of them.
        """
        ends = np.cumsum([len(unit) for unit in self.units])
        *families, levels = np.split(shifts.astype(float) ** 2, ends)
        plain = len(families) - len(self.kernels)
        found = [_few_or_all(squares) for squares in families[:plain]]
        for squares, unit in zip(families[plain:], self.units[plain:], strict=True):
            found.append(_log_factors(squares, _LEADING * (unit / unit.max()) ** 2).sum(axis=0))
        found += [_few_or_all(levels)] if len(levels) else []
        return np.logaddexp(found, _ODDS_AGAINST).sum(axis=0)


def _log_factors(squares: Array, variance: Array | float) -> Array:
    return (squares * (variance / (1 + variance)) - np.log1p(variance)) / 2


def _few_or_all(squares: Array) -> Array:
    if not len(squares):
        return np.zeros(squares.shape[1])
    share, alone = min(0.5, 1.5 / len(squares)), np.minimum(_log_factors(squares, _ALONE), 500)
    few = np.log(1 - share + share * np.exp(alone)).sum(axis=0)
    together = _log_factors(squares, _TOGETHER / np.sqrt(len(squares))).sum(axis=0)
    return np.logaddexp(few, together) - np.log(2)


def _normal_scores(values: Array) -> tuple[Array, Array]:
    """Knots among the distinct values, and the normal quantile of each one's middle rank."""
    distinct, counts = np.unique(values, return_counts=True)
    scores = ndtri((np.cumsum(counts) - counts / 2) / len(values))
    kept = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _KNOTS)))
    kept = np.union1d(kept, np.maximum(kept - 1, 0))
    return distinct[kept], scores[kept]


def _scored(x: Array, scores: dict[int, tuple[Array, Array]]) -> Array:
    z = np.array(x.T, order="C")
    for j, (knots, values) in scores.items():
        z[j] = np.interp(z[j], knots, values)
    return z


def _spread(terms: Array) -> Array:
    spread = terms.std(axis=1, keepdims=True)
    return np.where(spread > 1e-6, spread, 1.0)


def _whitening(z: Array) -> Array:
    """The symmetric root, which keeps each whitened column closest to its own."""
    variances, axes = np.linalg.eigh(z @ z.T / z.shape[1])
    return axes / np.sqrt(np.maximum(variances, 0) + 0.02) @ axes.T


def _pairs(terms: Sequence[Term]) -> tuple[Indices, Indices]:
    owner = np.unique([term.column for term in terms], return_inverse=True)[1]
    first, second = np.nonzero(np.triu(owner[:, None] != owner))
    chosen = np.random.default_rng(0).permutation(len(first))[:_MOST_PAIRS]
    return first[chosen], second[chosen]
