"""The loss of a Poisson point process: events against a quadrature of the background."""

from dataclasses import dataclass, field, replace

import numpy as np

from rareratio.base.checks import check_weights
from rareratio.base.types import Array
from rareratio.numerics.losses import by_outcome
from rareratio.numerics.rows import Block, Rows
from rareratio.theory import links
from rareratio.theory.derivatives import Derivatives, after, arrays, quiet
from rareratio.theory.limit import Limit

_LOGIT = links.Logit()


@dataclass(frozen=True)
class PoissonProcess:
    """Events carry ``log g`` and the other rows ``-g``, for the intensity g of a `limit`.

    The weights of the other rows are their quadrature weights. With the default limit, and both
    sides of equal total weight, the fit is the exponential tilt of the other rows that has the
    events' means.

    A finite `saturation` W gives the logistic form, ``-log(1 + W / g)`` and ``-W log(1 + g / W)``.
    That estimates the same intensity, but no event can gain more once g is well above W.

    Examples
    --------
    >>> block = Block(np.zeros((2, 0)), np.array([True, False]))
    >>> PoissonProcess().log_likelihood(np.log([[3.0], [3.0]]), block, 0).value.round(3)
    array([ 1.099, -3.   ])
    """

    limit: Limit = field(default_factory=Limit)
    saturation: float = np.inf

    def log_likelihood(self, z: Array, block: Block, order: int) -> Derivatives:
        return by_outcome(self._outcome, z, block, order)

    @quiet
    def _outcome(self, z: Array, event: bool, order: int) -> Derivatives:
        log_g = self.limit.log_intensity(z, order)
        if event and self.saturation == np.inf:
            # Past the pole of a heavy tail the likelihood does not exist.
            return replace(log_g, value=np.where(log_g.value < np.inf, log_g.value, -np.inf))
        return _transposed(after(self._of_log(log_g.value, event, order), _transposed(log_g)))

    def _of_log(self, log_g: Array, event: bool, order: int) -> Derivatives:
        if self.saturation == np.inf:
            minus_g = -np.exp(log_g)
            return Derivatives(*[minus_g] * (order + 1))
        result = _LOGIT.log_likelihood(log_g - np.log(self.saturation), event, order)
        return (
            result if event else Derivatives(*(part * self.saturation for part in arrays(result)))
        )


def _transposed(result: Derivatives) -> Derivatives:
    parts = (result.gradient, result.hessian)
    return Derivatives(result.value, *(part.T for part in parts if part is not None))


def balanced(rows: Rows) -> Rows:
    """The same rows, with the background as heavy as the events: the fitted g then averages 1."""
    others, events = rows.totals.weight
    return rows.scaled(np.array([events / others, 1.0]))


def with_quadrature(block: Block) -> Block:
    """The events, and then every row again as background, under its quadrature weight."""
    area = check_weights("quadrature_weight", block["quadrature_weight"], len(block))
    plain = replace(block, weight=block.weights, values={})
    background = replace(plain, event=np.zeros(len(block), bool), weight=block.weights * area)
    joined = Block.join([plain.take(block.event_rows), background.take(area > 0)])
    return replace(joined, key=block.key)
