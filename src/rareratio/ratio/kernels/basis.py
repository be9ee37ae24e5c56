"""Gaussian kernels at a few centres as a basis, and the search for its columns and bandwidth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices
from rareratio.numerics.functions import Function
from rareratio.numerics.kernel_density import KernelSum
from rareratio.numerics.kernel_sums import kernel_matrix, kernel_sum, nystrom_mixing
from rareratio.ratio.kernels.corrections import Factor
from rareratio.ratio.kernels.draws import FEWEST_DRAWS, Draws
from rareratio.ratio.kernels.smoothed import rank_columns

#: A search looks at no more rows of each sample than this.
TUNING_ROWS = 10_000
#: Bandwidths per root of the number of columns, which is how distances grow.
_WIDTHS = 2.4 / 1.6 ** np.arange(7)
#: The held-out log likelihood that a basis must gain, or the ratio stays 1. More columns to
#: pick from raise it.
_CHANCE_GAIN = 4.0


@dataclass(frozen=True, eq=False)
class KernelBasis:
    """One Gaussian kernel for each centre, in some of the columns."""

    columns: Indices
    centres: Array
    bandwidth: Array

    def matrix(self, x: Array) -> Array:
        return kernel_matrix(x[:, self.columns] / self.bandwidth, self.centres / self.bandwidth)

    def means(self, draws: Draws, side: slice) -> Array:
        """The mean of each kernel over one sample."""
        points = draws.x[side][:, self.columns] / self.bandwidth
        return kernel_sum(self.centres / self.bandwidth, points, draws.shares[side])

    def mixing(self) -> Array:
        """Turns `matrix` into features whose coefficients have the kernel's own norm."""
        return nystrom_mixing(self.centres / self.bandwidth)

    def log_ratio(self, width: int, coef: Array, level: float, floor: float = 1e-300) -> KernelSum:
        """The log of ``level + matrix(x) @ coef``, kept above `floor`, for x of this width."""
        unmixing = np.eye(width)[:, self.columns] / self.bandwidth
        return KernelSum(unmixing, self.centres / self.bandwidth, coef, level, floor)

    def factor(self, function: Function) -> Factor:
        return Factor(f"{len(self.centres)} kernels", self.columns, self.bandwidth.mean(), function)


def search_basis(
    draws: Draws, centres: Array, gain_of: Callable[[KernelBasis], float]
) -> KernelBasis | None:
    """The basis with the best held-out gain, or None if none gains more than chance would."""
    if draws.sizes.min() < FEWEST_DRAWS:
        return None
    ranked, n_shifted = rank_columns(draws)
    sizes = sorted({min(n_shifted, 3), n_shifted, len(ranked)} - {0})
    best: tuple[float, KernelBasis | None] = (_CHANCE_GAIN + np.log(len(ranked)), None)
    first = 1
    for columns in (np.sort(ranked[:size]) for size in sizes):
        points = np.unique(centres[:, columns], axis=0)
        bases = [
            KernelBasis(columns, points, np.full(len(columns), width * len(columns) ** 0.5))
            for width in _WIDTHS
        ]
        peak, gain = _climb(bases, gain_of, first)
        first = max(0, peak - 1)
        if gain > best[0] + 1e-4:
            best = gain, bases[peak]
    return best[1]


def _climb(
    bases: list[KernelBasis], gain_of: Callable[[KernelBasis], float], first: int
) -> tuple[int, float]:
    """The position and gain of the best basis, from ever narrower ones, tried two at a time."""
    gains: dict[int, float] = {}
    wanted = [first, first + 1]
    while wanted := [position for position in wanted if 0 <= position < len(bases)]:
        gains |= zip(wanted, thread_map(gain_of, [bases[k] for k in wanted]), strict=True)
        peak, wide, narrow = max(gains, key=lambda k: round(gains[k], 4)), min(gains), max(gains)
        wanted = [wide - 1] if peak == wide else []
        if gains[narrow] > gains[peak] - 2:
            wanted += [narrow + 1, narrow + 2][: 2 - len(wanted)]
    return peak, gains[peak]
