"""``rareratio fit``."""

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
    FoldCount,
    Names,
    Output,
    Reading,
    Seed,
)


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class EventModel:
    """The model of the event.

    Parameters
    ----------
    event_value
        The value that marks the event. By default it is 1, true or yes, or else the rarer value.
    groups
        Fix the components: a number, "cluster", or lists like heat=temp,flow wear=hours,load.
    link
        The link function.
    prevalence
        The event rate in the population, if events or other rows were over-sampled.
    weights
        A column of sampling weights.
    cluster
        A column that marks related rows, such as a patient's visits. They are held out together.
    folds
        The folds for the held-out figures; 0 skips them.
    seed
        Seeds the folds and the search.
    """

    event_value: str | None = None
    groups: Names = ()
    link: Literal["logit", "cloglog", "probit", "loglog", "cauchit"] = "logit"
    prevalence: float | None = None
    weights: str | None = None
    cluster: str | None = None
    folds: FoldCount = 5
    seed: Seed = 0


_AUTOMATIC = EventModel()


def fit(
    table: Path,
    /,
    *,
    event: str,
    model: EventModel = _AUTOMATIC,
    columns: Columns = ALL_COLUMNS,
    output: Output = NEW_FOLDER,
    reading: Reading = AS_FOUND,
) -> None:
    """Find what predicts a rare event.

    Prints a summary, and writes model.json and report.html.

    Examples:
    rareratio fit machines.csv --event failure --ignore cause
    rareratio fit cases.xlsx --event ill --groups 1 --prevalence 0.002

    Parameters
    ----------
    table
        A CSV, TSV, Excel or Parquet file, or a folder of Parquet files.
    event
        The column that says whether the event happened.
    """
    from rareratio.cli.jobs.fit import run

    run(table, event, model, columns, output, reading)
