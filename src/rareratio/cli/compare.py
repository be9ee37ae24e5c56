"""``rareratio compare``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

from rareratio.cli.options import (
    ALL_COLUMNS,
    AS_FOUND,
    MODEL,
    NEW_FOLDER,
    Columns,
    Names,
    Output,
    Reading,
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
    method: Literal[
        "auto", "logistic", "direct-kernel", "indirect-kernel", "kliep", "ulsif", "classifier"
    ] = "auto"
    clip: float | None = None
    match_means: Switch = False
    show_rows: Switch = False
    seed: Seed = 0


_AUTOMATIC = Weighting()


def compare(
    *,
    source: Path,
    target: Path,
    weighting: Weighting = _AUTOMATIC,
    columns: Columns = ALL_COLUMNS,
    output: Output = NEW_FOLDER,
    reading: Reading = AS_FOUND,
) -> None:
    """Find how two samples differ, and weight one to match the other.

    Prints a summary, and writes weights.csv, model.json and report.html.

    Examples:
    rareratio compare --source train.csv --target live.csv --ignore label
    rareratio compare --source survey.xlsx --target census.csv --outcome spend

    Parameters
    ----------
    source
        The rows that you have, such as training data or a survey.
    target
        The rows that you care about, such as live data or a census.
    """
    from rareratio.cli.jobs.compare import run

    run([source, target], weighting, columns, output, reading)
