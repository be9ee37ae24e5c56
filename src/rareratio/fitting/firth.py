"""Firth's bias reduction, which gives finite estimates even under separation."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.fitting.components import prior_unit
from rareratio.fitting.covariance import expected_information, row_information
from rareratio.numerics.gram import Selection
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.newton import Solution, Status
from rareratio.numerics.objective import Objective, scores
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.quadratic import invert
from rareratio.numerics.rows import Block
from rareratio.numerics.solver import minimise
from rareratio.theory.derivatives import Derivatives

_MOST_ROUNDS, _MEMORY = 500, 6


@dataclass(frozen=True)
class _Adjusted:
    """The Bernoulli likelihood plus half of each row's leverage times the link's log density.

    With the leverages held fixed, its gradient is Firth's adjusted score for any link.
    """

    loss: Bernoulli

    def log_likelihood(self, z: Array, block: Block, order: int) -> Derivatives:
        plain, half = self.loss.log_likelihood(z, block, order), block["leverage"] / 2
        value, slope, curvature = self._log_density(z)
        return Derivatives(
            plain.value + half * np.maximum(value, -1e300),
            None if plain.gradient is None else plain.gradient + (half * slope)[:, None],
            None if plain.hessian is None else plain.hessian + (half * curvature)[:, None, None],
        )

    def _log_density(self, z: Array) -> list[Array]:
        (link,) = self.loss.model.group_links(1)
        parts = [link.log_pdf(z[:, 0]), *link.log_pdf_derivatives(z[:, 0])]
        if self.loss.log_sampling_ratio:
            # Sampling multiplies the density by the change in G (1 - G).
            for sign, loss in ((1, self.loss), (-1, Bernoulli(self.loss.model))):
                for event in (True, False):
                    term = loss.outcome(z, event, 2)
                    more = (term.value, term.gradient, term.hessian)
                    parts = [a + sign * np.ravel(b) for a, b in zip(parts, more, strict=True)]
        return parts


def reduce_bias(
    objective: Objective, penalty: Penalty, start: Array, estimated: Mask | None = None
) -> tuple[Solution, Array]:
    """Solve Firth's (1993) adjusted score equations for one score; also return the information.

    The leverages are those of the `estimated` coefficients, by default the penalty's free ones.
    """
    loss = objective.loss
    assert isinstance(loss, Bernoulli)
    estimated = penalty.free if estimated is None else estimated
    selection = Selection(estimated, objective.scaling)
    unit = prior_unit(objective.rows)
    coef, lengths, status = start, [np.inf], Status.ITERATION_LIMIT
    history: list[tuple[Array, Array]] = []
    for _ in range(_MOST_ROUNDS):
        information = expected_information(objective, coef, estimated)
        raw = objective.scaling.to_raw(coef)
        attach = partial(_with_leverage, loss, selection, raw, unit * invert(information))
        adjusted = Objective(
            objective.rows.map(attach, keep=True, same_totals=True),
            _Adjusted(loss),
            objective.scaling,
        )
        tolerance = 1e-3 * unit * min(1.0, lengths[-1])
        fit = minimise(adjusted, penalty, coef, tolerance=tolerance, warm=True)
        move = (fit.coef - coef)[estimated]
        lengths.append(float(move @ information @ move) / unit)
        if _settled(lengths):
            status = Status.CONVERGED
            break
        steady = lengths[-1] < min(4 * lengths[-2], 1)
        history = [*history[-_MEMORY:], (fit.coef, move)] if steady else []
        coef = _extrapolated(history, information) if steady else fit.coef
    value = objective.value(fit.coef)
    return replace(fit, value=value, penalised=value, status=status), information


def _settled(lengths: list[float]) -> bool:
    """From the squared length of each round's move, in standard errors, after an infinite first.

    Nearly collinear terms leave rounding noise, below which the moves never fall.
    """
    *_, before, last = lengths
    coming = last * min(1.0, last / before) if len(lengths) in (3, 4) else last
    stuck = min(lengths[-4:]) > min(lengths)
    return last < 1e-5 and (coming < 1e-10 or stuck)


def _extrapolated(history: list[tuple[Array, Array]], information: Array) -> Array:
    """Anderson's mix of the last rounds' results, whose moves cancel as far as they can.

    Plain rounds crawl where a row has a leverage near 1, as in a rare category.
    """
    results, moves = map(np.array, zip(*history, strict=True))
    products = moves @ information @ moves.T
    damping = np.diag(1e-6 * products.diagonal() + 1e-300)
    shares = np.linalg.solve(products + damping, np.ones(len(moves)))
    return results[-1] + np.tensordot(shares / shares.sum(), results - results[-1], 1)


def _with_leverage(
    loss: Bernoulli, selection: Selection, raw: Array, covariance: Array, block: Block
) -> Block:
    information = row_information(loss, scores(block.x, raw, block.offset))[:, 0]
    rows = selection.gradients(block.x, np.sqrt(information))
    return block.carrying(leverage=np.einsum("ij,ij->i", rows @ covariance, rows))
