"""Intervals that refit the model: by profile likelihood and by the bootstrap."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rareratio.base.progress import progress
from rareratio.base.types import Array
from rareratio.numerics.rows import Block

#: Holds one coefficient at its value in the start, and returns the rest and their loss.
ConstrainedFit = Callable[[Array, tuple[int, int]], tuple[Array, float]]

_FURTHEST = 1e4


def profile_end(
    refit: ConstrainedFit, best: Array, position: tuple[int, int], wald: float, quantile: float
) -> float:
    """Where the root of twice the rise in the profile loss reaches `quantile`.

    The search starts at the Wald distance `wald`, whose sign gives the side. An end that the
    data do not bound is infinite.
    """
    coef, lowest = refit(best, position)
    inside, outside = (0.0, 0.0), None
    distance, before = 1.0, inside
    for _ in range(60):
        start = coef.copy()
        start[position] = best[position] + distance * wald
        trial, loss = refit(start, position)
        root = float(np.sqrt(max(2 * (loss - lowest), 0.0)))
        if abs(root - quantile) < 1e-5:
            break
        if root < quantile:
            coef, inside = trial, (distance, root)
        else:
            outside = (distance, min(root, 10 * quantile))
        secant, before = _crossing(before, (distance, root), quantile), (distance, root)
        if outside is None:
            distance = min(3 * distance, secant if secant > distance else np.inf)
        else:
            within = inside[0] < secant < outside[0]
            distance = secant if within else _crossing(inside, outside, quantile)
        if distance > _FURTHEST:
            break
    unbounded = outside is None and root < quantile - 1e-5
    return float(np.copysign(np.inf, wald) if unbounded else best[position] + distance * wald)


def _crossing(first: tuple[float, float], second: tuple[float, float], level: float) -> float:
    """Where the line through two points reaches a level."""
    rise = second[1] - first[1]
    return first[0] + (second[0] - first[0]) * (level - first[1]) / rise if rise else np.nan


def resampled(
    block: Block, refit: Callable[[Block], Array], count: int, seed: int, *, counts: bool
) -> Array:
    """Refit to `count` resamples of the rows, or of whole clusters if the rows have them.

    Weights that are `counts` stand for so many rows, each drawn on its own. Resamples that lack
    events or non-events cannot be fitted, and are drawn again.
    """
    rng = np.random.default_rng(seed)
    units = np.arange(len(block))
    if block.cluster is not None:
        units = np.unique(block.cluster, return_inverse=True)[1]
    sizes = block.weights if counts and block.cluster is None else np.ones(units.max() + 1)
    results: list[Array] = []
    with progress("Bootstrap", count) as advance:
        while len(results) < count:
            times = rng.multinomial(max(round(sizes.sum()), 2), sizes / sizes.sum()) / sizes
            drawn = replace(block, weight=block.weights * times[units]).take(times[units] > 0)
            if 0 < len(drawn.event_rows) < len(drawn):
                results.append(refit(drawn))
                advance()
    return np.array(results)
