"""Apply a saved model to a table, and write every row with its prediction."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from rareratio.base.checks import check_count, listing
from rareratio.base.display import printable
from rareratio.base.errors import InputError
from rareratio.cli.inputs import open_tables, read_alike, with_result
from rareratio.cli.jobs.per_row import read_log_exposure
from rareratio.cli.options.shared import Reading
from rareratio.cli.output import Log
from rareratio.files.columns import marks_of
from rareratio.files.models import load, predictor_of
from rareratio.files.tables import TableFile
from rareratio.files.writing import check_outputs, check_table_name, write_table
from rareratio.presence.scales import on_scale


def run(
    model_path: Path,
    path: Path,
    out: Path,
    reading: Reading,
    scale: str | None,
    exposure: str | None,
    n_reasons: int,
    *,
    as_json: bool,
) -> None:
    """Carry out ``rareratio predict``."""
    log, sizes = Log(), []
    check_table_name(out)
    check_outputs([out], [model_path, path])
    model = predictor_of(load(model_path))
    if exposure and not is_classifier(model):
        raise InputError("--exposure is for a model of an event.")
    if check_count("--reasons", n_reasons, 0) and not is_classifier(model):
        raise InputError("--reasons is for a model of an event.")
    (file,) = open_tables([path], reading, log, every_row=True)
    name, predict = on_scale(model, scale, "ratio")

    def blocks() -> Iterator[pl.DataFrame]:
        for part in file.parts():
            offset = [read_log_exposure(part, exposure, log)] if exposure else []
            table = read_for(model, part, log)
            values = predict(table, *offset)
            sizes.append(len(values))
            why = _leading(model.explain(table, *offset), n_reasons) if n_reasons else ()
            yield with_result(part, pl.Series(name, values), log, *why)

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


def _leading(reasons: pl.DataFrame, count: int) -> Iterator[pl.Series]:
    """The name and the signed size of each row's largest parts. A part of zero is no reason."""
    names, parts = pl.Series(reasons.columns[1:]), reasons.to_numpy()[:, 1:]
    order = np.argsort(-np.abs(parts), axis=1, kind="stable")[:, :count]
    for rank, at in enumerate(order.T, 1):
        effect = parts[np.arange(len(at)), at].round(3)
        (idle,) = np.nonzero(effect == 0)
        yield names.gather(at).alias(f"reason_{rank}").scatter(idle, None)
        yield pl.Series(f"reason_{rank}_effect", effect).scatter(idle, None)


def read_for(model: Any, file: TableFile, log: Log) -> pl.DataFrame:
    """The model's columns, read as they were read for the fit."""
    encoder = model.encoder_
    known = {c.name: c for c in encoder.columns if c.name in encoder.types or not encoder.by_name}
    missing = [name for name in known if not file.spelling_of(name)]
    if missing and not encoder.by_name:
        if len(file.columns) != len(known):
            raise InputError(
                f"The model was fitted to {len(known)} unnamed columns, but "
                f"{file.path.name} has {len(file.columns)}."
            )
        log.note("The model has no column names, so the columns were taken in order.")
        known = dict(zip(file.columns, known.values(), strict=True))
    elif len(missing) > 1:
        raise InputError(f"{file.path.name} lacks {listing(missing)}, which the model needs.")
    known = {
        n: c if c.type != "identifier" else replace(c, type="category") for n, c in known.items()
    }
    numbers = [file.find(name) for name, column in known.items() if column.type == "number"]
    if numbers and not file.has_types:  # a level like 8.1 says nothing of the decimal mark
        marks = marks_of(file.layout.cells.select(numbers))
        file = replace(file, clues=replace(file.clues, marks=marks))
    return read_alike([file], list(known), known, log)[0]
