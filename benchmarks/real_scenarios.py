"""Two-sample problems with a known ratio on the columns of real tables.

A flexible model is fitted to the table's own outcome, and ``p = 0.1 + 0.8 * prediction``.
Target rows are drawn in proportion to ``p`` and source rows to ``1 - p``, with replacement.
The kind of model varies, so that the truth is step-shaped in some and smooth in others.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

from benchmarks.harness import table
from benchmarks.scenarios import Array, Problem


def outcome_model(kind: str) -> Any:
    if kind == "boosting":
        return HistGradientBoostingClassifier(max_iter=60, max_depth=4, early_stopping=False)
    if kind == "forest":
        return RandomForestClassifier(50, min_samples_leaf=20, random_state=0)
    network = MLPClassifier((32,), alpha=0.05, learning_rate_init=0.01, tol=1e-3, random_state=0)
    return make_pipeline(QuantileTransformer(n_quantiles=100, random_state=0), network)


class Selected:
    """Draws from a `population`: its rows, their categorical columns, and the selecting model."""

    population: tuple[Array, tuple[int, ...], Any]

    def selection(self, rows: Array) -> Array:
        return 0.1 + 0.8 * self.population[2].predict_proba(rows)[:, 1]

    @cached_property
    def chances(self) -> Array:
        return self.selection(self.population[0])

    def __call__(self, seed: int, n: int, m: int, fresh: int = 5000) -> Problem:
        rows, text, _ = self.population
        p = self.chances
        rng = np.random.default_rng(seed)

        def draw(weight: Array, size: int) -> Array:
            return rows[rng.choice(len(rows), size, p=weight / weight.sum())]

        return Problem(
            draw(p, n),
            draw(1 - p, m),
            np.vstack([draw(p, fresh), draw(1 - p, fresh)]),
            lambda z: logit(self.selection(z)) - logit(p.mean()),
            text,
        )


@dataclass(frozen=True)
class RealScenario(Selected):
    """A table, its outcome, and the model of it. A numeric outcome is split at its median."""

    name: str
    outcome: str
    model: str
    ignore: tuple[str, ...] = ()

    def frame(self) -> pl.DataFrame:
        return table(self.name).drop(self.ignore).drop_nulls()

    @cached_property
    def population(self) -> tuple[Array, tuple[int, ...], Any]:
        """The rows with text as integer codes, the positions of those codes, and the model."""
        frame = self.frame()
        outcome = frame[self.outcome].to_numpy()
        frame = frame.drop(self.outcome)
        text = tuple(j for j, dtype in enumerate(frame.dtypes) if dtype == pl.String)
        rows = frame.with_columns(pl.col(pl.String).rank("dense") - 1).to_numpy().astype(float)
        event = outcome if len(np.unique(outcome)) == 2 else outcome > np.median(outcome)
        return rows, text, outcome_model(self.model).fit(rows, event)


REAL_SCENARIOS = {
    "ai4i": RealScenario("ai4i", "failure", "boosting", ("TWF", "HDF", "PWF", "OSF", "RNF")),
    "thyroid": RealScenario("thyroid", "dysfunction", "boosting", ("cause",)),
    "churn": RealScenario("churn", "churn", "boosting", ("state",)),
    "ctg": RealScenario("ctg", "pathologic", "forest", ("pattern", "recording")),
    "caravan": RealScenario("caravan", "Purchase", "boosting"),
    "flchain": RealScenario("flchain", "death5", "network", ("cause",)),
    "satellite": RealScenario("satellite", "damp", "forest", ("cover",)),
    "earnings": RealScenario("earnings_source", "re78", "boosting"),
    "crashes": RealScenario("crashes_source", "dead", "forest"),
    "landscape": RealScenario("disdat_swi_background", "precyy", "network", ("x", "y")),
}
