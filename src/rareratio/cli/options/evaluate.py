"""The options of ``rareratio evaluate``."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter, validators

Share = Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=1))]


@Parameter(name="*", group=Group("Evaluation", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class Scoring:
    """The outcome, the alerts, and what the rows stand for.

    Parameters
    ----------
    event
        The column that says whether the event happened. By default it is the model's own.
    event_value
        The value that marks the event. By default it is the model's own.
    risk
        A column of any model's risks, in place of a model file.
    budget
        The share of the rows that may raise an alert, such as 0.02.
    threshold
        The risk from which a row raises an alert, in place of a budget.
    prevalence
        The event rate in the population, if events or other rows were over-sampled.
    weights
        A column of sampling weights.
    counts
        A column that says how many identical rows each row stands for.
    trials
        A column of numbers of trials. The event column then counts the events among them.
    exposure
        The column of exposures, for a model that was fitted with one.
    cluster
        A column that marks related rows, such as a patient's visits.
    """

    event: str | None = None
    event_value: str | None = None
    risk: str | None = None
    budget: Share = None
    threshold: Share = None
    prevalence: Share = None
    weights: str | None = None
    counts: str | None = None
    trials: str | None = None
    exposure: str | None = None
    cluster: str | None = None


AS_MODELLED = Scoring()
