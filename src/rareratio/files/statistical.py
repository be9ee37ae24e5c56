"""Stata, SPSS and SAS files, with their value labels."""

from pathlib import Path
from typing import Any

import polars as pl

from rareratio.base.errors import InputError

#: The reader in pyreadstat for each ending of a name.
READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_statistical(path: Path) -> pl.DataFrame:
    """The table, in which the values that the file declares missing are gaps."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError('To read such files, run: pip install "rareratio[stats]"') from None
    try:
        table, about = getattr(pyreadstat, READERS[path.suffix.lower()])(
            path, output_format="polars"
        )
        labels = about.variable_value_labels
        # SAS keeps its labels in a catalogue beside the data.
        catalogues = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
        if path.suffix.lower() in (".sas7bdat", ".xpt") and (
            found := [*filter(Path.exists, catalogues)]
        ):
            formats = pyreadstat.read_sas7bcat(found[0])[1].value_labels
            labels = {name: formats.get(form) for name, form in about.variable_to_label.items()}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"It is damaged, or not what its name says ({error}).") from None
    return pl.DataFrame([_labelled(column, labels.get(column.name) or {}) for column in table])


def _labelled(column: pl.Series, labels: dict[Any, str]) -> pl.Series:
    """A category if most values have a label. An age with a label for 999 stays a number."""
    column = column.replace("", None) if column.dtype == pl.String else column
    values = column.drop_nulls().unique().sort()
    if column.dtype.is_float() and ((values == values.floor()) & (values.abs() < 2**53)).all():
        column, values = column.cast(pl.Int64), values.cast(pl.Int64)
    if 2 * sum(value in labels for value in values[: 2 * len(labels)]) <= len(values):
        return column
    names = [labels.get(value, str(value)) for value in values]
    return column.replace_strict(values, names, return_dtype=pl.Enum(list(dict.fromkeys(names))))
