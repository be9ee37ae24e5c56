"""The options of ``rareratio compare``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from rareratio.cli.options.shared import (
    MODEL,
    Names,
    Seed,
    Switch,
)

Checks = Annotated[
    tuple[Literal["shift", "drift", "warning"], ...],
    Parameter(consume_multiple=True, show_default=False),
]


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class Weighting:
    """How the weights are found and used.

    Parameters
    ----------
    outcome
        Columns of the source whose mean in the target is wanted. They do not shape the weights.
        If the target has them too, say how much of the change the shift explains.
    by
        A column whose groups each get their own estimate of the outcomes.
    event
        With --risk, the column that says whether the event happened. The target need not have it.
    event_value
        The value of that column that marks the event.
    risk
        A model's predicted probability, in both tables. Its performance in the target is estimated.
    threshold
        The risk from which a row raises an alert.
    margins
        In place of --target, a table of published shares and means: column, level, value.
    fail_on
        End with exit code 3 if a shift, a drift in an outcome, or any warning is found.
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
    by: str | None = None
    event: str | None = None
    event_value: str | None = None
    risk: str | None = None
    threshold: float = 0.5
    margins: Path | None = None
    fail_on: Checks = ()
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


class CheckFailedError(Exception):
    """The results are written, but they show what ``--fail-on`` names."""
