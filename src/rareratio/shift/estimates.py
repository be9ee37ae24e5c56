"""An estimate for the target, with its noise and the bias that shrunken weights leave in it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from rareratio.base.types import Array
from rareratio.fitting.metrics import Metric
from rareratio.fitting.observations import Influence
from rareratio.numerics.rows import Block

#: The prior precision of the slope along the shift: about a standard deviation of the values for
#: each unit of it. Without a shift nothing else would hold that slope.
_SLOPE_RIDGE = 1.0


class Noise(NamedTuple):
    """A variance, and the sum of its parts' fourth powers, which sets its degrees of freedom."""

    variance: float = 0.0
    fourths: float = 0.0

    @staticmethod
    def of(influence: Influence, k: int, unit: float = 1.0) -> "Noise":
        """Of the kth estimate, whose parts are multiplied by `unit`."""
        return Noise(influence.variance[k] * unit**2, influence.fourth_powers[k] * unit**4)

    def plus(self, other: "Noise") -> "Noise":
        return Noise(self.variance + other.variance, self.fourths + other.fourths)


def lean(log_ratio: Array) -> Array:
    """How far a row leans to the target: ``log(1 + ratio)``, flat where the target is absent."""
    return np.logaddexp(0.0, log_ratio)


@dataclass(frozen=True, eq=False)
class Shortfall:
    """The bias of a doubly robust estimate, which is the product of its two models' errors.

    Both models shrink, so both fall short where the target is dense and the source is thin. What
    the outcome's model misses there shows as a `slope` of its residuals on the held-out `lean`.
    What the weights miss shows as an `imbalance` in the fitted lean, which follows the target's
    own rows. The bias is their product. A few target rows may hold most of what is missed, so the
    interval lets every row's `optimism`, its fitted less its held-out lean, be as large as theirs.
    """

    slope: float
    slope_error: float
    optimism: Array
    imbalance: float = 0.0
    #: The estimate's change if every target row's outcome rose by 1.
    exposure: float = 1.0

    @staticmethod
    def fit(source: Block, predicted: Array, attention: Array, target: Block) -> "Shortfall":
        """From held-out predictions of the source's outcome, whose `attention` counts rows."""
        spread = float(np.sqrt(np.cov(source["outcome"], aweights=attention, ddof=0))) or 1.0
        x = np.column_stack([lean(source["log_ratio"]), predicted / spread])
        x -= np.average(x, axis=0, weights=attention)
        weighted = x.T * attention
        lever = np.linalg.solve(weighted @ x + _SLOPE_RIDGE * np.eye(2), weighted)[0]
        residuals = source["outcome"] - predicted
        error = np.sqrt(Influence.of(source, lever * residuals).variance)
        optimism = lean(target["fitted"]) - lean(target["log_ratio"])
        return Shortfall(float(lever @ residuals), float(error), optimism - optimism.mean())

    @property
    def bias(self) -> float:
        """What must be added to the estimate."""
        return self.slope * self.imbalance

    def bounds(self, level: float) -> tuple[float, float]:
        """How far that could go, either way. At 95% the slope is a standard error off."""
        tail = (1 + level) / 2
        slopes = self.slope + np.array([-0.5, 0.5]) * stats.norm.ppf(tail) * self.slope_error
        worst = self.imbalance + self.exposure * np.quantile(self.optimism, tail)
        products = np.outer(slopes, [0.0, self.imbalance, worst])
        return float(products.min()), float(products.max())


NO_SHORTFALL = Shortfall(0.0, 0.0, np.zeros(1))


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure before its `shortfall`. Its `scale` and `size` are those of a `Metric`."""

    value: float
    noise: Noise
    scale: str = "real"
    size: float = np.inf
    shortfall: Shortfall = NO_SHORTFALL

    def possible(self, value: float) -> float:
        low, high = {"share": (0.0, 1.0), "positive": (0.0, np.inf)}.get(self.scale, (None, None))
        return float(value if low is None else np.clip(value, low, high))

    @property
    def corrected(self) -> float:
        return self.possible(self.value + self.shortfall.bias)

    def with_noise(self, more: Noise) -> "Estimate":
        return replace(self, noise=self.noise.plus(more))

    def interval(self, level: float) -> tuple[float, float]:
        """Student's, stretched by the bounds of the bias."""
        variance, fourths = self.noise
        degrees = max(2 * variance**2 / fourths, 2.0) if fourths else np.inf
        widening = stats.t.ppf((1 + level) / 2, degrees) / stats.norm.ppf((1 + level) / 2)
        figure = Metric(self.possible(self.value), np.zeros(0), np.zeros(0), self.scale, self.size)
        low, high = figure.interval(variance * widening**2, level)
        down, up = self.shortfall.bounds(level)
        return self.possible(low + down), self.possible(high + up)

    def less(self, other: "Estimate", level: float) -> tuple[float, float, float]:
        """The difference from an independent estimate, and its interval (Newcombe 1998).

        Only the `other` may have a shortfall.
        """
        (low, high), (other_low, other_high) = (
            replace(one, shortfall=NO_SHORTFALL).interval(level) for one in (self, other)
        )
        value, (down, up) = other.possible(other.value), other.shortfall.bounds(level)
        return (
            self.value - other.corrected,
            self.value - value - float(np.hypot(self.value - low, other_high - value)) - up,
            self.value - value + float(np.hypot(high - self.value, value - other_low)) - down,
        )
