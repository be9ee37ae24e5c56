"""A monotone warp for each column, which tames skew and heavy tails."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from rareratio.base.types import Array, Indices, Mask
from rareratio.tables.schema import FEWEST_ROWS

#: A warp must gain this much Gaussian log-likelihood per row, and 4 units in all.
_LEAST_GAIN = 0.02
_MOST_ROWS = 4_000
#: A column of so few values holds codes or grades, and no value is one person's.
_MOST_CODES = 25
_FIXED: dict[str, Any] = {"identity": np.asarray, "normal cdf": ndtr, "float32": np.float32}


@dataclass(frozen=True)
class Warp:
    """``identity``, ``asinh((x - centre) / scale)``, or ``log(x)`` floored at x = `scale`.

    Two more are never chosen for a column: the ``normal cdf``, and rounding to ``float32``.
    """

    kind: str = "identity"
    centre: float = 0.0
    scale: float = 1.0

    def __call__(self, x: Array) -> Array:
        if self.kind == "log":
            return np.log(np.maximum(x, self.scale))
        if self.kind == "asinh":
            return np.arcsinh((x - self.centre) / self.scale)
        return _FIXED[self.kind](x)

    def inverse(self, warped: Array) -> Array:
        if self.kind == "asinh":
            return np.sinh(warped) * self.scale + self.centre
        return np.exp(warped) if self.kind == "log" else warped

    def log_slope(self, x: Array) -> Array:
        if self.kind == "log":
            return -self(x)
        if self.kind == "asinh":
            return -np.log((x - self.centre) ** 2 + self.scale**2) / 2
        return np.zeros_like(x)

    def name(self, column: str) -> str:
        """The warped column, as a formula."""
        if self.kind != "asinh":
            return f"log({column})" if self.kind == "log" else column
        return f"asinh({shifted_name(column, self.centre, bracket=True)} / {self.scale:.4g})"


def blurred(values: Array, counts: Indices) -> Array:
    """A column's sorted distinct values, each replaced by the mean of the five nearest in rank.

    Knots and bounds come from these, so that a model stores nobody's own value. A value that is
    far more common than the rest, such as zero, stays exact.

    >>> blurred(np.arange(30.0) ** 2, np.append(50, np.ones(29, int)))[:4]
    array([ 0.,  6.,  6., 11.])
    """
    if len(values) <= _MOST_CODES:
        return values
    means = np.convolve(values, np.ones(FEWEST_ROWS), "valid") / FEWEST_ROWS
    means = np.pad(means, FEWEST_ROWS // 2, "edge")
    return np.sort(np.where(counts >= FEWEST_ROWS * np.median(counts), values, means))


def blurred_range(x: Array) -> Array:
    """The least and the greatest of each column's `blurred` values, as two rows."""
    ends = [blurred(*np.unique(column, return_counts=True))[[0, -1]] for column in x.T]
    return np.reshape(ends, (-1, 2)).T


def shifted_name(name: str, by: float, *, bracket: bool = False) -> str:
    """The formula ``name - by``."""
    formula = f"{name} {'-' if by > 0 else '+'} {abs(by):.6g}"
    return name if not by else f"({formula})" if bracket else formula


def choose_warps(
    x: Array, side: Mask | None = None, weight: Array | None = None
) -> tuple[Warp, ...]:
    """For each column, the warp under which it looks most Gaussian within each `side`.

    The choice does not depend on a column's units. Columns with few values are left alone.
    """
    rows = np.arange(len(x))
    if len(x) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(x), _MOST_ROWS, replace=False))
    weights = np.ones(len(rows)) if weight is None else weight[rows] / weight[rows].sum()
    sides = np.ones((1, len(rows))) if side is None else np.array([side[rows], ~side[rows]])
    shares = (sides * weights / weights.sum())[sides.sum(axis=1) > 1]
    return tuple(_choose(column[rows].astype(float), column.min(), shares) for column in x.T)


def _choose(x: Array, lowest: float, shares: Array) -> Warp:
    distinct, counts = np.unique(x, return_counts=True)
    if len(distinct) <= 8 or not len(shares):
        return Warp()
    candidates, distinct = [Warp()], blurred(distinct, counts)
    middle = distinct[np.searchsorted(np.cumsum(counts), len(x) / 2)]
    if lowest > 0:
        candidates.append(Warp("log", scale=float(distinct[0]) / 2))
    # Scales come from the values that differ from the centre, so ties cannot drive them to zero.
    for centre, quantiles in ((distinct[0], [0.05, 0.25]), (middle, [0.5, 0.8])):
        scales = np.quantile(np.abs(x[x != centre] - centre), quantiles)
        candidates += [Warp("asinh", float(centre), float(scale)) for scale in scales]
    fits = np.array([_gaussian_fit(warp, x, shares) for warp in candidates])
    margin = max(_LEAST_GAIN, 4 / len(x))
    fits -= margin * np.array([{"identity": 0, "log": 1, "asinh": 2}[w.kind] for w in candidates])
    return candidates[int(fits.argmax())]


def _gaussian_fit(warp: Warp, x: Array, shares: Array) -> float:
    """The mean log-likelihood of x, if its warp is Gaussian on each side."""
    warped, totals = warp(x), shares.sum(axis=1)
    means = shares @ warped / totals
    variances = (shares * (warped - means[:, None]) ** 2).sum(axis=1) / totals
    variances += 1e-3 * warped.var()  # one side may hold a single value
    return float(shares.sum(axis=0) @ warp.log_slope(x) - totals @ np.log(variances) / 2)
