"""What a report says of the target's outcomes, and of a deployed model's performance there."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rareratio.base.display import Summary, Table, format_value
from rareratio.base.findings import for_command
from rareratio.base.types import Array
from rareratio.report import plots
from rareratio.report.page import Chart, Highlight, Page, Section, details, in_words

_ASSUMED = "These hold if each outcome relates to the columns in the same way in both samples."
_HEADLINE_METRICS = ("AUC", "Brier score", "event rate")
_SENTENCES = 3


@dataclass(frozen=True, eq=False)
class Answers:
    """Each outcome's `TargetMean` and `Gap` by name, and a model's `performance` for an `event`.

    `details` are the means of groups and the shares of levels.
    """

    means: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    gaps: dict[str, Any] = field(default_factory=dict)
    performance: Any = None
    event: str = ""

    @property
    def tables(self) -> dict[str, Table]:
        """Those that have rows, by their keys in a summary."""
        means, gaps = self.means | self.details, self.gaps
        shifted = [
            {"outcome": name, **row}
            for name, mean in self.means.items()
            for row in (mean.shifted.to_dict() if mean.shifted else ())
        ]
        found = {
            "performance": self.performance,
            "outcomes": _of_fields(
                "Outcomes in the target, with 95% intervals",
                means,
                {"source mean": "source_mean", "target estimate": "estimate"},
            ),
            "gaps": _of_fields(
                "The change in each outcome, with a 95% interval for what remains",
                gaps,
                {"source mean": "source_mean", "target mean": "target_mean"}
                | {"explained": "explained", "remaining": "remaining"},
            ),
            "shifted": Table(
                "Which shifted columns matter",
                {key: [row[key] for row in shifted] for key in next(iter(shifted), ())},
            ),
        }
        return {key: table for key, table in found.items() if table is not None and len(table)}

    @property
    def drifted(self) -> list[str]:
        """The outcomes and headline metrics that have changed more than the shift explains."""
        rows = [row for row in self._headlines if row.get("gap") is not None]
        metrics = [row["metric"] for row in rows if row["gap_low"] > 0 or row["gap_high"] < 0]
        return metrics + [name for name, gap in self.gaps.items() if gap.significant]

    @property
    def _headlines(self) -> list[dict[str, Any]]:
        rows = [] if self.performance is None else map(self.performance.of, _HEADLINE_METRICS)
        return [row for row in rows if row["estimate"] is not None]

    def of_the_model(self) -> list[str]:
        """The sentences that lead a report, if there is a model."""
        if not (rows := self._headlines):
            return []
        expected = (
            f"{row['metric']} {_short(row['estimate'])} ({_short(row['low'])} to "
            f"{_short(row['high'])}; source {_short(row['source'])})"
            for row in rows
        )
        found = [f"For {self.event} on the target, expect: {', '.join(expected)}."]
        if "observed" in rows[0]:
            seen = [f"{row['metric']} {_short(row['observed']) or 'none'}" for row in rows]
            off = [name for name in self.drifted if name not in self.gaps]
            verdict = f"does not explain the change in {in_words(off)}" if off else "explains that"
            found.append(f"Its outcomes gave {in_words(seen)}. The shift in the columns {verdict}.")
        return found

    def of_the_outcomes(self) -> list[str]:
        found = []
        for name, mean in list(self.means.items())[:_SENTENCES]:
            sentence = (
                f"The mean of {name} is {format_value(mean.source_mean)} in the source. For the "
                f"target it is estimated at {format_value(mean.estimate)} (95% interval "
                f"{format_value(mean.low)} to {format_value(mean.high)})."
            )
            found.append(" ".join([sentence, *map(for_command, mean.notes)]))
            found += [f"{name}: {self.gaps[name]!r}"] if name in self.gaps else []
        shares = [name for name in self.drifted if name in self.details]
        return found + [f"{name}: {self.gaps[name]!r}" for name in shares[:_SENTENCES]]

    def highlights(self) -> list[Highlight]:
        return [
            Highlight(
                _short(row["estimate"]),
                f"Expected {row['metric']}",
                f"source: {_short(row['source'])}",
            )
            for row in self._headlines[:2]
        ]

    def sections(self) -> list[Section]:
        tables, found = self.tables, []
        if "performance" in tables:
            title = "The model's figures"
            found.append(Section(title, _ASSUMED, tables=[tables.pop("performance")]))
        if tables:
            found.append(Section("Estimates for the target", _ASSUMED, tables=[*tables.values()]))
        return found


def _of_fields(title: str, results: dict[str, Any], fields: dict[str, str]) -> Table:
    fields = fields | {"low": "low", "high": "high"}
    columns = {
        name: [getattr(one, key) for one in results.values()] for name, key in fields.items()
    }
    return Table(title, {"outcome": list(results), **columns})


def _short(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}"


def raking_page(summary: Summary, weights: Array, subject: str, answers: Answers) -> Page:
    """The report on weights that were raked to margins."""
    rows, size = summary.facts["source rows"], summary.facts["effective sample size"]
    columns = list(dict.fromkeys(np.asarray(summary.tables["balance"]["column"]).tolist()))
    finding = (
        f"The weights meet the margins of {in_words(columns)}. The {rows:,} weighted rows are "
        f"worth about {size:,.0f} unweighted ones."
    )
    chart = Chart("The weights", partial(plots.weights, weights))
    return Page(
        "The source, weighted to published margins",
        subject,
        [finding, *answers.of_the_outcomes()],
        [Highlight(f"{size:,.0f}", "Effective sample size", f"from {rows:,} rows")],
        [
            *answers.sections(),
            Section("Margins and weights", charts=[chart], tables=[summary.tables["balance"]]),
            details(summary, ["balance"]),
        ],
    )
