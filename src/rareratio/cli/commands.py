"""The commands and their help. Each imports its job when it runs, so ``--help`` answers at once."""

from pathlib import Path

from rareratio.cli.options.compare import AS_FITTED, Weighting
from rareratio.cli.options.fit import AUTOMATIC, EventModel
from rareratio.cli.options.presence import POINT_PROCESS, PresenceModel
from rareratio.cli.options.shared import (
    ALL_COLUMNS,
    AS_FOUND,
    NEW_FOLDER,
    Columns,
    Output,
    Reading,
    Switch,
)


def fit(
    table: Path,
    /,
    *,
    event: str,
    model: EventModel = AUTOMATIC,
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


def compare(
    *,
    source: Path,
    target: Path,
    weighting: Weighting = AS_FITTED,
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


def presence(
    *,
    presence: Path,
    background: Path,
    model: PresenceModel = POINT_PROCESS,
    columns: Columns = ALL_COLUMNS,
    output: Output = NEW_FOLDER,
    reading: Reading = AS_FOUND,
) -> None:
    """Model where something is found, from presences and a background.

    Prints a summary, and writes model.json and report.html.

    Example:
    rareratio presence --presence nests.csv --background grid.csv --ignore x y

    Parameters
    ----------
    presence
        The conditions at each place where it was found.
    background
        The conditions across the whole region, as a grid or a random sample.
    """
    from rareratio.cli.jobs.presence import run

    run([background, presence], model, columns, output, reading)


def predict(
    model: Path,
    table: Path,
    /,
    *,
    out: Path,
    exposure: str | None = None,
    json: Switch = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Apply a saved model to a table.

    Every row is written, in order and as typed, with a new column: probability for a model of an
    event, and ratio for the others.

    Example:
    rareratio predict results/model.json new.csv --out predictions.csv

    Parameters
    ----------
    model
        A model.json that another command or rareratio.save wrote.
    table
        The rows to predict. Columns are matched by name.
    out
        The file to write: .csv, .tsv, .csv.gz or .parquet.
    exposure
        The column of exposures, for a model that was fitted with one.
    json
        Print the results as JSON, and nothing else, on standard output.
    """
    from rareratio.cli.jobs.predict import run

    run(model, table, out.expanduser(), reading, as_json=json, exposure=exposure)


def demo(*, out: Path | None = None) -> None:
    """Run fit and compare on made-up data whose answers are known.

    Example:
    rareratio demo --out demo

    Parameters
    ----------
    out
        The folder for the tables and the results. By default a new one is made here.
    """
    from rareratio.cli.jobs.demo import run

    run(out)
