"""A fitted classifier in words and tables."""

from typing import Any

import numpy as np
from scipy import special

from rareratio.base.display import Summary
from rareratio.regression.record import Record
from rareratio.theory import links, predictors


def summarise(record: Record, level: float) -> Summary:
    estimates = record.estimates
    several = len(estimates.coef) > 1
    tables = {"components": estimates.component_table()} if several else {}
    tables["coefficients"] = estimates.coefficient_table(level, _ratio_name(record))
    tables["columns"] = record.encoder.describe()
    notes = list(record.notes)
    if estimates.covariance is None and (record.penalty.l1.any() or record.penalty.l2.any()):
        notes.append(
            "A penalty or a search chose these coefficients, which would invalidate standard "
            "errors and p-values. bootstrap() shows how much they vary."
        )
    if several:
        notes.append("Components are patterns among the events; they need not be causes.")
    return Summary(
        f"Detectable model of the event {record.outcome.label!r}",
        _facts(record),
        tables,
        record.encoder.warnings + record.warnings,
        tuple(notes),
    )


def _facts(record: Record) -> dict[str, Any]:
    model, totals, count = record.loss.model, record.totals, len(record.estimates.coef)
    others, events = totals.weight
    facts: dict[str, Any] = {
        "rows": int(totals.count.sum()),
        "events": int(totals.count[1]),
        "event rate": events / (events + others),
    }
    if record.loss.log_sampling_ratio:
        facts["prevalence"] = special.expit(
            np.log(events / others) - record.loss.log_sampling_ratio
        )
    facts["link"] = ", ".join(dict.fromkeys(map(repr, model.group_links(count))))
    if count > 1:
        facts |= {"components": count, "combined by": repr(model.combine)}
    if record.shape is not None:
        facts[record.shape.shape.name] = record.shape.describe()
    facts |= record.facts
    if record.bias_reduced:
        facts["estimates"] = "bias-reduced (Firth)"
    if record.errors is not None:
        facts["standard errors"] = record.errors
    facts["log-likelihood"] = record.estimates.log_likelihood
    if record.errors is not None and (record.weights_are_counts or "sandwich" not in record.errors):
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
