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
    terms
        Add interactions and splines, like sex:age "spline(age)". This fits as --groups 1 does.
    reference
        The level that the others are set against, like grade=low. This fits as --groups 1 does.
    cause
        A column with the cause of some events, and empty elsewhere. Each becomes a component.
    interactions
        Plain curves (none), a few effects of pairs (pairs), or unrestricted trees too (all).
    monotone
        Columns in which the risk may only rise, or only fall, like dose=up age=down.
    link
        The link function.
    prevalence
        The event rate in the population, if events or other rows were over-sampled.
    weights
        A column of sampling weights. A frequency table's are recognised as counts.
    counts
        A column that says how many identical rows each row stands for.
    trials
        A column of numbers of trials. The event column then counts the events among them.
    exposure
        A column of times at risk, whose log joins every score. It suits --link cloglog.
    time
        A column of dates or numbers. Later rows are held out, for the tuning and the report.
    cluster
        A column that marks related rows, such as a patient's visits. They are held out together.
    folds
        The folds for the held-out figures; 0 skips them.
    seed
        Seeds the folds and the search.
    """

    event_value: str | None = None
    groups: Names = ()
    terms: Names = ()
    reference: Names = ()
    cause: str | None = None
    interactions: Literal["none", "pairs", "all"] = "pairs"
    monotone: Names = ()
    link: Literal["logit", "cloglog", "probit", "loglog", "cauchit"] = "logit"
    prevalence: float | None = None
    weights: str | None = None
    counts: str | None = None
    trials: str | None = None
    exposure: str | None = None
    time: str | None = None
    cluster: str | None = None
    folds: FoldCount = 5
    seed: Seed = 0


AUTOMATIC = EventModel()
