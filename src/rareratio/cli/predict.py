"""``rareratio predict``."""

from pathlib import Path

from rareratio.cli.options import AS_FOUND, Reading, Switch


def predict(
    model: Path,
    table: Path,
    /,
    *,
    out: Path,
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
    json
        Print the results as JSON, and nothing else, on standard output.
    """
    from rareratio.cli.jobs.predict import run

    run(model, table, out.expanduser(), reading, as_json=json)
