"""Apply a saved model to a table, and write every row with its prediction."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from sklearn.base import is_classifier

from rareratio.base.checks import listing
from rareratio.base.display import printable
from rareratio.base.errors import InputError
from rareratio.cli.inputs import kind_of, open_tables, read_columns, with_result
from rareratio.cli.jobs.per_row import read_log_exposure
from rareratio.cli.options.shared import Reading
from rareratio.cli.output import Log
from rareratio.files.models import load, predictor_of
from rareratio.files.tables import TableFile
from rareratio.files.writing import check_outputs, check_table_name, write_table


def run(
    model_path: Path,
    path: Path,
    out: Path,
    reading: Reading,
    *,
    as_json: bool,
    exposure: str | None = None,
) -> None:
    """Carry out ``rareratio predict``."""
    log, sizes = Log(), []
    check_table_name(out)
    check_outputs([out], [model_path, path])
    model = predictor_of(load(model_path))
    if exposure and not is_classifier(model):
        raise InputError("--exposure is for a model of an event.")
    (file,) = open_tables([path], reading, log)
    name, predict = (
        ("probability", model.predict_risk) if is_classifier(model) else ("ratio", model.predict)
    )

    def blocks() -> Iterator[pl.DataFrame]:
        for part in file.parts():
            offset = [read_log_exposure(part, exposure, log)] if exposure else []
            values = predict(_read_for(model, part, log), *offset)
            sizes.append(len(values))
            yield with_result(part, pl.Series(name, values), log)

    with log.stage("Predicting"):
        write_table(out, blocks())
    if as_json:
        facts = {"rows": sum(sizes), "column": name, "files": {"predictions": str(out)}}
        print(json.dumps({**facts, "warnings": log.cautions, "notes": log.notes}, indent=2))
    else:
        print(
            f"Wrote {printable(str(out))}: {sum(sizes):,} rows, each with its {name}.", flush=True
        )
    log.say_cautions()


def _read_for(model: Any, file: TableFile, log: Log) -> pl.DataFrame:
    """The model's columns, read as they were read for the fit."""
    encoder = model.encoder_
    if not encoder.by_name and not all(map(file.spelling_of, encoder.names)):
        if len(file.columns) != len(encoder.columns):
            raise InputError(
                f"The model was fitted to {len(encoder.columns)} unnamed columns, but "
                f"{file.path.name} has {len(file.columns)}."
            )
        log.note("The model has no column names, so the columns were taken in order.")
        return read_columns(file, file.columns, (), log)
    columns = [
        column for column in encoder.columns if column.name in encoder.types or not encoder.by_name
    ]
    if len(missing := [c.name for c in columns if not file.spelling_of(c.name)]) > 1:
        raise InputError(f"{file.path.name} lacks {listing(missing)}, which the model needs.")
    # The levels 0 and 1 may have been yes and no.
    text = [column.name for column in columns if set(column.levels) - {"0", "1", None}]
    table = read_columns(file, [column.name for column in columns], text, log)
    for column, read in zip(columns, table, strict=True):
        if (
            kind_of(read)
            and (column.type == "date") != (kind_of(read) == "dates")
            and not column.levels
        ):
            held = "dates" if column.type == "date" else "numbers"
            raise InputError(
                f"The column {column.name!r} held {held} when the model was fitted, but in "
                f"{file.path.name} it holds {kind_of(read)}."
            )
    return table
