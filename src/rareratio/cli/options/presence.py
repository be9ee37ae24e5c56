"""The options of ``rareratio presence``."""

from dataclasses import dataclass
from typing import Literal

from cyclopts import Parameter

from rareratio.cli.options.shared import (
    MODEL,
    FoldCount,
    Names,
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
    cluster
        A column of the presences that marks related records, such as those of one site.
    folds
        The folds for the held-out figures; 0 skips them.
    seed
        Seeds the folds and the fit.
    """

    only: str | None = None
    method: Literal["point-process", "maxent"] = "point-process"
    groups: Names = ()
    weights: str | None = None
    cluster: str | None = None
    folds: FoldCount = 5
    seed: Seed = 0


POINT_PROCESS = PresenceModel()
