"""Predictors: rules that pool the K scores into one, before the link."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.checks import check_number
from rareratio.base.types import Array
from rareratio.theory.combiner import Combiner
from rareratio.theory.derivatives import Derivatives
from rareratio.theory.logscale import log_sum_exp


class Predictor(Combiner):
    """A function Q of the K scores. The model is ``G1(Q(z))``."""


@dataclass(frozen=True)
class LogSumExp(Predictor):
    """``Q(z) = log(sum(exp(tau z))) / tau``, a smooth maximum."""

    tau: float = 1.0

    def __post_init__(self) -> None:
        tau = np.inf if self.tau == np.inf else check_number("tau", self.tau, 0, strict=True)
        object.__setattr__(self, "tau", tau)

    def pool(self, values: Array, order: int) -> Derivatives:
        return log_sum_exp(values, self.tau, order)
