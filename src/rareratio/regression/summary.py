"""A fitted classifier in words and tables."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from rareratio.base.display import Summary
from rareratio.base.findings import Finding, in_python
from rareratio.regression.record import Record
from rareratio.theory import links, predictors


def summarise(record: Record, level: float) -> Summary:
    """The record's summary, with the tables that it lacks. Intervals are of this `level`."""
    estimates, stored = record.estimates, record.summary.tables
    tables = {"components": estimates.component_table()} if len(estimates.coef) > 1 else {}
    coefficients = {"coefficients": estimates.coefficient_table(level, _ratio_name(record))}
    tables |= coefficients | {"columns": record.encoder.describe()} | stored
    return replace(record.summary, tables=tables if level == 0.95 else tables | coefficients)


def described(
    record: Record, facts: dict[str, Any], errors: str | None, warnings: Iterable[Finding]
) -> Record:
    """The record with its summary. `facts` tell of the fit, and `errors` of the standard errors."""
    estimates, notes = record.estimates, list[str]()
    if estimates.covariance is None and (record.penalty.l1.any() or record.penalty.l2.any()):
        notes.append(
            "A penalty or a search chose these coefficients, which would invalidate standard "
            "errors and p-values." + in_python(" bootstrap() shows how much they vary.")
        )
    if len(estimates.coef) > 1:
        notes.append("Components are patterns among the events; they need not be causes.")
    title, doubts = (
        f"Detectable model of the event {record.outcome.label!r}",
        record.encoder.warnings,
    )
    summary = Summary(title, _facts(record, facts, errors), {}, (*doubts, *warnings), tuple(notes))
    return replace(record, summary=summary)


def _facts(record: Record, method: dict[str, Any], errors: str | None) -> dict[str, Any]:
    model, totals, count = record.loss.model, record.totals, len(record.estimates.coef)
    others, events = totals.weight
    facts: dict[str, Any] = {
        "rows": int(totals.count.sum()),
        "events": int(totals.count[1]),
        "event rate": events / (events + others),
    }
    if record.loss.log_sampling_ratio:
        facts["prevalence"] = special.expit(totals.log_odds - record.loss.log_sampling_ratio)
    facts["link"] = ", ".join(dict.fromkeys(map(repr, model.group_links(count))))
    if count > 1:
        facts |= {"components": count, "combined by": repr(model.combine)}
    if record.shape is not None:
        facts[record.shape.shape.name] = record.shape.describe()
    facts |= method
    if record.bias_reduced:
        facts["estimates"] = "bias-reduced (Firth)"
    if errors is not None:
        facts["standard errors"] = errors
    facts["log-likelihood"] = record.estimates.log_likelihood
    if errors is not None and (record.weights_are_counts or not record.robust):
        facts |= {"AIC": record.criterion(2.0), "BIC": record.criterion(np.log(events + others))}
    return facts


def _ratio_name(record: Record) -> str | None:
    """What the exponential of a slope means in this model, if anything."""
    model, count = record.loss.model, len(record.estimates.coef)
    names = {links.Logit(): "odds ratio", links.CLogLog(): "hazard ratio"}
    name = names.get(model.group_links(count)[0])
    if record.curves is not None or name is None or count == 1:
        return name if record.curves is None else None
    return f"component {name}" if model.combine == predictors.LogSumExp(1.0) else None
