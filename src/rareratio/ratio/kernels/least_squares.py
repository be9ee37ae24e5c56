"""Least-squares fits of a ratio on a basis, with leave-one-out values in closed form.

The fit minimises ``E_mix[r^2] / 2 - E_target[r] + alpha |coef|^2 / 2``, where the mixture has the
share `relative` of the target (Kanamori, Hido and Sugiyama, 2009; Yamada et al., 2013).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Array
from rareratio.numerics.kernel_sums import map_blocks
from rareratio.ratio.kernels.draws import Draws

PENALTIES = np.geomspace(1, 1e-5, 11)
#: Held-out ratios count as at least this, so that one row cannot decide a search.
_LEAST_RATIO = 0.02


@dataclass(frozen=True)
class LeastSquares:
    """``r = 1 + basis @ coef``, or the published ``r = basis @ max(coef, 0)`` if `nonnegative`."""

    relative: float = 0.0
    nonnegative: bool = False

    @property
    def level(self) -> float:
        """The ratio when all coefficients are zero."""
        return 0.0 if self.nonnegative else 1.0

    def solve(self, features: Callable[[Array], Array], draws: Draws, alpha: float) -> Array:
        """The coefficients, from one pass over the rows in blocks."""
        square, linear = self._row_weights(draws)
        width = features(draws.x[:1]).shape[1]
        gram, moment = alpha * np.eye(width), np.zeros(width)
        for start in range(0, len(draws.x), 2**16):
            x, a, b = (values[start : start + 2**16] for values in (draws.x, square, linear))

            def block(rows: slice, x: Array = x, a: Array = a, b: Array = b) -> tuple[Array, Array]:
                return _moments(features(x[rows]), a[rows], b[rows])

            for block_gram, block_moment in map_blocks(block, len(x), min(width, 64)):
                gram += block_gram
                moment += block_moment
        coef = np.linalg.solve(gram, moment)
        return np.maximum(coef, 0.0) if self.nonnegative else coef

    def held_out(self, features: Array, draws: Draws, alphas: Array) -> Array:
        """For each row and penalty, the ratio there when its draw gets no weight in the fit."""
        square, linear = self._row_weights(draws)
        gram, moment = _moments(features, square, linear)
        values, axes = np.linalg.eigh(gram)
        inverse = 1 / (np.maximum(values, 0.0)[:, None] + alphas)
        rotated, coef = features @ axes, (moment @ axes)[:, None] * inverse
        own_square, own_linear = ((w * draws.own / draws.weight)[:, None] for w in (square, linear))
        fitted = rotated @ coef
        leverage = (rotated * rotated) @ inverse
        left_out = (fitted - own_linear * leverage) / np.maximum(1 - own_square * leverage, 1e-9)
        if self.nonnegative:
            gradients = own_square * left_out - own_linear
            for k in range(len(alphas)):
                coefs = (coef[:, k] + gradients[:, [k]] * rotated * inverse[:, k]) @ axes.T
                left_out[:, k] = np.einsum("ij,ij->i", features, np.maximum(coefs, 0.0))
        return self.level + left_out

    def gains(self, features: Array, draws: Draws, alphas: Array) -> Array:
        """The held-out log likelihood that each penalty gains over a ratio of 1.

        The squared loss would reward huge ratios wherever the source happens to have no row.
        """
        ratios = np.maximum(self.held_out(features, draws, alphas), _LEAST_RATIO)
        plain = (1 - self.relative) * ratios / np.maximum(1 - self.relative * ratios, _LEAST_RATIO)
        return draws.gains(plain)

    def _row_weights(self, draws: Draws) -> tuple[Array, Array]:
        shares, in_target = draws.shares, draws.in_target
        square = shares * np.where(in_target, self.relative, 1 - self.relative)
        return square, shares * in_target - self.level * square


def _moments(features: Array, square: Array, linear: Array) -> tuple[Array, Array]:
    used = square > 0
    scaled = features[used] * np.sqrt(square[used])[:, None]
    return scaled.T @ scaled, linear @ features
