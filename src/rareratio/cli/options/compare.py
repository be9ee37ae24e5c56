"""The options of ``rareratio compare``."""

from dataclasses import dataclass
from typing import Literal

from cyclopts import Parameter

from rareratio.cli.options.shared import (
    MODEL,
    Names,
    Seed,
    Switch,
)


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Weighting:
    """How the weights are found and used.

    Parameters
    ----------
    outcome
        Columns of the source whose mean in the target is wanted. They do not shape the weights.
    weights
        A column of design weights, in either table or both.
    counts
        Likewise, a column that says how many identical rows each row stands for.
    cluster
        Likewise, a column that marks related rows, such as a person's visits.
    method
        The estimator of the density ratio.
    clip
        Cap the weights at this multiple of their mean.
    match_means
        Adjust the weights until every column has exactly the target's mean.
    show_rows
        Put the most unusual rows of the target in the report.
    seed
        Seeds the folds and the test.
    """

    outcome: Names = ()
    weights: str | None = None
    counts: str | None = None
    cluster: str | None = None
    method: Literal[
        "auto", "logistic", "direct-kernel", "indirect-kernel", "kliep", "ulsif", "classifier"
    ] = "auto"
    clip: float | None = None
    match_means: Switch = False
    show_rows: Switch = False
    seed: Seed = 0


AS_FITTED = Weighting()
