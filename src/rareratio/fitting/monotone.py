"""Scores that never fall, or never rise, with a column.

Every effect is straight between its knots. So a score is monotone everywhere if it is so from each
knot to the next, at each knot or level of the column's partners. Those are linear inequalities.
"""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import nnls

from rareratio.base.types import Array, Mask
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import Curve, Surface

#: The least slope per standard deviation, which rounding cannot turn round.
_LEAST_SLOPE = 1e-7
_MOST_STEPS = 30


def increments(basis: Basis, used: Mask, signs: Mapping[int, int]) -> Array:
    """Slopes that must not be negative, as an array of shape (slopes, K, 1 + terms).

    `used` is (K, blocks), and has the line of each column in `signs` that a score reads. A column
    in several pairs gives each an equal share of its own effect's slope to draw on.
    """
    found = [np.empty((0, len(used), 1 + basis.n_terms))]
    for j, sign in signs.items():
        reads = np.array([j in block.columns for block in basis.blocks], bool)
        for k in np.flatnonzero((used & reads).any(axis=1)):
            slopes = _slopes(basis, np.flatnonzero(used[k] & reads).tolist(), j)
            found.append(np.zeros((len(slopes), *found[0].shape[1:])))
            found[-1][:, k, 1:] = sign * slopes
    return np.concatenate(found)


def _slopes(basis: Basis, positions: list[int], j: int) -> Array:
    blocks = {b: basis.blocks[b] for b in positions}
    curves = {b: own for b, own in blocks.items() if isinstance(own, Curve)}
    pairs = {b: own for b, own in blocks.items() if isinstance(own, Surface)}
    curves |= {
        b: f
        for b, s in pairs.items()
        for f in (s.first, s.second)
        if isinstance(f, Curve) and j in f.columns
    }
    ends = basis.standard.of_column(j, np.array([-np.inf, np.inf])).clip(-1e6, 1e6)
    grid = np.unique(np.concatenate([ends, *(curve.knots for curve in curves.values())]))
    middles = (grid[1:] + grid[:-1])[np.diff(grid) > 1e-12] / 2
    slopes = {b: _slope_at(curve, middles) for b, curve in curves.items()}
    own = np.zeros((len(middles), basis.n_terms))
    for b in blocks.keys() - pairs.keys():
        own[:, basis.spans[b]] = slopes.get(b, 1.0)
    found = []
    for b, pair in pairs.items():
        is_first = j in pair.first.columns
        partner, order = (pair.second, "abt") if is_first else (pair.first, "bat")
        joint = np.einsum(f"ga,vb,{order}->vgt", slopes[b], partner.values, pair.mixing)
        found.append(np.tile(own, (len(joint), 1)))
        found[-1][:, basis.spans[b]] = len(pairs) * joint.reshape(-1, pair.size)
    return np.concatenate(found or [own])


def _slope_at(curve: Curve, places: Array) -> Array:
    slopes = np.diff(curve.values, axis=0) / np.diff(curve.knots)[:, None]
    return np.pad(slopes, ((1, 1), (0, 0)))[np.searchsorted(curve.knots, places)]


def minimise_within(objective: Objective, penalty: Penalty, start: Array, limits: Array) -> Array:
    """The minimum under a ridge among the coefficients whose `increments` are all positive.

    Each Newton step is a quadratic programme. The first lands among those, and the rest stay there.
    """
    free, coef, last = penalty.free, start, np.inf
    for _ in range(_MOST_STEPS):
        here, goal = objective.expand(coef, free), coef.copy()
        hessian = here.hessian + np.diag(penalty.l2[free])
        gradient = (here.gradient + penalty.l2 * coef)[free]
        goal[free] = _best_within(hessian, gradient, coef[free], limits[:, free])
        for length in 0.5 ** np.arange(20):
            trial = coef + length * (goal - coef)
            value = objective.value(trial) + penalty(trial)
            if value <= last:
                break
        if value > last - 1e-3:
            break
        coef, last = trial, value
    return coef if np.isfinite(last) else goal


def _best_within(hessian: Array, gradient: Array, coef: Array, limits: Array) -> Array:
    """The dual of the programme is a non-negative least-squares problem."""
    values, vectors = np.linalg.eigh(hessian)
    whitening = vectors / np.sqrt(np.maximum(np.abs(values), 1e-3))
    best, normals = coef - whitening @ (gradient @ whitening), limits @ whitening
    lengths = np.linalg.norm(normals, axis=1)
    # The shortest move that meets the limits, by Lawson and Hanson's least-distance programming.
    matrix = np.vstack([normals.T, _LEAST_SLOPE - limits @ best]) / lengths
    unit = np.eye(len(matrix))[-1]
    residual = matrix @ nnls(matrix, unit, maxiter=50 * matrix.shape[1])[0] - unit
    return best - whitening @ residual[:-1] / residual[-1]
