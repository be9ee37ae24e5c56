"""L-BFGS on top of a rough Hessian, for searches where an exact one costs dozens of gradients."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array
from rareratio.numerics.gram import Selection, dense
from rareratio.numerics.newton import Solution, Status
from rareratio.numerics.objective import Expansion, Objective, influential, scores, weighted
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.quadratic import invert
from rareratio.numerics.rows import Block
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.steps import longest_length

MEMORY = 10
#: The rough Hessian lasts so many rounds, and takes so many rows for each term.
_RENEWAL, _ROWS_PER_TERM = 8, 12
#: A fit has settled if so many rounds together gained less than the tolerance.
_PATIENCE = 5
_MOST_ROUNDS, _MOST_TRIALS = 400, 30


@dataclass(eq=False)
class Secants:
    """The last steps, each with the change in the gradient along it."""

    _pairs: deque[tuple[Array, Array]] = field(default_factory=partial(deque, maxlen=MEMORY))

    def add(self, step: Array, change: Array) -> None:
        """A step along which the loss curves downward is not kept."""
        if np.vdot(step, change) > 0:
            self._pairs.append((step, change))

    def move(self, gradient: Array, inverse: Callable[[Array], Array]) -> Array:
        """The Newton step under a first `inverse` Hessian, as corrected by L-BFGS."""
        shares = []
        for step, change in reversed(self._pairs):
            shares.append(np.vdot(step, gradient) / np.vdot(step, change))
            gradient = gradient - shares[-1] * change
        move = inverse(gradient)
        for (step, change), share in zip(self._pairs, reversed(shares), strict=True):
            move += step * (share - np.vdot(change, move) / np.vdot(step, change))
        return -move


def descend(
    objective: Objective, penalty: Penalty, start: Array, *, tolerance: float, damping: float
) -> Solution:
    """A local minimum of a smooth Bernoulli loss under a ridge, to within about the `tolerance`.

    The rough Hessian takes each score by itself, with `damping` added to its diagonal.
    """
    secants, status = Secants(), Status.ITERATION_LIMIT
    with single_threaded_blas():
        measured = partial(_with_lengths, objective.scaling)
        rows = objective.rows.map(measured, keep=True, same_totals=True)
        objective = replace(objective, rows=rows)
        here = _penalised(objective, penalty, start)
        values = [here.value]
        for count in range(_MOST_ROUNDS):
            if count % _RENEWAL == 0 or count in (1, 2, 4):
                inverse = _rough_inverse(objective, penalty, here.coef, damping)
            move = secants.move(here.gradient, inverse)
            gain = -float(np.vdot(move, here.gradient))
            if count >= _PATIENCE and max(gain, values[-_PATIENCE] - here.value) < tolerance:
                status = Status.CONVERGED
                break
            if (there := _search(objective, penalty, here, move, gain)) is None:
                status = Status.STALLED
                break
            secants.add(there.coef - here.coef, there.gradient - here.gradient)
            values.append((here := there).value)
    return Solution(here.coef, here.value - penalty(here.coef), here.value, status, count, here)


def _with_lengths(scaling: Scaling, block: Block) -> Block:
    """Each row's squared length in standardised terms, which is great in a rare category."""
    terms = dense(block.x) - scaling.centre
    terms /= scaling.scale
    return block.carrying(length=1 + np.einsum("ij,ij->i", terms, terms))


def _penalised(objective: Objective, penalty: Penalty, coef: Array) -> Expansion:
    """The value and the free gradient, with the ridge in both."""
    plain = objective.expand(coef, penalty.free, 0.0)
    gradient = (plain.gradient + penalty.l2 * coef) * penalty.free
    return Expansion(
        coef, plain.value + penalty(coef), gradient, penalty.free, plain.hessian, False
    )


def _search(
    objective: Objective, penalty: Penalty, here: Expansion, move: Array, gain: float
) -> Expansion | None:
    length = longest_length(here.coef, move)
    for _ in range(_MOST_TRIALS):
        there = _penalised(objective, penalty, here.coef + length * move)
        rise, promised = there.value - here.value, length * gain
        if rise < -1e-4 * promised:
            return there
        length *= max(0.1, promised / (2 * (rise + promised))) if rise > 0 else 0.25
    return None


def _rough_inverse(
    objective: Objective, penalty: Penalty, coef: Array, damping: float
) -> Callable[[Array], Array]:
    selections = [Selection(free[None], objective.scaling) for free in penalty.free]
    grams = objective.rows.sum(partial(_grams, objective, selections, coef))
    inverses = [
        invert(gram + np.diag(ridge[free] + damping))
        for gram, ridge, free in zip(grams, penalty.l2, penalty.free, strict=True)
    ]

    def inverse(gradient: Array) -> Array:
        move = np.zeros_like(gradient)
        for k, free in enumerate(penalty.free):
            move[k, free] = inverses[k] @ gradient[k, free]
        return move

    return inverse


def _grams(
    objective: Objective, selections: list[Selection], coef: Array, block: Block
) -> tuple[Array, ...]:
    """For each score, its curvature summed over a sample of the rows that have much of it.

    An event's own curvature can be negative, so it counts like any other row, up to 1.
    """
    z = scores(block.x, objective.scaling.to_raw(coef), block.offset)
    found = objective.loss.log_likelihood(z, Block(block.x, np.zeros(len(block), bool)), 2)
    curvature = weighted(np.minimum(np.abs(found.hessian), 1.0), block)
    grams = []
    for k, selection in enumerate(selections):
        share = _ROWS_PER_TERM * selection.mask.sum() / len(objective.rows)
        rows = Block(block.x, block.event, curvature[:, k, k])
        sample = influential(rows, rows.weights * block["length"], share)
        grams.append(selection.weighted_gram(sample))
    return tuple(grams)
