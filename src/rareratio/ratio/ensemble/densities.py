"""A ratio of two parametric densities in the few continuous columns that moved.

Where a Gaussian, a Student or a Gaussian mixture fits each sample, this uses the rows better than
any classifier can.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from rareratio.base.types import Array, Indices
from rareratio.numerics.functions import Function, Sum, chain
from rareratio.numerics.gram import column, dense
from rareratio.numerics.rows import Block
from rareratio.terms.standard import StandardColumns
from rareratio.terms.warps import Warp, blurred_range

_GAUSSIAN, _TAILS = 1e4, (12.0, 7.0, 4.5, 3.0, 2.0)
_MOST_COLUMNS, _MOST_COMPONENTS, _SEARCH_ROWS = 8, 6, 1_500
#: The mean of a smaller component could be one person's row.
_LEAST_SHARE, _FEWEST_MEMBERS = 0.03, 20


@dataclass(frozen=True, eq=False)
class Mixture:
    """Student components with `df` degrees of freedom. Points are the columns of `x`."""

    shares: Array
    means: Array
    whiteners: Array
    df: float

    def components(self, x: Array) -> tuple[Array, Array]:
        """The log density of each component times its share, and the squared distances."""
        width, df = len(x), self.df
        whitened = self.whiteners @ (x - self.means[:, :, None])
        distances = np.einsum("kdn,kdn->kn", whitened, whitened)
        level = np.log(self.shares) + np.log(self.whiteners.diagonal(0, 1, 2)).sum(axis=1)
        level += gammaln((df + width) / 2) - gammaln(df / 2) - width / 2 * np.log(df)
        return level[:, None] - (df + width) / 2 * np.log1p(distances / df), distances

    def __call__(self, rows: Array) -> Array:
        """The log density of each row, up to a constant that depends on the dimension alone."""
        return _log_sum(self.components(rows.T)[0])


def _log_sum(logs: Array) -> Array:
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))


def fit_densities(
    sample: Block, standard: StandardColumns, relevance: Array
) -> tuple[Function, Array] | None:
    """The densities and each row's held-out log ratio, if continuous columns hold the shift."""
    columns = _continuous_shifted(sample.x, relevance)
    if columns is None or np.bincount(sample.event).min() < 10 * len(columns):
        return None
    standard = _elliptical(sample.x, standard, columns)
    z = standard(sample.x).T
    held_out, mixtures = np.zeros(len(sample)), []
    for side, sign in ((sample.event, 1), (~sample.event, -1)):
        x, weights = np.ascontiguousarray(z[:, side]), sample.weights[side]
        mixtures.append(_best_mixture(x, weights))
        held_out += sign * mixtures[-1](z.T)
        held_out[side] -= sign * _optimism(mixtures[-1], x, sample.take(side))
    return chain(standard, Sum(tuple(mixtures), (1.0, -1.0))), held_out


def _continuous_shifted(x: Array, relevance: Array) -> Indices | None:
    order = np.argsort(-relevance, kind="stable")[:_MOST_COLUMNS]
    rows = x[:: 1 + x.shape[0] // 2_000]
    columns = [
        j
        for j in order
        if relevance[j] > 0.1 * relevance.max()
        and np.unique(column(rows, j), return_counts=True)[1].max() <= 0.03 * rows.shape[0]
    ]
    if not columns or (relevance[columns] ** 2).sum() < 0.8 * (relevance**2).sum():
        return None
    return np.sort(columns)


def _elliptical(x: Array, standard: StandardColumns, columns: Indices) -> StandardColumns:
    """Keep logs, which remove skew. Heavy tails are for the Student to model."""
    warps = tuple(standard.warps[j] if standard.warps[j].kind == "log" else Warp() for j in columns)
    low, high = blurred_range(dense(x[:, columns]))
    plain = StandardColumns.of(warps, low=low, high=high, columns=columns)
    below, above = np.quantile(plain(x), [0.16, 0.84], axis=0)
    return replace(plain, centre=(above + below) / 2, scale=(above - below) / 2)


def _best_mixture(x: Array, weights: Array) -> Mixture:
    """The best of one Student and of Gaussian mixtures, chosen on some rows and fitted on all."""
    rows = slice(None, None, 1 + x.shape[1] // _SEARCH_ROWS)
    some, weight = np.ascontiguousarray(x[:, rows]), weights[rows]
    best, merit = _climb(some, weight, np.ones((1, len(weight))), _GAUSSIAN, 1)
    grown, grown_merit, cost = best, merit, 2.0 + len(x) * (len(x) + 3)
    for df in _TAILS:
        student, fit = _climb(some, weight, np.ones((1, len(weight))), df, 5)
        if fit - 2 <= merit:
            break
        best, merit = student, fit - 2
    least = max(_LEAST_SHARE, _FEWEST_MEMBERS / len(weight))
    for extra in range(1, _MOST_COMPONENTS):
        grown, fit = _climb(some, weight, _split(grown, some), _GAUSSIAN, 15)
        if fit - extra * cost <= grown_merit or grown.shares.min() < least:
            break
        grown_merit = fit - extra * cost
        if grown_merit > merit:
            best, merit = grown, grown_merit
    logs = best.components(x)[0]
    steps = 1 if len(best.shares) == 1 and best.df == _GAUSSIAN else 8
    return _climb(x, weights, np.exp(logs - _log_sum(logs)), best.df, steps)[0]


def _split(mixture: Mixture, x: Array) -> Array:
    """Memberships with the bulkiest component cut across its longest axis."""
    logs = mixture.components(x)[0]
    membership = np.exp(logs - _log_sum(logs))
    _, shrinkage, axes = np.linalg.svd(mixture.whiteners)
    k = int(np.argmax(mixture.shares / shrinkage[:, -1] ** 2))
    beyond = membership[k] * (axes[k, -1] @ (x - mixture.means[k][:, None]) > 0)
    membership[k] -= beyond
    return np.vstack([membership, beyond])


def _climb(
    x: Array, weights: Array, membership: Array, df: float, steps: int
) -> tuple[Mixture, float]:
    """Steps of EM, and the log-likelihood. A weak prior keeps every covariance regular."""
    trust, prior = np.ones_like(membership), 0.5 * np.eye(len(x))
    for _ in range(steps):
        mass = membership * weights
        trusted = mass * trust
        total = trusted.sum(axis=1) + 1e-9
        means = trusted @ x.T / total[:, None]
        centred = x - means[:, :, None]
        scatter = (centred * trusted[:, None]) @ centred.transpose(0, 2, 1) + prior
        whiteners = np.linalg.inv(np.linalg.cholesky(scatter / (total[:, None, None] + 1)))
        counts = mass.sum(axis=1) + 1
        mixture = Mixture(counts / counts.sum(), means, whiteners, df)
        logs, distances = mixture.components(x)
        density = _log_sum(logs)
        membership, trust = np.exp(logs - density), (df + len(x)) / (df + distances)
    return mixture, float(weights @ density)


def _optimism(mixture: Mixture, x: Array, rows: Block) -> Array:
    """How much each row, with its cluster, raised its own log density, to first order."""
    logs, distances = mixture.components(x)
    membership = np.exp(logs - _log_sum(logs))
    trust = (mixture.df + len(x)) / (mixture.df + distances)
    felt = trust * distances
    influence = trust * felt + (felt**2 - 2 * felt + len(x)) / 2 + 1
    counts, weights = membership @ rows.weights + 2, rows.by_cluster(rows.weights)
    return np.minimum(weights * (membership**2 * influence / counts[:, None]).sum(axis=0), 3.0)
