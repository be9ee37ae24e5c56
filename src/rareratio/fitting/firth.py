"""Firth's bias reduction, which gives finite estimates even under separation.

His adjusted score adds half of each row's leverage times the slope of the link's log density.
It is solved by Fisher scoring with L-BFGS corrections, since plain scoring crawls where rows have
high leverages, as in rare categories. Only under the logit is it the gradient of a function, so
the search along a step looks at slopes and not at values.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.fitting.components import prior_unit
from rareratio.numerics.gram import Selection, product
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.newton import Solution, Status
from rareratio.numerics.objective import Expansion, Objective, scores, weighted
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.quadratic import invert
from rareratio.numerics.quasi_newton import MEMORY, Secants
from rareratio.numerics.rows import Block, Rows
from rareratio.numerics.solver import minimise

_MOST_ROUNDS, _MOST_TRIALS = 500, 30
#: A step moves no score by more than this, or than the score's own size.
_LONGEST_MOVE = 5.0
#: A step may pass the lowest point of its line, until the slope is this share of the first one.
_OVERSHOOT = 0.8
#: Variances that grow so much in a step show that rows have left the support of the link.
_MOST_LOST = 1e6


@dataclass(frozen=True, eq=False)
class _Point:
    """The plain loss, minus the adjusted score, and the expected information with its inverse."""

    coef: Array
    value: float
    gradient: Array
    information: Array
    covariance: Array


@dataclass(frozen=True, eq=False)
class Firth:
    """Firth's (1993) equations for one score, with the leverages of the `estimated` terms."""

    objective: Objective
    estimated: Mask

    def fit(self, penalty: Penalty, flat: Array) -> Solution:
        """Start from a ridge fit. Under strong separation the equations can have several roots."""
        objective, ridge = replace(self.objective, rows=self._rows), penalty.with_ridge(self._unit)
        return self.solve(minimise(objective, ridge, flat, tolerance=0.1 * self._unit).coef)

    def solve(self, start: Array, free: Mask | None = None) -> Solution:
        """Move the `free` coefficients, by default all that are estimated.

        The solution's Hessian is the expected information, and its penalty is Jeffreys'.
        """
        moving = (self.estimated if free is None else free)[self.estimated]
        here, lengths, status = self._at(start), [np.inf], Status.ITERATION_LIMIT
        secants = Secants()
        for _ in range(_MOST_ROUNDS):
            move = secants.move(here.gradient * moving, partial(_scoring, here.covariance, moving))
            lengths.append(float(-move @ here.gradient) / self._unit)
            if _settled(lengths):
                return self._solution(here, move, Status.CONVERGED, len(lengths) - 1)
            if (there := self._search(here, move)) is None:
                status = Status.STALLED
                break
            step = (there.coef - here.coef)[self.estimated]
            secants.add(step, (there.gradient - here.gradient) * moving)
            here = there
        return self._solution(here, 0 * move, status, len(lengths) - 1)

    @cached_property
    def _unit(self) -> float:
        return prior_unit(self.objective.rows)

    @cached_property
    def _selection(self) -> Selection:
        return Selection(self.estimated, self.objective.scaling)

    @cached_property
    def _rows(self) -> Rows:
        return self._selection.pairs.listed_if_quicker(self.objective.rows)

    def _at(self, coef: Array) -> _Point:
        loss, scaling = self.objective.loss, self.objective.scaling
        assert isinstance(loss, Bernoulli)
        attach = partial(_with_derivatives, loss, scaling.to_raw(coef))
        rows = self._rows.map(attach, keep=True, same_totals=True)
        value, information = rows.sum(partial(_loss_and_information, self._selection))
        covariance = invert(information)
        score = rows.sum(partial(_adjusted_score, self._selection, self._unit, covariance))
        gradient = -scaling.gradient(score)[self.estimated[0]]
        return _Point(coef, value, gradient, information, covariance)

    def _spread(self, values: Array) -> Array:
        """Values of the estimated coefficients, in the shape of all."""
        result = np.zeros(self.estimated.shape)
        result[self.estimated] = values
        return result

    def _search(self, here: _Point, move: Array) -> _Point | None:
        """Backtrack until the step does not end far up the other side."""
        slope, step, length = float(move @ here.gradient), self._spread(move), 1.0
        if -slope > 1e-3 * self._unit:
            raw = self.objective.scaling.to_raw(np.vstack([here.coef, step]))
            length /= max(1.0, *self._rows.sum(partial(_reach, raw)))
        for _ in range(_MOST_TRIALS):
            there = self._at(here.coef + length * step)
            known = there.covariance.trace() < _MOST_LOST * here.covariance.trace()
            end = float(move @ there.gradient) if known and np.isfinite(there.value) else np.inf
            if end <= -_OVERSHOOT * slope:
                return there
            length *= max(0.1, slope / (slope - end))
        return None

    def _solution(self, here: _Point, move: Array, status: Status, rounds: int) -> Solution:
        coef, gradient = here.coef + self._spread(move), self._spread(here.gradient)
        penalised = here.value - np.linalg.slogdet(here.information)[1] / 2
        penalised += float(move @ here.gradient) / 2
        last = Expansion(here.coef, here.value, gradient, self.estimated, here.information, False)
        return Solution(coef, self.objective.value(coef), penalised, status, rounds, last)


