"""Gaussian kernels at a few centres as a basis, and the search for its columns and bandwidth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices
from rareratio.numerics.kernel_density import thin
from rareratio.numerics.kernel_sums import kernel_matrix, kernel_sum
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.odds import FEWEST_DRAWS
from rareratio.ratio.kernels.smoothed import rank_columns

#: A search looks at no more rows of each sample than this.
TUNING_ROWS = 10_000
#: Bandwidths per root of the number of columns, which is how distances grow.
_WIDTHS = 2.4 / 1.6 ** np.arange(7)
#: The held-out log likelihood that a basis must gain, or the ratio stays 1.
_CHANCE_GAIN = 2.5


@dataclass(frozen=True, eq=False)
class KernelBasis:
    """One Gaussian kernel for each centre, in some of the columns."""

    columns: Indices
    centres: Array
    bandwidth: Array

    def matrix(self, x: Array) -> Array:
        return kernel_matrix(x[:, self.columns] / self.bandwidth, self.centres / self.bandwidth)

    def combine(self, x: Array, coef: Array) -> Array:
        """``matrix(x) @ coef``, without the matrix."""
        return kernel_sum(x[:, self.columns] / self.bandwidth, self.centres / self.bandwidth, coef)

    def means(self, draws: Draws, side: slice) -> Array:
        """The mean of each kernel over one sample."""
        points = draws.x[side][:, self.columns] / self.bandwidth
        return kernel_sum(self.centres / self.bandwidth, points, draws.shares[side])

    def orthonormaliser(self) -> Array:
        """Turns `matrix` into Nystrom features, whose coefficients have the kernel's own norm."""
        scaled = self.centres / self.bandwidth
        values, axes = np.linalg.eigh(kernel_matrix(scaled, scaled))
        # A smooth cut-off, so that rounding cannot decide whether a direction is kept.
        kept = values > 1e-10 * values[-1]
        return axes[:, kept] * np.sqrt(values[kept]) / (values[kept] + 1e-8 * values[-1])


@dataclass(frozen=True, eq=False)
class BasisRatio:
    """The log of ``level + basis @ coef``, which is kept above `floor`."""

    basis: KernelBasis
    coef: Array
    level: float
    floor: float = 1e-300

    def __call__(self, x: Array) -> Array:
        return np.log(np.maximum(self.level + self.basis.combine(x, self.coef), self.floor))


def spread_centres(x: Array, weight: Array, count: int) -> Array:
    """At most so many rows, spread over the weight."""
    return x[thin(weight, count)[0]]


def search_basis(
    draws: Draws, centres: Array, gain_of: Callable[[KernelBasis], float]
) -> KernelBasis | None:
    """The basis with the best held-out gain, or None if none gains more than chance would."""
    if draws.sizes.min() < FEWEST_DRAWS:
        return None
    ranked, n_shifted = rank_columns(draws)
    sizes = sorted({min(n_shifted, 3), n_shifted, len(ranked)} - {0})
    best: tuple[float, KernelBasis | None] = (_CHANCE_GAIN, None)
    for columns in (np.sort(ranked[:size]) for size in sizes):
        points = np.unique(centres[:, columns], axis=0)
        bases = [
            KernelBasis(columns, points, np.full(len(columns), width * len(columns) ** 0.5))
            for width in _WIDTHS
        ]
        best = max([best, *_descend(bases, gain_of)], key=lambda pair: round(pair[0], 4))
    return best[1]


def _descend(
    bases: list[KernelBasis], gain_of: Callable[[KernelBasis], float]
) -> list[tuple[float, KernelBasis]]:
    """Try the four widest bases, then two more at a time until the gain has clearly peaked."""
    gains = thread_map(gain_of, bases[:4])
    while len(gains) < len(bases) and gains[-1] > max(gains) - 3:
        gains += thread_map(gain_of, bases[len(gains) : len(gains) + 2])
    return list(zip(gains, bases, strict=False))
