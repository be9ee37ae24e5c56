"""Divergences of the target from the source, read off held-out log ratios.

Each is the value of a variational bound, which the true ratio maximises. An error in the ratio
therefore lowers the estimate, and only to second order.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from rareratio.base.display import Table
from rareratio.base.types import Array

_NAMES = ("KL", "Pearson", "total variation")
_Z = 1.96
#: Log ratios nearer to 0 than this take no firm side, so a flat ratio shows no variation.
_UNDECIDED = 0.05


def _bounds(target: Array, source: Array) -> tuple[Array, Array]:
    """KL, log(1 + Pearson) and total variation, with their standard errors."""

    def log_mean(logs: Array) -> tuple[float, Array]:
        value = logsumexp(logs) - np.log(len(logs))
        return value, np.exp(logs - value)

    def error(at_target: Array, at_source: Array) -> float:
        return np.sqrt(at_target.var() / len(target) + at_source.var() / len(source))

    scale, weights = log_mean(source)
    (first, ratios), (second, squares) = log_mean(target), log_mean(2 * source)
    # The constant at which the samples are equally hard to mistake puts the ratio's 1 in place.
    reach = np.abs(np.append(target, source)).max() + 1
    middle = brentq(
        lambda c: expit(c - target).mean() - expit(source - c).mean(), -reach, reach, xtol=1e-4
    )
    sides = [np.clip((logs - middle) / _UNDECIDED, -1, 1) / 2 for logs in (target, source)]
    values = [target.mean() - scale, 2 * first - second, sides[0].mean() - sides[1].mean()]
    errors = [error(target, weights), error(2 * ratios, squares), error(*sides)]
    return np.array(values), np.array(errors)


def divergence_table(
    target: Array, source: Array, effective_df: float, *, shifted: bool, bounded: bool
) -> Table:
    """Estimates and 95% intervals. Unless the samples overlap, only total variation is `bounded`.

    The upper ends allow for what a ratio with so many `effective_df` loses by its error.
    The lower ends are 0 unless the samples are known to have `shifted`.
    """
    values, errors = _bounds(target, source)
    noise = (1 / len(target) + 1 / len(source)) * (_Z**2 + effective_df)
    lost = np.array([noise / 2, noise, 0.16 * noise / max(values[2], 0.4 * np.sqrt(noise))])
    ends = np.maximum([values, values - _Z * errors, values + _Z * errors], 0)
    ends[2] += lost
    ends[:, 1], ends[:, 2] = np.expm1(np.minimum(ends[:, 1], 700)), np.minimum(ends[:, 2], 1)
    ends[1] *= shifted
    if not bounded:
        ends[2, :2] = np.inf
    columns = dict(zip(("estimate", "low", "high"), ends.round(6), strict=True))
    return Table("Divergence of the target from the source", {"divergence": _NAMES, **columns})
