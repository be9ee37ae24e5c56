"""The commands and their help. Each imports its job when it runs, so ``--help`` answers at once."""

from pathlib import Path
from typing import Literal

from rareratio.cli.options.compare import AS_FITTED, Weighting
from rareratio.cli.options.evaluate import AS_MODELLED, Scoring
from rareratio.cli.options.fit import AUTOMATIC, EventModel
from rareratio.cli.options.presence import AS_NAMED, POINT_PROCESS, Places, PresenceModel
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
    target: Path | None = None,
    weighting: Weighting = AS_FITTED,
    columns: Columns = ALL_COLUMNS,
    output: Output = NEW_FOLDER,
    reading: Reading = AS_FOUND,
) -> None:
    """Find how two samples differ, and weight one to match the other.

    Prints a summary, and writes weights.csv, model.json and report.html.

    Examples:
    rareratio compare --source train.csv --target live.csv --event churn --risk score
    rareratio compare --source survey.csv --margins census.csv --outcome spend
    rareratio compare --source survey.xlsx --target census.csv --outcome spend

    Parameters
    ----------
    source
        The rows that you have, such as training data or a survey.
    target
        The rows that you care about, such as live data or a census.
    """
    from rareratio.cli.jobs.compare import run

    run([source, *filter(None, [target])], weighting, columns, output, reading)


def presence(
    *,
    presence: Path,
    background: Path | None = None,
    places: Places = AS_NAMED,
    model: PresenceModel = POINT_PROCESS,
    columns: Columns = ALL_COLUMNS,
    output: Output = NEW_FOLDER,
    reading: Reading = AS_FOUND,
) -> None:
    """Model where something is found, from records and rasters, or from two tables.

    Prints a summary, and writes model.json and report.html.

    Examples:
    rareratio presence --presence nests.csv --rasters layers --xy lon lat
    rareratio presence --presence nests.csv --background grid.csv

    Parameters
    ----------
    presence
        The places where it was found: their coordinates, or the conditions there.
    background
        The conditions across the whole region, as a grid or a random sample.
        With --rasters: the records of similar species, which show where people looked.
    """
    from rareratio.cli.jobs.presence import run

    run([*filter(None, [background]), presence], model, places, columns, output, reading)


def predict(
    model: Path,
    table: Path,
    /,
    *layers: Path,
    out: Path,
    scale: Literal["cloglog", "logistic", "ratio", "intensity", "raw"] | None = None,
    exposure: str | None = None,
    reasons: int = 0,
    json: Switch = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Apply a saved model to a table, or to rasters.

    Every row is written, in order and as typed, with a new column: probability for a model of an
    event, and ratio for the others. Rasters give a map, and a second one of where it extrapolates.

    Examples:
    rareratio predict results/model.json new.csv --out predictions.csv
    rareratio predict results/model.json layers --out map.tif

    Parameters
    ----------
    model
        A model.json that another command or rareratio.save wrote.
    table
        The rows to predict, a folder of rasters, or a raster. Columns are matched by name.
    layers
        Further rasters.
    out
        The file to write: .csv, .tsv, .csv.gz or .parquet, or .tif for a map.
    scale
        For a presence-only model. The default is cloglog for a map, and ratio for a table.
    exposure
        The column of exposures, for a model that was fitted with one.
    reasons
        For a model of an event: name so many columns that move each row's log-odds the most.
    json
        Print the results as JSON, and nothing else, on standard output.
    """
    from rareratio.base.errors import InputError
    from rareratio.cli.jobs import predict, predict_map

    if not predict_map.is_asked_for([table, *layers], out):
        predict.run(model, table, out.expanduser(), reading, scale, exposure, reasons, as_json=json)
    elif reasons:
        raise InputError("--reasons is for a table, and not for a map.")
    else:
        predict_map.run(model, [table, *layers], out, scale, as_json=json, exposure=exposure)


def evaluate(
    *files: Path,
    scoring: Scoring = AS_MODELLED,
    output: Output = NEW_FOLDER,
    reading: Reading = AS_FOUND,
) -> None:
    """Check a model's risks against the outcomes of new rows.

    Prints a summary, and writes report.html.

    Examples:
    rareratio evaluate results/model.json next_year.csv --budget 0.02
    rareratio evaluate scored.csv --event failure --risk score

    Parameters
    ----------
    files
        A model of an event and then a table, or with --risk a table alone.
    """
    from rareratio.cli.jobs.evaluate import run

    run(files, scoring, output, reading)


def demo(*, out: Path | None = None) -> None:
    """Run the commands on made-up data whose answers are known.

    Example:
    rareratio demo --out demo

    Parameters
    ----------
    out
        The folder for the tables and the results. By default a new one is made here.
    """
    from rareratio.cli.jobs.demo import run

    run(out)
