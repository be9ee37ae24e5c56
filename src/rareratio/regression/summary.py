"""A fitted classifier in words and tables."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from rareratio.base.display import Summary, Table
from rareratio.base.findings import Finding, in_python
from rareratio.fitting.estimates import normal_quantile
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.regression.averages import share_errors
from rareratio.regression.causes import ASSUMPTION
from rareratio.regression.profiles import can_profile_quickly, firth_table
from rareratio.regression.record import Record
from rareratio.regression.wording import Effect, leading_words, read_effects
from rareratio.terms.added import AddedTerms
from rareratio.theory import links, predictors

_NOT_CAUSES = "Components are patterns among the events; they need not be causes."
#: The shape of an effect is told for so many components at most.
_MOST_SHAPES = 2


def summarise(record: Record, level: float) -> Summary:
    """The record's summary, with the tables that it lacks. Intervals are of this `level`."""
    estimates, stored = record.estimates, record.summary.tables
    if level != 0.95 and "components" in stored and "std error" in stored["components"].columns:
        stored = stored | {"components": _with_intervals(stored["components"], level)}
    if record.tuned is not None:
        return replace(record.summary, tables=stored | {"columns": record.encoder.describe()})
    tables = {"components": estimates.component_table()} if len(estimates.coef) > 1 else {}
    coefficients = {"coefficients": _coefficients(record, level)}
    tables |= coefficients | {"columns": record.encoder.describe()} | stored
    return replace(record.summary, tables=tables if level == 0.95 else tables | coefficients)


def described(
    record: Record,
    facts: dict[str, Any],
    errors: str | None,
    warnings: Iterable[Finding],
    remarks: Iterable[str] = (),
) -> Record:
    """The record with its summary. `facts` tell of the fit, and `errors` of the standard errors."""
    estimates, notes = record.estimates, list(remarks)
    if estimates.covariance is None and (record.penalty.l1.any() or record.penalty.l2.any()):
        notes.append(
            "A penalty or a search chose these coefficients, which would invalidate standard "
            "errors and p-values." + in_python(" bootstrap() shows how much they vary.")
        )
    notes += _component_notes(record)
    title, doubts = (
        f"Detectable model of the event {record.outcome.label!r}",
        record.encoder.warnings,
    )
    summary = Summary(title, _facts(record, facts, errors), {}, (*doubts, *warnings), tuple(notes))
    return replace(record, summary=summary)


def with_refits(record: Record, rows: Rows) -> Record:
    """The record with those tables of a specified model that need its encoded training rows."""
    tables, estimates = {}, record.estimates
    if record.has_causes and estimates.covariance is not None:
        counted = rows.map(_counted, same_totals=True) if record.weights_are_counts else rows
        leading = {"leading terms": estimates.component_table().columns["leading terms"]}
        tables["components"] = _components(record, counted, **leading)
    if can_profile_quickly(record, rows):
        block = rows.collect()
        tables["coefficients"] = firth_table(
            record, MemoryRows(replace(block, x=record.terms(block.x))), _coefficients(record, 0.95)
        )
    return replace(record, summary=replace(record.summary, tables=tables))


def _counted(block: Block) -> Block:
    return block.carrying(count=block.weights)


def _component_notes(record: Record) -> list[str]:
    return [ASSUMPTION if record.has_causes else _NOT_CAUSES] * (len(record.estimates.coef) > 1)


def _coefficients(record: Record, level: float) -> Table:
    """The terms of a spline have no ratios, since none can change alone."""
    table = record.estimates.coefficient_table(level, ratio := _ratio_name(record))
    if ratio is None or not isinstance(record.curves, AddedTerms):
        return table
    curved = {f.column for term in record.term_factors for f in term if f.curved}
    alone = np.array([True, *(curved.isdisjoint(f.column for f in t) for t in record.term_factors)])
    shown = alone[record.estimates.estimated.nonzero()[1]]
    names = {ratio, "ratio low", "ratio high"} & table.columns.keys()
    return replace(
        table, columns=table.columns | {n: np.where(shown, table[n], np.nan) for n in names}
    )


