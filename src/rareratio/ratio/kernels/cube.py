"""The density of the transformed target, which is the ratio: kernels and boundary corrections."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln

from rareratio.base.types import Array
from rareratio.numerics.functions import Function, Quadratic, Sum, clipped
from rareratio.numerics.kernel_sums import map_blocks

#: The standard deviation of each kernel. All but the Gaussian live on [-1, 1].
KERNEL_SD = {
    "gaussian": 1.0,
    "uniform": 3**-0.5,
    "epanechnikov": 5**-0.5,
    "biweight": 7**-0.5,
    "triweight": 1 / 3,
}
_POWERS = {"uniform": 0, "epanechnikov": 1, "biweight": 2, "triweight": 3}


def profile(kernel: str, distance: Array) -> Array:
    """A kernel's density at these distances."""
    if kernel == "gaussian":
        return np.exp(-0.5 * np.minimum(distance**2, 600.0)) / np.sqrt(2 * np.pi)
    power, inside = _POWERS[kernel], 1 - distance**2
    return np.where(inside >= 0, inside**power, 0.0) * np.exp(-betaln(0.5, power + 1))


@dataclass(frozen=True, eq=False)
class ProductDensity:
    """The log of a density estimate whose kernel is a product over the coordinates."""

    points: Array
    shares: Array
    bandwidth: Array
    kernel: str
    boundary: str

    @property
    def log_peak(self) -> float:
        return float(np.log(profile(self.kernel, np.zeros(1)) / self.bandwidth).sum())

    def __call__(self, x: Array) -> Array:
        def block(rows: slice) -> Array:
            product = self._factor(x[rows], 0)
            for j in range(1, x.shape[1]):
                product *= self._factor(x[rows], j)
            return product @ self.shares

        sums = np.concatenate(map_blocks(block, len(x), 4 * len(self.points)))
        return np.log(np.maximum(sums, 1e-300))

    def _factor(self, x: Array, j: int) -> Array:
        at, points, width = x[:, [j]], self.points[:, j], self.bandwidth[j]
        if self.boundary == "beta":
            left, right = at / width, (1 - at) / width
            logs = np.log(np.maximum([points, 1 - points], 1e-300))
            return np.exp(left * logs[0] + right * logs[1] - betaln(left + 1, right + 1))
        images = (points, -points, 2 - points) if self.boundary == "reflect" else (points,)
        return np.sum([profile(self.kernel, (at - image) / width) for image in images], 0) / width


def over_normal(log_density: Function, width: int, log_floor: float) -> Function:
    """A log density over the source's, which after a probit is standard normal.

    That counts as no less than `log_floor` says: one stray row of the target far out in the tails
    would otherwise get a ratio in the millions.
    """
    return Sum((log_density, clipped(Quadratic.standard_normal(width), log_floor)), (1.0, -1.0))
