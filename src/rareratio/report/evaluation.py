"""The report on how well risks match outcomes, and that section of the report on a fit."""

import math
from collections.abc import Mapping
from functools import partial

from rareratio.base.display import Summary, Table
from rareratio.base.types import Array
from rareratio.regression.evaluation import Evaluation
from rareratio.report import plots
from rareratio.report.page import Chart, Highlight, Page, Section, details, percent
from rareratio.report.plots.performance import draw_calibration

OURS = "this model"
_READING = (
    "Log-loss and the Brier score measure the error of the risks, so lower is better. AUC is the "
    "chance that an event is rated above a row without one. Observed over expected and the "
    "calibration slope should both be 1."
)


def performance_section(
    found: Evaluation, tables: list[Table], lead: str = "", rivals: Mapping[str, Array] = {}
) -> Section:
    """Charts of the risks, beside those of any `rivals` on the same rows, and then the tables."""
    risks, weight = {OURS: found.risk, **rivals}, found.rows.weights
    groups = found.scored.calibration(found.rows.cluster, found.level)
    charts = [
        Chart(
            "Does it find the events?",
            partial(plots.precision_recall, found.rows.event, risks, sample_weight=weight),
            "Higher is better. Random alarms would follow the dashed line.",
        ),
        Chart(
            "Can its risks be taken at face value?",
            partial(draw_calibration, {OURS: groups}),
            "Groups of rows, with 95% intervals. They should touch the dashed line.",
        ),
        Chart(
            "Is it worth acting on?",
            partial(plots.decision_curve, found.rows.event, risks, sample_weight=weight),
            "It is where it lies above acting on every row (dashed) and on none (0).",
        ),
    ]
    return Section("How well it predicts", f"{lead} {_READING}".strip(), charts, tables)


def evaluation_page(found: Evaluation, summary: Summary, event: str, subject: str) -> Page:
    """The whole report. `event` is in words."""
    facts, alerts = summary.facts, summary.tables["alerts"]
    rate, precision, recall, _ = alerts["estimate"]
    auc, low, high = found.figure("AUC")
    caught = (
        f"Alerts from a risk of {percent(facts['threshold'])} go to {percent(rate)} of the rows "
        f"and catch {percent(recall)} of the events; {percent(precision)} of them are real."
        if rate
        else "No row raises an alert: none reaches the threshold, or too many share the top risk."
    )
    finding = [
        f"{facts['events']:,} of the {facts['rows']:,} rows have {event}. The AUC is {auc:.3f} "
        f"({low:.3f} to {high:.3f}).",
        found.calibration_in_words(),
        caught,
    ]
    names = ("AUC", "log-loss", "observed / expected", "calibration slope")
    highlights = [
        Highlight(f"{value:#.3g}", name[0].upper() + name[1:], f"{low:#.3g} to {high:#.3g}")
        for name, (value, low, high) in zip(names, map(found.figure, names), strict=True)
        if math.isfinite(value)
    ]
    sections = [
        performance_section(found, [found.metrics, alerts]),
        details(summary, shown=("metrics", "alerts")),
    ]
    return Page(f"How well the risks of {event} hold", subject, finding, highlights, sections)