def described_in_words(
    record: Record, sample: Block, n_events: float, warnings: Iterable[Finding]
) -> Record:
    """The record of a default model with its summary, as read off some of its encoded rows."""
    model, count, effects = (
        record.loss.model,
        len(record.estimates.coef),
        read_effects(record, sample),
    )
    facts, tables = _sizes(record), {}
    if (link := model.group_links(count)[0]) != links.Logit():
        facts["link"] = repr(link).removesuffix("()").lower()
    if count > 1:
        facts["components"] = count
        words = (", ".join(leading_words(effects, k)) for k in range(count))
        raised = {"raised by": [said or "(a constant background)" for said in words]}
        events = replace(sample.take(sample.event_rows), cluster=None)
        events = events.scaled(np.full(2, n_events / events.weights.sum()))
        rows = MemoryRows(events.carrying(count=events.weights))
        tables["components"] = _components(record, rows, **raised)
    if count > 1 and model.combine != predictors.LogSumExp(1.0):
        facts["combined by"] = repr(model.combine)
    if record.tuned and record.tuned.trees:
        facts["share of the trees"] = round(sum(e.importance for e in effects if not e.columns), 3)
    labels = record.estimates.component_names if record.has_causes else range(1, count + 1)
    columns = {
        "effect": [effect.name for effect in effects],
        "importance": [round(effect.importance, 3) for effect in effects],
        "shape": [_shape(effect, labels) for effect in effects],
    }
    tables["effects"] = Table("Effects", columns)
    scale = "the log-odds" if count == 1 and link == links.Logit() else "a score"
    notes = (
        f"Shapes say what is added to {scale}{', after its component' * (count > 1)}. Importance "
        "is an effect's share of all that moves the log-odds, with events and other rows counting "
        "equally.",
        *_component_notes(record),
    )
    title = f"Detectable model of the event {record.outcome.label!r}"
    return replace(
        record, summary=Summary(title, facts, tables, (*record.encoder.warnings, *warnings), notes)
    )


def _shape(effect: Effect, labels: Sequence[Any]) -> str:
    told = [k for k in np.argsort(-effect.sizes, kind="stable") if effect.shapes[k]]
    if len(effect.shapes) == 1 or not told:
        return effect.shapes[0] or "slight"
    # After the strongest, one that points another way says more than one that agrees.
    told[1:] = sorted(told[1:], key=lambda k: effect.raises[k] == effect.raises[told[0]])
    more = f"; and in {len(told) - _MOST_SHAPES} more" * (len(told) > _MOST_SHAPES)
    return "; ".join(f"({labels[k]}) {effect.shapes[k]}" for k in told[:_MOST_SHAPES]) + more


def _components(record: Record, rows: Rows, **others: Any) -> Table:
    """The shares of the events among these rows, and then the `others` columns."""
    columns = {
        "component": record.estimates.component_names,
        "share of events": record.estimates.shares,
        "std error": share_errors(record, rows),
        "low": (),
        "high": (),
    }
    return _with_intervals(Table("", columns | others), 0.95)


def _with_intervals(table: Table, level: float) -> Table:
    shares = table["share of events"].clip(1e-9, 1 - 1e-9)
    margin = normal_quantile(level) * table["std error"] / (shares * (1 - shares))
    low, high = (special.expit(special.logit(shares) + side * margin) for side in (-1, 1))
    return Table(
        f"Components, with {level:.0%} intervals", table.columns | {"low": low, "high": high}
    )


def _sizes(record: Record) -> dict[str, Any]:
    totals = record.totals
    facts: dict[str, Any] = {
        "rows": int(totals.count.sum()),
        "events": int(totals.count[1]),
        "event rate": totals.weight[1] / totals.weight.sum(),
    }
    if record.loss.log_sampling_ratio:
        facts["prevalence"] = special.expit(totals.log_odds - record.loss.log_sampling_ratio)
    return facts


def _facts(record: Record, method: dict[str, Any], errors: str | None) -> dict[str, Any]:
    model, count, facts = record.loss.model, len(record.estimates.coef), _sizes(record)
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
        facts |= {
            "AIC": record.criterion(2.0),
            "BIC": record.criterion(np.log(record.totals.weight.sum())),
        }
    return facts


def _ratio_name(record: Record) -> str | None:
    """What the exponential of a slope means in this model, if anything."""
    model, count = record.loss.model, len(record.estimates.coef)
    names = {links.Logit(): "odds ratio", links.CLogLog(): "hazard ratio"}
    name = names.get(model.group_links(count)[0])
    if not isinstance(record.curves, AddedTerms | None):
        return None
    if name is None or count == 1:
        return name
    return f"component {name}" if model.combine == predictors.LogSumExp(1.0) else None
