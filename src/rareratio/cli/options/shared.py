"""The options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter, validators

Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]
Switch = Annotated[bool, Parameter(show_default=False)]
Seed = Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**31))]

MODEL = Group("Model", sort_key=0)


def _not_one(_: type, count: int) -> None:
    if count < 0 or count == 1:
        raise ValueError("It must be 0, or at least 2.")


FoldCount = Annotated[int, Parameter(validator=_not_one)]


@Parameter(name="*", group=Group("Columns", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Columns:
    """Which columns the model may use.

    Parameters
    ----------
    ignore
        Columns to leave out, such as outcomes and anything known only afterwards.
    columns
        Use these columns only.
    categorical
        Columns whose numbers are codes for categories.
    """

    ignore: Names = ()
    columns: Names = ()
    categorical: Names = ()


@Parameter(name="*", group=Group("Output", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Output:
    """Where the results go.

    Parameters
    ----------
    out
        The folder for the results. By default a new one is made here.
    json
        Print the results as JSON, and nothing else, on standard output.
    """

    out: Path | None = None
    json: Switch = False


@Parameter(name="*", group=Group("Reading tables", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a file may leave open.

    Parameters
    ----------
    sheet
        The sheet of a workbook. With two tables, give one name or two.
    encoding
        The encoding of a text file, such as cp1251.
    decimal
        The decimal mark, if the file does not show it.
    date_order
        The order of day and month, if the file does not show it.
    memory
        The memory to use, in GB. Parquet data that needs more goes to a local Dask cluster.
    scheduler
        The address of an existing Dask cluster, for Parquet data that its workers can reach.
    """

    sheet: Names = ()
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    memory: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None
    scheduler: str | None = None


ALL_COLUMNS, NEW_FOLDER, AS_FOUND = Columns(), Output(), Reading()
