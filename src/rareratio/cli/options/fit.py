"""The options of ``rareratio fit``."""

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
class EventModel:
    """The model of the event.

    Parameters
    ----------
    event_value
        The value that marks the event. By default it is 1, true or yes, or else the rarer value.
    groups
        Fix the components: a number, "cluster", or lists like heat=temp,flow wear=hours,load.
    link
        The link function.
    prevalence
        The event rate in the population, if events or other rows were over-sampled.
    weights
        A column of sampling weights.
    cluster
        A column that marks related rows, such as a patient's visits. They are held out together.
    folds
        The folds for the held-out figures; 0 skips them.
    seed
        Seeds the folds and the search.
    """

    event_value: str | None = None
    groups: Names = ()
    link: Literal["logit", "cloglog", "probit", "loglog", "cauchit"] = "logit"
    prevalence: float | None = None
    weights: str | None = None
    cluster: str | None = None
    folds: FoldCount = 5
    seed: Seed = 0


AUTOMATIC = EventModel()
