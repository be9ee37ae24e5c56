"""Maxent's penalty, and its lasso fit by column generation: few of the features ever get built."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
from scipy import special

from rareratio.base.progress import progress
from rareratio.base.threads import single_threaded_blas, thread_count, thread_map
from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.quadratic import newton_step
from rareratio.numerics.rows import Block
from rareratio.presence.ramps import Ramps, RampSums
from rareratio.tables.moments import Moments

#: The published penalty of each class of feature: numbers of presences, and its value at them.
_RATES = {
    "l": ((0, 10, 30, 100), (1, 1, 0.2, 0.05)),
    "q": ((0, 10, 17, 30, 100), (1.3, 0.8, 0.5, 0.25, 0.05)),
    "p": ((0, 10, 17, 30, 100), (2.6, 1.6, 0.9, 0.55, 0.05)),
    "category": ((0, 10, 17), (0.65, 0.5, 0.25)),
}
_CELLS_AT_ONCE = 200_000
#: So many features of so many rows stay in a core's cache.
_FEATURES_AT_ONCE, _ROWS_AT_ONCE = 32, 3_000
_MOST_ROUNDS, _USUAL_ROUNDS = 200, 15
#: The active features can triple in a round, within these bounds on how many enter.
_ENTERING = 25, 600
#: The fit ends with a step that gains less than this, in log-likelihood units. If features entered
#: it must gain less than its square, since a hinge that gains little can hide a better neighbour.
_TOLERANCE = 1e-3
#: After a step that gained more, the optimum is too far off to be worth an exact one.
_FAR = 10.0
#: A feature enters if its gradient beats its penalty by this share.
_SLACK = 1e-3
#: From so many features on, the Hessian and its factors take most of the time.
_WIDE, _SWEEPS = 200, 50
#: The rows' scores and the slopes, or a change in both.
_State = tuple[Array, Array]


def penalty_weights(ramps: Ramps, presences: Block, numeric: Mask, classes: str) -> Array:
    """maxnet's L1 weight for each feature, in log-likelihood units."""
    size = max(1, _CELLS_AT_ONCE // max(len(ramps), 1))
    parts = (presences.take(slice(row, row + size)) for row in range(0, len(presences), size))
    moments = reduce(add, (Moments.of_block(replace(b, x=ramps.terms(b.x))) for b in parts))
    count = presences.weights.sum()
    sd, root = np.sqrt(moments.squares / max(count - 1, min(count, 1))), np.sqrt(count)
    richest = next((letter for letter in "pq" if letter in classes), "l")
    rates = [np.interp(count, *_RATES[name]) for name in (richest, "category")]
    spread = np.where(numeric[ramps.first], *rates) * sd
    spread[ramps.hinge] = 0.5 * np.maximum(sd[ramps.hinge], 1 / root)
    return count * np.maximum(0.001, spread / root)


@dataclass(frozen=True, eq=False)
class Lasso:
    """The positions of the `active` candidates, and the intercept and their slopes."""

    active: Indices
    coef: Array
    converged: bool


def fit_lasso(ramps: Ramps, block: Block, l1: Array) -> Lasso:
    """Minimise the weighted logistic loss plus ``l1 @ abs(slopes)``.

    Each round lets in the features whose gradient beats their penalty, and takes one Newton step.
    Features are centred under the rows' curvature, which takes the intercept out of that step.
    Otherwise the intercept's own error would decide which features look steep.
    """
    sums, weights, event = RampSums(ramps, block.x), block.weights, block.event
    intercept = np.log(weights @ event / (weights @ ~event))
    slopes, z, gain = np.zeros(len(ramps)), np.full(len(block), intercept), np.inf
    with single_threaded_blas(), progress("Choosing features", _USUAL_ROUNDS) as advance:
        for _ in range(_MOST_ROUNDS):
            chance = special.expit(z)
            residual, curvature = weights * (chance - event), weights * chance * (1 - chance)
            means, lift = sums(curvature) / curvature.sum(), -residual.sum() / curvature.sum()
            gradient, move = sums(residual + lift * curvature), np.zeros(len(ramps))
            if len(at := _moving(slopes, np.abs(gradient) / l1, ramps.hinge)):
                hessian = _hessian(ramps.take(at), block.x, curvature, means[at])
                move[at] = _step(hessian, gradient[at], slopes[at], l1[at], rough=gain > _FAR)
            lift -= means @ move
            change = sums.score(move) + lift
            gain = l1 @ (np.abs(slopes) - np.abs(slopes + move)) - residual @ change
            length = _length(partial(_value, block, l1), (z, slopes), (change, move), gain)
            tolerance = _TOLERANCE if slopes[at].all() else _TOLERANCE**2
            intercept += length * lift
            slopes, z = slopes + length * move, z + length * change
            if converged := bool(gain < tolerance or not length):
                break
            advance()
    (active,) = slopes.nonzero()
    return Lasso(active, np.append(intercept, slopes[active]), converged)


def _value(block: Block, l1: Array, z: Array, slopes: Array) -> float:
    return float(block.weights @ (np.logaddexp(0, z) - block.event * z) + l1 @ np.abs(slopes))


def _length(value: Callable[..., float], start: _State, move: _State, gain: float) -> float:
    """The share of a step that lowers the loss enough, or 0 if only rounding is left to gain."""
    before = value(*start)
    for length in 0.5 ** np.arange(30):
        if (
            value(*(a + length * b for a, b in zip(start, move, strict=True)))
            <= before - 1e-4 * length * gain
        ):
            return float(length)
    return 0.0


def _moving(slopes: Array, steepness: Array, hinge: Mask) -> Indices:
    """The active features and the steepest others. Of neighbouring hinges only the peaks count."""
    (active,) = slopes.nonzero()
    steepness[active] = 0.0
    padded = np.pad(steepness * hinge, 1)
    peak = ~hinge | ((steepness > padded[:-2]) & (steepness >= padded[2:]))
    (wanted,) = np.nonzero(peak & (steepness > 1 + _SLACK))
    room = np.clip(2 * len(active), *_ENTERING)
    return np.union1d(active, wanted[np.argsort(-steepness[wanted])[:room]])


def _hessian(ramps: Ramps, x: Array, curvature: Array, means: Array) -> Array:
    """A wide one is summed in single precision. That can change the path, but not the optimum."""
    precision, root = np.float32 if len(ramps) > _WIDE else np.float64, np.sqrt(curvature)
    groups = [slice(k, k + _FEATURES_AT_ONCE) for k in range(0, len(ramps), _FEATURES_AT_ONCE)]

    def gram(start: int) -> Array:
        rows = slice(start, start + _ROWS_AT_ONCE)
        own = np.asfortranarray(x[rows])
        terms = np.empty((len(ramps), len(own)), precision)
        for some in groups:
            values = ramps.take(some).terms(own).T
            values -= means[some, None]
            np.multiply(values, root[rows], out=terms[some], casting="same_kind")
        return terms @ terms.T

    starts, hessian = range(0, len(x), _ROWS_AT_ONCE), np.zeros((len(ramps), len(ramps)))
    for first in range(0, len(starts), count := thread_count()):
        for part in thread_map(gram, starts[first : first + count]):
            hessian += part
    hessian.flat[:: len(ramps) + 1] *= 1 + 8 * np.finfo(precision).eps  # it must stay positive
    return hessian


def _step(hessian: Array, gradient: Array, slopes: Array, l1: Array, *, rough: bool) -> Array:
    """Each sign that the exact step gets wrong costs a factorisation, so a wide one starts near."""
    if len(slopes) <= _WIDE:
        return newton_step(hessian, gradient, slopes, l1)
    move = _descended(hessian, gradient, slopes, l1) - slopes
    if rough:
        return move
    return move + newton_step(hessian, gradient + hessian @ move, slopes + move, l1)


def _descended(hessian: Array, gradient: Array, slopes: Array, l1: Array) -> Array:
    """Some sweeps of coordinate descent, on slopes that are scaled to a penalty of 1 each.

    scikit-learn reads the rows only for their number and to stop early, which this one rules out.
    """
    from sklearn.linear_model import lasso_path

    row, start, gram = (np.zeros((1, len(l1))), np.array([1e9])), slopes * l1, hessian / l1
    gram /= l1[:, None]
    problem = {"precompute": gram, "Xy": gram @ start - gradient / l1, "coef_init": start}
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        path = lasso_path(*row, alphas=[1.0], **problem, max_iter=_SWEEPS, tol=0, check_input=False)
    return path[1][:, 0] / l1
