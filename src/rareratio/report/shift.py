"""The report on a comparison of two samples."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from rareratio.base.display import Summary, Table, format_value
from rareratio.base.types import Array
from rareratio.report import plots
from rareratio.report.page import Chart, Highlight, Page, Section, details, in_words, percent
from rareratio.report.plots.shift import SAMPLE_COLOURS
from rareratio.report.targets import Answers
from rareratio.tables.stacking import concatenate

_LEVEL = 0.05
_CONTOUR_ROWS = 2_000
_BALANCE_ROWS, _COLUMNS_SHOWN = 15, 6


@dataclass(frozen=True, eq=False)
class ShiftReport:
    """A comparison, rows of its two samples, and the `weights` of those source rows.

    `answers` are the estimates for the target, and `rows` any rows asked for.
    """

    comparison: Any
    source: pl.DataFrame
    target: pl.DataFrame
    weights: Array
    subject: str
    answers: Answers = field(default_factory=Answers)
    rows: Table | None = None
    #: The design weights of the rows, as `plots.distributions` takes them.
    design: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def summary(self) -> Summary:
        """The comparison's own summary."""
        return self.comparison.summary()

    @property
    def is_shifted(self) -> bool:
        return bool(self.comparison.p_value <= _LEVEL)

    @cached_property
    def _worst(self) -> tuple[float, float]:
        """The largest distance of a column from the target, before and after."""
        before, after = (
            self.comparison.balance[f"distance_{when}"] for when in ("before", "after")
        )
        return float(before.max(initial=0)), float(after.max(initial=0))

    @cached_property
    def _leading(self) -> list[str]:
        """The columns behind the shift, and then the others by their distance."""
        balance, drivers = self.comparison.balance, self.comparison.drivers
        pairs = zip(drivers.columns["column"], drivers.columns["with"], strict=True)
        by_distance = balance["column"][np.argsort(-balance["distance_before"], kind="stable")]
        names = [*(name for pair in pairs for name in pair if name), *by_distance.tolist()]
        return list(dict.fromkeys(names))

    def page(self) -> Page:
        """The whole report."""
        shown = ("balance", "drivers", "overlap", "adjustment", "unusual")
        sections = [
            self._differences(),
            self._balance(),
            self._cost(),
            details(self.summary, shown),
        ]
        model = self.answers.highlights()
        return Page(
            "How the model does on the target"
            if model
            else "How the target differs from the source",
            self.subject,
            [*self.answers.of_the_model(), *self._finding(), *self.answers.of_the_outcomes()],
            [*model, *self._highlights()[:: 2 if model else 1]],
            [*self.answers.sections(), *sections],
        )

    def _finding(self) -> list[str]:
        c, (before, after) = self.comparison, self._worst
        worth = (
            f"The {self.summary.facts['source rows']:,} weighted rows are worth about "
            f"{c.effective_sample_size:,.0f} unweighted ones."
        )
        if not self.is_shifted:
            found = [
                f"The samples differ no more than chance would explain ({self._p_in_words}), so "
                "there is no evidence that weights are needed."
            ]
        else:
            n_main = max(1, int((c.drivers["share"] >= 0.1).sum()))
            moves = in_words([self._move(name) for name in self._leading[: min(n_main, 3)]])
            found = [
                f"The target differs from the source ({self._p_in_words}), mostly in {moves}.",
                f"Weighting the source takes its largest distance from the target, on a scale of 0 "
                f"to 1, from {before:.2f} to {after:.2f}. {worth}",
            ]
        return found

    @property
    def _p_in_words(self) -> str:
        p_value = self.comparison.p_value
        return "p \u2264 0.001" if p_value <= 0.001 else f"p = {p_value:.2g}"

    def _move(self, name: str) -> str:
        """A column, with the way in which it has moved if a mean shows that."""
        row = next(row for row in self.comparison.balance.to_dict() if row["column"] == name)
        if row["source"] is None or row["target"] is None or abs(row["smd_before"] or 0) < 0.1:
            return name
        if row["level"]:
            shares = f"{percent(row['target'])} against {percent(row['source'])}"
            return f"{name} ({row['level']}: {shares})"
        return f"{name} (mean {_rounded(row['target'])} against {_rounded(row['source'])})"

    def _highlights(self) -> list[Highlight]:
        c, (before, after), facts = self.comparison, self._worst, self.summary.facts
        return [
            Highlight(
                "Yes" if self.is_shifted else "None found", "A real shift?", self._p_in_words
            ),
            Highlight(
                f"{after:.2f}", "Largest distance, weighted", f"without weights: {before:.2f}"
            ),
            Highlight(
                f"{c.effective_sample_size:,.0f}",
                "Effective sample size",
                f"from {facts['source rows']:,} rows",
            ),
            Highlight(percent(c.uncovered), "Target not covered", "has no match in the source"),
        ]

    def _differences(self) -> Section:
        types = self.comparison.estimator.encoder_.types
        # Among many columns, the furthest of those that drive nothing differ by chance.
        few_moved = len(self.comparison.drivers) <= 3 and len(self._leading) > _BALANCE_ROWS
        shown = 3 if few_moved else _COLUMNS_SHOWN
        draw = partial(
            plots.distributions,
            source=self.source,
            target=self.target,
            weights=self.weights,
            **self.design,
        )
        charts = [
            Chart(
                f"The distribution of {name}",
                partial(draw, name, categorical=types.get(name) == "category"),
                small=True,
            )
            for name in self._leading[:shown]
        ]
        text = "Where the weights work, the weighted source follows the target."
        tables = [self.comparison.overlap]
        return Section(
            "What differs", text, charts, tables, [self.comparison.drivers], SAMPLE_COLOURS
        )

    def _balance(self) -> Section:
        count = len(self.comparison.balance)
        rest = f" These are the worst {_BALANCE_ROWS} of {count:,} columns." * (
            count > _BALANCE_ROWS
        )
        draw = partial(plots.balance, self.comparison, most=_BALANCE_ROWS)
        charts = [
            Chart(
                "Whole distributions",
                partial(draw, "distance"),
                f"0 is identical, and 1 is no overlap.{rest}",
                min(count, _BALANCE_ROWS),
            ),
            Chart(
                "Means",
                partial(draw, "smd"),
                "Below 0.1 usually counts as balanced.",
                min(count, _BALANCE_ROWS),
            ),
        ]
        text = (
            "Each row's weight comes from a model that was fitted without that row, and is "
            "tilted only if that leaves a mean unbalanced."
        )
        return Section("How well the weights work", text, charts, details=[self.comparison.balance])

    def _cost(self) -> Section:
        c = self.comparison
        caption = "If most of the weight lies far to the right of most rows, a few rows decide."
        charts = [Chart("The weights", partial(plots.weights, self.weights), caption)]
        types = c.estimator.encoder_.types
        numeric = [
            n
            for n in self._leading
            if types.get(n) == "number" and self.source.get_column(n).n_unique() > 10
        ]
        if len(numeric) > 1 and self.is_shifted:
            size = min(self.source.height, self.target.height, _CONTOUR_ROWS)
            source, target = (part.sample(size, seed=0) for part in (self.source, self.target))
            both = concatenate(target=target, source=source)
            draw = partial(plots.ratio_contours, c.estimator, both, *numeric[:2])
            charts.append(
                Chart(
                    "Which rows gain weight",
                    draw,
                    "The other columns are held midway between the two samples.",
                )
            )
        text = "Uneven weights make results noisier, as the effective sample size shows."
        tables = [self.summary.tables.get("adjustment"), self.rows]
        return Section("What the weights cost", text, charts, [t for t in tables if t is not None])


def _rounded(value: float) -> str:
    return format_value(value if abs(value) >= 100 else float(f"{value:.3g}"))
