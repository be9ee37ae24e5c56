"""The detectable model: K scores, any one of which can trigger the event."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.theory import links
from rareratio.theory.combiner import Combiner
from rareratio.theory.derivatives import (
    Derivatives,
    after,
    by_group,
    by_row,
    greatest,
    outer_plus_diagonal,
    quiet,
)
from rareratio.theory.logscale import EXP_RANGE
from rareratio.theory.predictors import LogSumExp


@dataclass(frozen=True, init=False)
class DetectableModel:
    """The probability G(z) of an event, given K scores."""

    link: links.Link
    combine: Combiner

    def __init__(self, link: Any = "logit", combine: Combiner | None = None) -> None:
        if not isinstance(combine, Combiner | None):
            raise InputError(f"combine must be a predictor or a copula; got {combine!r}.")
        object.__setattr__(self, "link", links.resolve(link))
        object.__setattr__(self, "combine", LogSumExp() if combine is None else combine)

    def check_groups(self, n_groups: int) -> None:
        """Raise an `InputError` unless the model is defined for so many groups."""
        if n_groups > 1:
            self.combine.check_groups(n_groups)

    def exchangeable(self, n_groups: int) -> bool:
        """Whether the groups can be reordered without changing the model."""
        return n_groups == 1 or self.combine.exchangeable(n_groups)

    def log_prob(self, z: Any) -> Array:
        """``log G`` for scores of shape (n, K)."""
        return self.log_likelihood(z, True, 0).value

    def log_prob_complement(self, z: Any) -> Array:
        """``log(1 - G)`` for scores of shape (n, K)."""
        return self.log_likelihood(z, False, 0).value

    @quiet
    def prob(self, z: Any) -> Array:
        """``G`` for scores of shape (n, K)."""
        scores = by_group(z)
        if len(scores) == 1:
            return self.link._cdf(scores[0])
        if self._odds_add():
            return 1 / (1 + 1 / np.exp(scores).sum(axis=0))
        return self.link._cdf(self.combine.pool(scores, 0).value)

    @quiet
    def attribution(self, z: Any) -> Array:
        """Each group's share of the risk, of shape (n, K)."""
        return self.combine.pool(by_group(z), 1).gradient.T

    @quiet
    def log_likelihood(self, z: Any, event: bool, order: int = 0) -> Derivatives:
        """The log probability of one outcome, with its derivatives in the scores."""
        scores = by_group(z)
        if len(scores) == 1:
            bare = self.link.log_likelihood(scores, event, order)
            hessian = bare.hessian[None] if order == 2 else None
            return by_row(Derivatives(bare.value[0], bare.gradient, hessian))
        if not event and self._odds_add() and greatest(scores) < EXP_RANGE:
            return _no_event_when_odds_add(scores, order)
        pooled = self.combine.pool(scores, order)
        return by_row(after(self.link.log_likelihood(pooled.value, event, order), pooled))

    def _odds_add(self) -> bool:
        combine = self.combine
        return type(self.link) is links.Logit and type(combine) is LogSumExp and combine.tau == 1


def _no_event_when_odds_add(scores: Array, order: int) -> Derivatives:
    """The default model on its commonest rows, in one exponential for each score."""
    odds = np.exp(scores)
    total = odds.sum(axis=0)
    value = np.log1p(total)
    np.negative(value, out=value)
    if order == 0:
        return Derivatives(value)
    total += 1
    odds *= np.divide(-1.0, total, out=total)
    hessian = outer_plus_diagonal(odds, odds, odds).T if order == 2 else None
    return Derivatives(value, odds.T, hessian)
