"""One score on a basis, with its ridge weights learnt from the marginal likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array
from rareratio.fitting.growth import Growth
from rareratio.fitting.ridge_fit import RidgeFit
from rareratio.fitting.tuner import Tuner
from rareratio.numerics.losses import Loss
from rareratio.numerics.rows import Block
from rareratio.tables.schema import Term
from rareratio.terms.basis import Basis
from rareratio.terms.inputs import Inputs
from rareratio.terms.variables import Variables

__all__ = ["Evidence", "RidgeFit", "add_kernel", "fit_effects", "fit_evidence"]

#: A column is clearly relevant from so many standard errors.
_CLEAR_EFFECT = 2.5


@dataclass(frozen=True, eq=False)
class Evidence:
    """A tuned score."""

    tuner: Tuner

    @cached_property
    def fit(self) -> RidgeFit:
        """On the blocks that matter."""
        fit = self.tuner.fit(self.tuner.active[0])
        return replace(fit, coef=fit.coef[0], ridge=fit.ridge[0])

    @property
    def scores(self) -> Array:
        return self.tuner.working.scores[0]

    @cached_property
    def held_out(self) -> Array:
        """Approximately, each row's score had it been left out, with its cluster."""
        return self.tuner.working.left_out_scores(self.tuner.ridge(wide=True))

    @property
    def effective_df(self) -> float:
        """The effective number of coefficients."""
        return self.tuner.effective_df


def fit_evidence(
    basis: Basis, sample: Block, loss: Loss, start: RidgeFit | None = None
) -> Evidence:
    """Fit `basis` to a bounded sample of encoded rows, and drop the blocks that do not matter.

    `start` is an earlier fit whose blocks are the first ones of `basis`.
    """
    with single_threaded_blas():
        tuner, known = Tuner(Inputs(sample.x, basis.standard), sample, loss), 0
        if start is not None:
            tuner.offer(start.basis.blocks)
            known, used = len(start.ridge), tuner.allowed
            tuner = tuner.rescore(start.coef[None], used, used, 1 / start.ridge[None])
        tuner.offer(basis.blocks[known:], basis.left_out)
        return Evidence(tuner.tune())


def fit_effects(kind: str, sample: Block, terms: Sequence[Term], loss: Loss) -> Evidence:
    """Fit a basis of this kind. Splines also get the steps and surfaces that the rows call for."""
    curved = kind in ("spline", "kernel")
    variables = Variables.of(sample, terms, tame=curved)
    basis, tuner = Basis.of(kind, variables), Tuner(variables.z, sample, loss)
    tuner.offer(basis.blocks, basis.left_out)
    tuner.tune()
    if curved:
        growth = Growth(variables)
        growth.add_steps(tuner)
        growth.add_pairs(tuner)
    return Evidence(tuner)


def add_kernel(fit: RidgeFit, sample: Block, loss: Loss, seed: int) -> Evidence:
    """Refit with kernel features too, on the columns that `fit` found relevant."""
    relevance = fit.basis.relevance(sample, fit.coef[1:])
    source, target = np.bincount(sample.event, sample.weights)
    # A metric that follows chance effects would leak the labels into the held-out scores.
    doubtful = relevance < _CLEAR_EFFECT * np.sqrt(1 / source + 1 / target)
    if doubtful.any():
        relevance[doubtful] = relevance[doubtful].mean()
    return fit_evidence(fit.basis.with_bumps(sample, relevance, seed), sample, loss, fit)
