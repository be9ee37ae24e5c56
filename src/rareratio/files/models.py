"""Save and load fitted estimators as versioned JSON, with no pickle and no code."""

import hashlib
import json
import os
import warnings
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding
from rareratio.files import format_1
from rareratio.files.codec import UnknownEntryError
from rareratio.files.format import read, write
from rareratio.files.writing import replacing
from rareratio.tables.schema import Column

FORMAT = "rareratio model"
VERSION = 2
MOST_BYTES = 2 * 10**9

_ANY_VALUE = {"date": date(2000, 1, 1), "boolean": True}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a JSON file that every later release can open.

    The file appears only once it is complete. The kernel estimators and `ClassifierRatio` need
    their training rows to predict, and saving one gives a warning that says so.

    Parameters
    ----------
    model
        A fitted rareratio estimator. One that holds your own function or an outside estimator
        is refused.
    path
        Where to write it.

    Examples
    --------
    >>> import pathlib, tempfile, rareratio as rr
    >>> model = rr.DetectableClassifier().fit([[0], [1], [2], [3]] * 9, [0, 1, 0, 1] * 9)
    >>> path = pathlib.Path(tempfile.mkdtemp()) / "model.json"
    >>> save(model, path)
    >>> load(path).predict_proba([[2]]).tolist() == model.predict_proba([[2]]).tolist()
    True
    """
    name = type(model).__name__
    if not isinstance(model, BaseEstimator):
        raise InputError(f"save(model, path) takes a fitted rareratio estimator; got a {name}.")
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"This {name} is not fitted yet; call fit before save.") from None
    state = write(model)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"rareratio {version('rareratio')}",
        "sha256": checksum(state),
        "model": state,
    }
    data = f"{_compact(document)}\n".encode()
    if len(data) > MOST_BYTES:
        raise InputError(f"This model exceeds {MOST_BYTES / 1e9:g} GB, the limit for a model file.")
    with replacing(path) as file:
        file.write(data)
    held = [model, *vars(model).values()]
    if any(getattr(estimator, "holds_rows_", False) for estimator in held):
        text = (
            f"{Path(path).name} contains training rows, or values that give them away, which this "
            "model needs to predict. Share it only as you would share the data."
        )
        warn(Finding("holds rows", text))


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` or the command line wrote. Nothing in the file is run.

    Parameters
    ----------
    path
        The model file. One that is cut short, altered, foreign or of a newer format is refused.

    Returns
    -------
    The fitted estimator. Its predictions are identical to those of the one that was saved.

    Examples
    --------
    >>> load("absent.json")
    Traceback (most recent call last):
    rareratio.base.errors.InputError: Cannot read absent.json: No such file or directory.
    """
    document = _read_document(Path(path).expanduser())
    try:
        if document.get("sha256") != checksum(document.get("model")):
            raise ValueError("its content does not match its checksum")
        model = (format_1.read if document["version"] == 1 else read)(document["model"])
        _try_out(model)
    except UnknownEntryError as error:
        raise InputError(
            f"{path} holds {str(error)[:60]!r}, which this release lacks. Upgrade rareratio."
        ) from None
    except Exception as error:  # a wrong value can make any line of an estimator fail
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} is damaged ({cause}). Restore it, or fit it again.") from error
    return model


def checksum(state: Any) -> str:
    """The digest of a model's entry. Indentation does not change it."""
    return hashlib.sha256(_compact(state).encode()).hexdigest()


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _read_document(path: Path) -> dict[str, Any]:
    foreign = InputError(f"{path} is not a rareratio model file.")
    try:
        if path.stat().st_size > MOST_BYTES:
            raise foreign
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        if not data or FORMAT.encode() in data[:100]:
            raise InputError(
                f"{path} is cut short or damaged. Restore it, or fit it again."
            ) from None
        raise foreign from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise foreign
    if document.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{path} is in format {document.get('version')!r}, and this release reads up to "
            f"format {VERSION}. Upgrade rareratio."
        )
    return document


def predictor_of(model: Any) -> Any:
    """The estimator that reads the table and predicts: the model itself, or the one it wraps."""
    return model if hasattr(model, "encoder_") else predictor_of(model.estimator_)


def spelt_as(model: Any, schema: Mapping[str, Column]) -> Any:
    """A copy of a model that knows how its columns were written, before they became numbers."""
    model = copy(model)
    if hasattr(model, "record_"):
        model.record_ = replace(model.record_, encoder=model.encoder_.spelt_as(schema))
    else:
        model.encoder_ = model.encoder_.spelt_as(schema)
    return model


def _try_out(model: Any) -> None:
    """Predict one row, so that state that does not fit together shows now and not later."""
    columns = predictor_of(model).encoder_.columns
    row = pl.DataFrame(
        {c.name: [c.levels[0] if c.levels else _ANY_VALUE.get(c.type, 0.0)] for c in columns}
    )
    with warnings.catch_warnings(action="ignore"):
        predictor = predictor_of(model)
        predictor.predict(row, **{"offset": 0.0} if is_classifier(predictor) else {})