def _scoring(covariance: Array, moving: Mask, gradient: Array) -> Array:
    """The gradient times the inverse information of the moving coefficients alone."""
    move = covariance @ gradient
    if not moving.all():
        held = covariance[:, ~moving]
        move -= held @ (invert(held[~moving]) @ move[~moving])
    return move * moving


def _settled(lengths: list[float]) -> bool:
    """From the squared length of each round's move, in standard errors, after an infinite first.

    Nearly collinear terms leave rounding noise, below which the moves never fall.
    """
    *_, before, last = lengths
    coming = last * min(1.0, last / before) if len(lengths) in (3, 4) else last
    stuck = min(lengths[-MEMORY:]) > min(lengths)
    return last < 1e-5 and (coming < 1e-11 or stuck)


def _reach(raw: Array, block: Block) -> list[float]:
    """How many times too long a step is. `raw` holds the coefficients, and then the step."""
    z, move = scores(block.x, raw).T
    z = z if block.offset is None else z + block.offset
    return [float((np.abs(move) / np.maximum(np.abs(z), _LONGEST_MOVE)).max(initial=0.0))]


@np.errstate(all="ignore")
def _with_derivatives(loss: Bernoulli, raw: Array, block: Block) -> Block:
    """Each row's log-likelihood, score and information, and its adjustment for a variance of 1."""
    z = scores(block.x, raw, block.offset)
    yes, no = (loss.outcome(z, event, 1) for event in (True, False))
    (link,) = loss.model.group_links(1)
    slope = link.log_pdf_derivatives(z[:, 0])[0]
    if loss.log_sampling_ratio:  # sampling multiplies the density by the change in G (1 - G)
        plain = (loss.model.log_likelihood(z, event, 1).gradient for event in (True, False))
        slope = slope + (yes.gradient + no.gradient - sum(plain))[:, 0]
    information = -(yes.gradient * no.gradient)[:, 0]
    return block.carrying(
        log_likelihood=np.where(block.event, yes.value, no.value),
        score=np.where(block.event, yes.gradient[:, 0], no.gradient[:, 0]),
        information=information,
        adjustment=np.where(information > 0, information * slope / 2, 0.0),
    )


def _loss_and_information(selection: Selection, block: Block) -> tuple[float, Array]:
    information = weighted(block["information"], block)[:, None, None]
    value = -weighted(block["log_likelihood"], block).sum()
    return value, selection.block_gram(block, information)


def _adjusted_score(selection: Selection, unit: float, covariance: Array, block: Block) -> Array:
    variances = selection.quadratic(block, covariance)
    slopes = weighted(block["score"] + unit * variances * block["adjustment"], block)
    return np.append(slopes.sum(), product(slopes, block.x))
