"""A log ratio judged as a classifier of the draws: its constant, its loss and its ceiling."""

import numpy as np

from rareratio.base.types import Array
from rareratio.ratio.kernels.draws import Draws

#: With fewer draws in a sample nothing can be checked, and a self-tuned ratio stays 1.
FEWEST_DRAWS = 2.5


def balance(draws: Draws, log_ratio: Array) -> Array:
    """The log odds of the target: the log ratio, plus the constant that fits the draws best."""
    log_odds, wanted = log_ratio + draws.log_odds, draws.sizes[0]
    for _ in range(20):
        chance = 1 / (1 + np.exp(-log_odds.clip(-30, 30)))
        step = (wanted - draws.weight @ chance) / (draws.weight @ (chance * (1 - chance)))
        log_odds += np.clip(step, -1, 1)
        if abs(step) < 0.01:
            break
    return log_odds


def constant_of(draws: Draws, log_ratio: Array) -> float:
    """What a log ratio that is known up to a constant lacks."""
    return float(balance(draws, log_ratio)[0] - log_ratio[0] - draws.log_odds)


def logistic_loss(draws: Draws, log_ratio: Array) -> float:
    """Minus the log likelihood of the samples' labels, with the best constant."""
    against = balance(draws, log_ratio)
    against[: draws.n_target] *= -1
    return float(draws.weight @ np.log1p(np.exp(against.clip(-100, 100))))


def ratio_gains(draws: Draws, ratios: Array) -> Array:
    """For each column of ratios at the draws, the rise in log likelihood over a ratio of 1."""
    odds = np.exp(draws.log_odds)
    target = draws.sides[0]
    gained = draws.weight[target] @ np.log(ratios[target])
    return gained - draws.weight @ np.log((1 + odds * ratios) / (1 + odds))


def supported_ceiling(draws: Draws, log_ratio: Array) -> float:
    """The lowest ceiling on a log ratio that costs at most one unit of log likelihood.

    Where the source has next to no rows, the data cannot tell a large ratio from a huge one, and
    a huge one would hand all the weight to the odd source row that lands there.
    """
    rows, draws = draws.pick(50_000)
    log_ratio = log_ratio[rows]
    ceilings = np.linspace(log_ratio.max(), log_ratio.min(), 41)[:-1]
    losses: list[float] = []
    for ceiling in ceilings:
        losses.append(logistic_loss(draws, np.minimum(log_ratio, ceiling)))
        if losses[-1] > min(losses) + 1:
            return float(ceilings[len(losses) - 2])
    return float(ceilings[-1])
