"""Maxent's penalty, and its lasso fit by column generation: few of the features ever get built."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
from scipy import special

from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.presence.ramps import Ramps, RampSums
from rareratio.tables.moments import Moments

#: The published penalty of each class of feature: numbers of presences, and its value at them.
_RATES = {
    "l": ((0, 10, 30, 100), (1, 1, 0.2, 0.05)),
    "q": ((0, 10, 17, 30, 100), (1.3, 0.8, 0.5, 0.25, 0.05)),
    "p": ((0, 10, 17, 30, 100), (2.6, 1.6, 0.9, 0.55, 0.05)),
    "category": ((0, 10, 17), (0.65, 0.5, 0.25)),
}
_CELLS_AT_ONCE, _MOST_KEPT_CELLS = 200_000, 30_000_000
_MOST_ROUNDS, _MOST_ENTERING = 100, 25
_PILOT_ROWS = 1_500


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
    """The positions of the `active` candidates, the intercept and their slopes, and the loss."""

    active: Indices
    coef: Array
    value: float = np.inf
    converged: bool = False


def fit_lasso(ramps: Ramps, block: Block, l1: Array) -> Lasso:
    """Minimise the weighted logistic loss plus ``l1 @ abs(slopes)``.

    The search for the features runs on a sample of the background. All rows then only mend it.
    """
    others, events = np.bincount(block.event, block.weights)
    fit = Lasso(np.empty(0, np.intp), np.log([events / others]))
    with single_threaded_blas():
        if len(block) > 3 * _PILOT_ROWS:
            pilot = MemoryRows(block).sample(_PILOT_ROWS, _PILOT_ROWS)
            fit = _generate(ramps, pilot, l1, fit, slack=0.2, tolerance=0.3)
        return _generate(ramps, block, l1, fit, slack=1e-3, tolerance=1e-4)


def _generate(
    ramps: Ramps, block: Block, l1: Array, fit: Lasso, *, slack: float, tolerance: float
) -> Lasso:
    """Take turns to solve, and to look for features whose gradient beats their penalty."""
    sums, x = RampSums(ramps, block.x), block.x
    for round_ in range(_MOST_ROUNDS):
        z = fit.coef[0] + ramps.take(fit.active).score(x, fit.coef[1:])
        gradient = np.abs(sums(block.weights * (block.event - special.expit(z)))) / l1
        gradient[fit.active] = 0.0
        entering = _entering(gradient, ramps.hinge, 1 + slack)
        if round_ and not len(entering):
            return replace(fit, converged=True)
        before, fit = fit, _solve(ramps, block, l1, fit, entering, tolerance)
        if round_ and before.value - fit.value < tolerance:
            return replace(fit, converged=True)
    return fit


def _entering(gradient: Array, hinge: Mask, least: float) -> Indices:
    """The steepest features. Neighbouring hinges are nearly one, so only the peaks count."""
    padded = np.pad(gradient * hinge, 1)
    peak = ~hinge | ((gradient > padded[:-2]) & (gradient >= padded[2:]))
    (wanted,) = np.nonzero(peak & (gradient > least))
    return wanted[np.argsort(-gradient[wanted])[:_MOST_ENTERING]]


def _solve(
    ramps: Ramps, block: Block, l1: Array, fit: Lasso, entering: Indices, tolerance: float
) -> Lasso:
    active = np.union1d(fit.active, entering)
    start = np.zeros(1 + len(active))
    start[np.append(True, np.isin(active, fit.active))] = fit.coef
    chosen = ramps.take(active)
    rows = MemoryRows(block).map(
        lambda part: replace(part, x=chosen.terms(part.x)),
        keep=len(block) * len(active) < _MOST_KEPT_CELLS,
    )
    objective = Objective(rows, TwoSampleLogistic(), Scaling.identity(len(active)))
    penalty = Penalty.on_slopes(np.ones((1, len(active)), bool), l1=l1[active])
    found = minimise(objective, penalty, start[None], tolerance=tolerance, warm=True)
    kept = found.coef[0, 1:] != 0
    return Lasso(active[kept], found.coef[0, np.append(True, kept)], found.penalised)
