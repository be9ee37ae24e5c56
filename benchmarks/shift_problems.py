"""Problems for the benchmarks of `compare`: diluted shifts, and outcomes with a known mean."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import rareratio as rr
from benchmarks.scenarios import SCENARIOS, Array, Problem


def diluted(scenario, seed: int, size: int, share: float) -> tuple[Array, Array, tuple[int, ...]]:
    """Source, target and categorical columns. A target row is shifted with chance `share`."""
    problem, other = scenario(seed, size, size, 2), scenario(seed + 10**6, size, size, 2)
    shifted = np.random.default_rng([seed, 1]).random(len(problem.target)) < share
    target = np.where(shifted[:, None], problem.target, other.source[: len(shifted)])
    return problem.source, target, problem.categorical


@dataclass(frozen=True)
class Outcomes:
    """Three outcomes of a scenario's rows, with their means in the target.

    One is a noisy curve with a product and a step, one is an event of about 1 in 8, and one is
    the squared error of a model that misses most of the curve.
    """

    scenario: Any

    @cached_property
    def _population(self) -> Problem:
        return self.scenario(10**7, 400_000, 400_000, 2)

    @cached_property
    def _units(self) -> tuple[Array, Array]:
        rows = self._population.source
        low, middle, high = np.quantile(rows, [0.16, 0.5, 0.84], axis=0)
        return middle, np.where(high > low, (high - low) / 2, 1.0)

    def _curve(self, x: Array) -> Array:
        z = 3 * np.tanh((x - self._units[0]) / self._units[1] / 3)
        a, b, c = (z[:, k % z.shape[1]] for k in (0, 1, -1))
        return a + np.sin(2 * b) + 0.5 * a * c + (c > 0.5) + 0.3 * b**2

    def draw(self, x: Array, seed: int) -> dict[str, Array]:
        curve, rng = self._curve(x), np.random.default_rng([seed, 2])
        noisy = curve + rng.normal(size=len(x))
        event = rng.random(len(x)) < expit(0.7 * curve - 2.5)
        return {"curve": noisy, "event": 1.0 * event, "loss": (noisy - 0.3 * curve) ** 2}

    @cached_property
    def truth(self) -> dict[str, float]:
        curve = self._curve(self._population.target)
        means = curve, expit(0.7 * curve - 2.5), 0.49 * curve**2 + 1
        return dict(zip(("curve", "event", "loss"), map(np.mean, means), strict=True))


def shimodaira_errors(seed: int, size: int = 1000) -> dict[str, float]:
    """Squared errors on the target of a line fitted to ``x^3 - x`` (Shimodaira 2000)."""
    problem = SCENARIOS["shimodaira"](seed, size, size)
    x, fresh = problem.source, problem.fresh[: len(problem.fresh) // 2]
    y = x[:, 0] ** 3 - x[:, 0] + np.random.default_rng([seed, 3]).normal(0, 0.3, size)
    fits = {
        "unweighted": LinearRegression().fit(x, y),
        "true weights": LinearRegression().fit(x, y, np.exp(problem.log_ratio(x))),
        "ImportanceWeighted": rr.ImportanceWeighted(LinearRegression()).fit(x, y, problem.target),
    }
    curve = fresh[:, 0] ** 3 - fresh[:, 0]
    return {name: np.mean((fit.predict(fresh) - curve) ** 2) for name, fit in fits.items()}
