"""Fisher scoring for K scores, each on a changing subset of a basis's terms, on rows in memory.

A Hessian costs as much as dozens of gradients here, and it only has to guide the steps. So it is
taken seldom, and in single precision on long samples. A row's outcome depends on its scores through
one number, so its information has rank one, and several scores need just one matrix product.
Only the few rows with a recorded cause need more.
"""

from copy import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.fitting.observations import left_out_change
from rareratio.numerics.losses import Bernoulli, Loss
from rareratio.numerics.rows import Block

_MOST_DOUBLE_ROWS = 1_000
#: The ridge weight that keeps an intercept finite when its score explains nothing.
INTERCEPT_RIDGE = 1e-4
#: The least share of a row's information that is left without the row.
_LEAST_SLACK = 0.2
_EXTRA_RIDGES = (0.0, *np.geomspace(1e-5, 10, 7))


class WorkingSet:
    """Coefficients of shape (K, 1 + terms), of which only the `chosen` ones may be non-zero.

    The `hessian` is that of the chosen terms that are dense, whose flat positions are `dense`. Of
    sparse terms only the `diagonal` is kept. Methods replace arrays and never change them, so a
    shallow copy is a fit of its own.
    """

    coef: Array
    chosen: Mask
    hessian: Array

    def __init__(self, sample: Block, loss: Loss, intercepts: Array) -> None:
        self.sample, self.loss = sample, loss
        self.dtype: Any = np.float32 if len(sample) > _MOST_DOUBLE_ROWS else np.float64
        #: Runs of terms, each with a row for every term. The first is the intercept.
        self._runs: list[Matrix] = [np.ones((1, len(sample)), self.dtype)]
        self._squares: list[Matrix] = [_squared(self._runs[0])]
        self.restart(intercepts[:, None], np.ones((len(intercepts), 1), bool))

    def extend(self, runs: list[Matrix]) -> None:
        """Further terms, which are not yet chosen."""
        self._runs, self._squares = self._runs + runs, [*self._squares, *map(_squared, runs)]
        more = ((0, 0), (0, sum(run.shape[0] for run in runs)))
        self.coef, self.chosen = np.pad(self.coef, more), np.pad(self.chosen, more)

    def terms(self, positions: Indices, out: Array | None = None) -> Array:
        """The dense terms at these sorted positions, with a row for each."""
        out = np.empty((len(positions), len(self.sample)), self.dtype) if out is None else out
        for start, run in zip(self._starts, self._runs, strict=False):
            first, last = np.searchsorted(positions, [start, start + run.shape[0]])
            if last > first:
                run.take(positions[first:last] - start, axis=0, out=out[first:last], mode="clip")
        return out

    @property
    def _starts(self) -> Indices:
        return np.cumsum([0, *(run.shape[0] for run in self._runs)])

    def restart(self, coef: Array, chosen: Mask) -> None:
        """Take these coefficients, of any number of scores. `expand` must come before `solve`."""
        self.chosen, dense = chosen, chosen.copy()
        #: For each matrix of chosen terms: its score, its terms' positions, and the matrix.
        self._sparse: list[tuple[Any, Any, Matrix]] = []
        for start, run in zip(self._starts, self._runs, strict=False):
            if sparse.issparse(run):
                span = slice(start, start + run.shape[0])
                self._sparse += [(k, span, run) for k in np.flatnonzero(chosen[:, start])]
                dense[:, span] = False
        self.dense = dense
        self._x = np.empty((dense.sum(), len(self.sample)), self.dtype)
        own = np.split(self._x, np.cumsum(dense.sum(axis=1))[:-1])
        positions = map(np.flatnonzero, dense)
        self._parts: list[tuple[Any, Any, Matrix]] = [
            (k, at, self.terms(at, own[k])) for k, at in enumerate(positions)
        ]
        self.move_to(coef * chosen)

    def drop(self, dropped: Mask) -> None:
        """Set some coefficients to zero for good. The Hessian of the rest is kept."""
        if (dropped & self.chosen).any():
            staying = ~dropped[self.dense]
            self.hessian = self.hessian[np.ix_(staying, staying)]
            self.restart(self.coef, self.chosen & ~dropped)

    def _times(self, coef: Array) -> Array:
        """The (K, n) scores of these coefficients."""
        scores = np.zeros((len(coef), len(self.sample)))
        for k, at, terms in (*self._parts, *self._sparse):
            scores[k] += coef[k, at].astype(self.dtype) @ terms
        return scores

    def sums(self, values: Array) -> Array:
        """The sum over the rows of each chosen term times its score's (K, n) `values`."""
        result, values = np.zeros(self.coef.shape), _without_denormals(values, self.dtype)
        for k, at, terms in (*self._parts, *self._sparse):
            result[k, at] = terms @ values[k]
        return result

    def term_sums(self, values: Array) -> Array:
        """The sum over the rows of every term times these values."""
        return np.concatenate([run @ values.astype(self.dtype) for run in self._runs], dtype=float)

    def _with_offset(self, scores: Array) -> Array:
        return (scores if self.sample.offset is None else scores + self.sample.offset).T

    def _evaluate(self, scores: Array, order: int) -> Any:
        return self.loss.log_likelihood(self._with_offset(scores), self.sample, order)

    def move_to(self, coef: Array, scores: Array | None = None, rows: Any = None) -> None:
        self.coef, self.scores = coef, self._times(coef) if scores is None else scores
        rows = rows or self._evaluate(self.scores, 1)
        self.row_losses, self._gradient = -rows.value, rows.gradient.T
        self.residuals = self.sample.weights * self._gradient
        self.value = float(self.sample.weights @ self.row_losses)
        self._roots: list[Array] = []

    @property
    def _all_roots(self) -> list[Array]:
        """Each row's information is the sum of the outer products of these (K, n) arrays."""
        if self._roots:
            return self._roots
        if isinstance(self.loss, Bernoulli) and "cause" not in self.sample.values:
            # With two outcomes, the information is the squared gradient times the odds of the one
            # that was seen.
            against = np.maximum(np.expm1(np.minimum(self.row_losses, 700.0)), 1e-15)
            self._roots = [np.abs(self._gradient) * np.sqrt(self.sample.weights / against)]
        else:
            z = self._with_offset(self.scores)
            values = {name: own for name, own in self.sample.values.items() if name != "cause"}
            rows: Any = self.loss.log_likelihood(z, replace(self.sample, values=values), 2)
            total = np.maximum(-self.sample.weights * rows.hessian.T.sum(axis=(0, 1)), 0.0)
            slopes = np.abs(rows.gradient.T) + 1e-300
            self._roots = [slopes / slopes.sum(axis=0) * np.sqrt(total)]
            if "cause" in self.sample.values:
                self._roots += list(cast(Bernoulli, self.loss).cause_roots(z, self.sample))
        return self._roots

    @property
    def roots(self) -> Array:
        """The information in a row's outcome is the outer product of its K roots."""
        return self._all_roots[0]

    @property
    def curvature(self) -> Array:
        """Each row's information on each score, of shape (K, n)."""
        return sum((own**2 for own in self._all_roots[1:]), self.roots**2)

    def screen(self) -> tuple[Array, Array]:
        """The curvature and slope of the log-likelihood in each term, with just an intercept."""
        curvature = _without_denormals(self.curvature, self.dtype).T
        both = np.hstack([curvature, _without_denormals(self.residuals, self.dtype).T])
        sums, slopes = np.split(np.vstack([run @ both for run in self._runs]).T.astype(float), 2)
        squares = np.vstack([run @ curvature for run in self._squares]).T
        means = sums / (sums[:, :1] + 1e-300)
        return np.maximum(squares - sums * means, 0.0), slopes - slopes[:, :1] * means

    def _rooted(self, roots: Array, rows: Indices | slice = slice(None)) -> Array:
        """The dense terms of some rows, each times the root of its score."""
        terms = self._x if isinstance(rows, slice) else self._x.take(rows, axis=1)
        result, start = np.empty_like(terms) if terms is self._x else terms, 0
        for root, used in zip(
            _without_denormals(roots[:, rows], self.dtype), self.dense, strict=True
        ):
            span = slice(start, start := start + int(used.sum()))
            np.multiply(terms[span], root, out=result[span])
        return result

    def expand(self) -> None:
        """Take the Hessian here."""
        self.hessian = np.zeros((len(self._x),) * 2)
        for roots in self._all_roots:
            rows = np.flatnonzero(np.abs(roots).sum(axis=0) > 1e-4)
            few = 4 * len(rows) < 3 * len(self.sample)
            rooted = self._rooted(roots, rows if few else slice(None))
            self.hessian += rooted @ rooted.T
        self.hessian.flat[:: len(self._x) + 1] *= 1 + 20 * float(np.finfo(self.dtype).eps)
        self.diagonal = np.zeros(self.coef.shape)
        for k, at, terms in self._sparse:
            self.diagonal[k, at] = terms.power(2) @ self.curvature[k]

    def _factor(self, ridge: Array) -> Array:
        """The Cholesky factor of the penalised Hessian, with more ridge if rounding needs it."""
        for extra in _EXTRA_RIDGES:
            precision = self.hessian.copy()
            precision.flat[:: len(precision) + 1] += (
                ridge[self.dense] + extra * self.hessian.diagonal()
            )
            factor, failed = lapack.dpotrf(precision.T, lower=True, overwrite_a=True)
            if not failed:
                break
        return factor

    def covariance(self, ridge: Array) -> Array:
        """Of the dense coefficients, under this (K, 1 + terms) ridge."""
        lower = lapack.dpotri(self._factor(ridge), lower=True, overwrite_c=True)[0]
        lower.flat[:: len(lower) + 1] /= 2
        return lower + lower.T

    def _newton_step(self, factor: Array, ridge: Array, gradient: Array) -> Array:
        """Sparse terms need conjugate gradients, for which the usual step is the preconditioner."""

        def roughly(values: Array) -> Array:
            values = values.reshape(ridge.shape)
            step = self.chosen * values / (self.diagonal + ridge)
            step[self.dense] = lapack.dpotrs(factor, values[self.dense], lower=True)[0]
            return step

        def curvature(step: Array) -> Array:
            step = step.reshape(ridge.shape)
            change = self._times(step)
            along = np.sum([own * (own * change).sum(axis=0) for own in self._all_roots], axis=0)
            return self.sums(along) + ridge * step

        if not self._sparse:
            return roughly(gradient)
        matrix, guide = (
            LinearOperator((ridge.size,) * 2, f, dtype=float) for f in (curvature, roughly)
        )
        return cg(matrix, gradient.ravel(), M=guide, rtol=0.01, maxiter=20)[0].reshape(ridge.shape)

    def solve(self, ridge: Array, tolerance: float, most_steps: int, reuse: int = 3) -> None:
        """Minimise loss plus ridge. Each Hessian, the last one first, serves `reuse` steps."""
        for count in range(most_steps):
            if count % reuse == 0:
                if count:
                    self.expand()
                factor = self._factor(ridge)
            gradient = self.sums(self.residuals) - ridge * self.coef
            step = self._newton_step(factor, ridge, gradient)
            promise = float(np.vdot(gradient, step))
            if promise < 2 * tolerance or not self._advance(ridge, step, promise):
                break

    def _advance(self, ridge: Array, step: Array, promise: float) -> bool:
        before, change = self.value + np.vdot(ridge, self.coef**2) / 2, self._times(step)
        for length in 0.4 ** np.arange(12):
            coef, scores = self.coef + length * step, self.scores + length * change
            with np.errstate(over="ignore", invalid="ignore"):
                rows = self._evaluate(scores, 1)
                after = np.vdot(ridge, coef**2) / 2 - self.sample.weights @ rows.value
            if after < before - 0.1 * length * promise:
                self.move_to(coef, scores, rows)
                return True
        return False

    def on_rows(self, rows: Indices) -> "WorkingSet":
        """A copy in which all other rows weigh nothing."""
        weight, other = np.full(len(self.sample), 1e-30), copy(self)
        weight[rows] = self.sample.weights[rows]
        other.sample = replace(self.sample, weight=weight)
        other.move_to(self.coef, self.scores)
        return other

    def left_out_scores(self, ridge: Array) -> Array:
        """The first score of each row after one Newton step away from it, or from its cluster."""
        covariance, residual, curvature = (
            self.covariance(ridge),
            self.residuals[0],
            self.roots[0] ** 2,
        )
        wide = [(terms, 1 / (self.diagonal + ridge)[0, at]) for _, at, terms in self._sparse]
        if (cluster := self.sample.cluster) is not None:
            change = left_out_change(
                self._x.T, covariance, residual, curvature, cluster, _LEAST_SLACK
            )
            sizes = np.bincount(place := np.unique(cluster, return_inverse=True)[1], residual)[
                place
            ]
            return self.scores[0] - change - sum(v @ t.power(2) for t, v in wide) * sizes
        leverage = np.einsum("ij,ij->j", covariance.astype(self.dtype) @ self._x, self._x)
        leverage = np.maximum(leverage, 0.0) + sum(v @ t.power(2) for t, v in wide)
        return self.scores[0] - residual * leverage / np.maximum(
            1 - curvature * leverage, _LEAST_SLACK
        )


def _squared(run: Matrix) -> Matrix:
    return run.power(2) if sparse.issparse(run) else np.square(run)


def _without_denormals(values: Array, dtype: Any) -> Array:
    """Numbers too small for single precision would slow its arithmetic to a crawl."""
    return (values + 1e-12).astype(dtype)
