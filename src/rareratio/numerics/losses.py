"""Losses. Each sees the K scores of a block of rows, and never the columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rareratio.base.types import Array, Indices
from rareratio.numerics.rows import Block
from rareratio.theory.derivatives import Derivatives, arrays, by_row
from rareratio.theory.model import DetectableModel

_LOGIT = DetectableModel("logit")
#: The ``cause`` of a row that has none recorded.
MASKED = -1


class Loss(Protocol):
    """The loss is minus the weighted sum of the rows' log-likelihoods."""

    def log_likelihood(self, z: Array, block: Block, order: int) -> Derivatives:
        """Each row's unweighted log-likelihood, with `order` derivatives in its scores."""


def by_outcome(
    outcome: Callable[[Array, bool, int], Derivatives], z: Array, block: Block, order: int
) -> Derivatives:
    """Evaluate ``outcome(z, event, order)`` with each row's own outcome.

    Events are few, so all rows are treated as non-events and the events then overwritten.
    """
    result, rows = outcome(z, False, order), block.event_rows
    if len(rows):
        events = outcome(z.T[:, rows].T, True, order)
        for whole, part in zip(arrays(result), arrays(events), strict=True):
            whole[rows] = part
    return result


def with_causes(shares: Array, block: Block) -> Array:
    """Each score's share of each row's event, which is all of it for a recorded cause."""
    if "cause" not in block.values:
        return shares
    cause = block["cause"][:, None]
    return np.where(cause == MASKED, shares, cause == np.arange(shares.shape[1]))


def outer(first: Array, second: Array) -> Array:
    """The outer product of each pair of rows, with the rows contiguous in memory."""
    return (first.T[:, None] * second.T[None]).transpose(2, 0, 1)


def _logistic(log_odds: Derivatives, event: bool, order: int) -> Derivatives:
    """The log-likelihood of an outcome whose log-odds depend on the scores."""
    inner = arrays(log_odds)
    parts = arrays(_LOGIT.log_likelihood(inner[0][:, None], event, order))
    if order == 2:
        parts[2] = parts[2] * outer(inner[1], inner[1]) + parts[1][:, :, None] * inner[2]
    if order >= 1:
        parts[1] = parts[1] * inner[1]
    return Derivatives(*parts)


@dataclass(frozen=True)
class Bernoulli:
    """Binary outcomes of a detectable model.

    When events were sampled ``exp(log_sampling_ratio)`` times as often as non-events, the
    log-odds in the sample are those of the model plus that constant, under any link.

    Rows may carry a ``cause``, the position of a score. Such an event counts for that score alone:
    its likelihood is the risk times the score's share of it.
    """

    model: DetectableModel
    log_sampling_ratio: float = 0.0

    @property
    def has_kinks(self) -> bool:
        return self.model.hard_maximum

    def outcome(self, z: Array, event: bool, order: int) -> Derivatives:
        """The log-probability that a sampled row has this outcome."""
        if not self.log_sampling_ratio:
            return self.model.log_likelihood(z, event, order)
        if self.model.odds_add():
            return self.model.log_likelihood(z + self.log_sampling_ratio, event, order)
        yes, no = (arrays(self.model.log_likelihood(z, e, order)) for e in (True, False))
        parts = [first - second for first, second in zip(yes, no, strict=True)]
        parts[0] = np.clip(parts[0] + self.log_sampling_ratio, -1e300, 1e300)
        return _logistic(Derivatives(*parts), event, order)

    def log_likelihood(self, z: Array, block: Block, order: int) -> Derivatives:
        result = by_outcome(self.outcome, z, block, order)
        if "cause" in block.values and len(rows := np.flatnonzero(block["cause"] != MASKED)):
            known = self.log_share(z[rows], block["cause"][rows].astype(np.intp), order)
            for whole, part in zip(arrays(result), arrays(known), strict=True):
                whole[rows] += part
        return result

    def log_share(self, z: Array, cause: Indices, order: int) -> Derivatives:
        """The log of the chance that an event has this cause: a softmax of ``tau * z``."""
        tau, own = self.model.combine.tau, np.eye(z.shape[1])[cause]
        pooled = arrays(by_row(self.model.combine.pool(z.T, order)))
        plain = [(own * z).sum(axis=1), own, 0.0]
        return Derivatives(*(tau * (a - b) for a, b in zip(plain, pooled, strict=False)))

    def cause_roots(self, z: Array, block: Block) -> Array:
        """K arrays of shape (K, n), whose outer products sum to what a recorded cause tells."""
        shares, known = self.model.attribution(z).T, block["cause"] != MASKED
        size = self.model.combine.tau * np.sqrt(block.weights * known * shares)
        return size[:, None] * (np.eye(len(shares))[:, :, None] - shares)


@dataclass(frozen=True)
class TwoSampleLogistic:
    """Target rows against source rows, with one score: the log ratio of their densities.

    Each source row counts `source_weight` times, and `log_prior_odds` is the log of the target's
    total weight over the source's after that. Every `source_weight` has the true ratio as its
    minimiser; as it grows, the fit tends to the Poisson-process fit.
    """

    log_prior_odds: float = 0.0
    source_weight: float = 1.0

    def _outcome(self, z: Array, event: bool, order: int) -> Derivatives:
        result = _LOGIT.log_likelihood(z, event, order)
        if event or self.source_weight == 1:
            return result
        return Derivatives(*(part * self.source_weight for part in arrays(result)))

    def log_likelihood(self, z: Array, block: Block, order: int) -> Derivatives:
        return by_outcome(self._outcome, z + self.log_prior_odds, block, order)
