"""``rareratio presence``."""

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
class PresenceModel:
    """The model of the presences.

    Parameters
    ----------
    only
        Use only some of the presences, such as species=kiwi.
    method
        A tuned point process, or Maxent with its usual features.
    groups
        The point process's components: a number, or lists like soil=ph,clay climate=rain,frost.
    weights
        A column of the background that gives the area or effort that each row stands for.
    folds
        The folds for the held-out figures; 0 skips them.
    seed
        Seeds the folds and the fit.
    """

    only: str | None = None
    method: Literal["point-process", "maxent"] = "point-process"
    groups: Names = ()
    weights: str | None = None
    folds: FoldCount = 5
    seed: Seed = 0


_AUTOMATIC = PresenceModel()


def presence(
    *,
    presence: Path,
    background: Path,
    model: PresenceModel = _AUTOMATIC,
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
