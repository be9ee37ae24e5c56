"""The report on a presence-only model."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from rareratio.base.display import Summary, Table, format_value
from rareratio.base.findings import Finding
from rareratio.maps.coordinates import is_coordinate
from rareratio.regression.shapes import shape_in_words
from rareratio.report import plots
from rareratio.report.held_out import NOT_TRIED
from rareratio.report.maps import MapReport
from rareratio.report.page import Chart, Highlight, Page, Section, details, in_words, percent
from rareratio.report.presence_scores import BEST_SHARE, Trial

_IMPORTANCE_ROWS, _COLUMNS_SHOWN = 12, 6
_FEW_PRESENCES = 30


@dataclass(frozen=True, eq=False)
class PresenceReport:
    """A fitted model, its background, and its held-out suitabilities."""

    model: Any
    background: pl.DataFrame
    trial: Trial | None
    title: str
    subject: str
    maps: MapReport | None = None

    @cached_property
    def summary(self) -> Summary:
        """The model's own summary."""
        return self.model.summary()

    @cached_property
    def importance(self) -> Table:
        """The columns on which the model depends, strongest first."""
        return self.model.importance(self.background)

    @cached_property
    def performance(self) -> Table | None:
        """Held-out figures of the model and its baseline."""
        return self.trial.performance if self.trial else None

    @property
    def _counts(self) -> tuple[int, int]:
        background, presences = self.model.totals_.count.tolist()
        return presences, background

    def cautions(self) -> list[Finding]:
        """Reasons for distrust beyond the fit's own warnings."""
        (count, background), found = self._counts, {}
        if count < _FEW_PRESENCES:
            found["few events"] = (
                f"There are only {count} presences, so every figure here is rough."
            )
        if background < min(count, 1000):
            found["swapped"] = (
                "The background has fewer rows than the presences. Are the tables swapped?"
            )
        if self.performance is None:
            found[NOT_TRIED.code] = NOT_TRIED
        elif self.performance["AUC"][0] < 0.5 + max(0.05, 0.5 / np.sqrt(count), self._noise):
            found["no skill"] = (
                "On held-out rows the model is hardly better than chance, so do not read anything "
                "into its curves."
            )
        others = [part.cautions() for part in (self.trial, self.maps) if part]
        return [*(Finding(*pair) for pair in found.items()), *chain(*others)]

    @property
    def _noise(self) -> float:
        """Twice the standard error of an AUC in blocks."""
        assert self.performance is not None
        return 2 * self.performance.columns.get("its standard error", [0.0])[0]

    def page(self) -> Page:
        """The whole report."""
        maps = self.maps.section() if self.maps else None
        sections = [maps, self._accuracy(), self._responses(), details(self.summary)]
        finding = [self._preferences_in_words()]
        presences, background = self._counts
        highlights = [Highlight(f"{presences:,}", "Presences", f"{background:,} background rows")]
        if self.performance is not None:
            _, aucs, *_, boyces, caught = self.performance.columns.values()
            finding.append(
                f"The {BEST_SHARE:.0%} of the background that the model rates most suitable holds "
                f"{percent(caught[0])} of the presences that it had not seen; for a plain "
                f"log-linear model it holds {percent(caught[1])}."
            )
            highlights += [
                Highlight(
                    percent(caught[0]),
                    f"Presences in the best {BEST_SHARE:.0%}",
                    f"log-linear: {percent(caught[1])}",
                ),
                Highlight(f"{aucs[0]:.3f}", "Held-out AUC", f"log-linear: {aucs[1]:.3f}"),
                Highlight(
                    _index(boyces[0]), "Held-out Boyce index", f"log-linear: {_index(boyces[1])}"
                ),
            ]
        return Page(self.title, self.subject, finding, highlights, [*filter(None, sections)])

    def _strongest(self, least_share: float, most: int) -> list[str]:
        return self.importance["column"][self.importance["share"] > least_share][:most].tolist()

    def _preferences_in_words(self) -> str:
        words = [
            self._preference(column) for column in self._strongest(0.08, 3) or self._strongest(0, 3)
        ]
        if not words:
            return "No column was found to tell the presences from the background."
        return f"Presences are densest with {in_words(words)}."

    def _preference(self, column: str) -> str:
        curve, kind = self.model.response_curve(column), self.model.encoder_.types[column]
        best = curve.columns["value"][int(curve["cloglog"].argmax())]
        if kind in ("category", "boolean"):
            return f"{column} = {best if kind == 'category' else format_value(bool(best))}"
        shape = shape_in_words(curve["cloglog"], kind)
        if shape == "middling" and kind == "number" and not is_coordinate(column):
            return f"{column} near {format_value(float(f'{best:.3g}'))}"
        return f"{shape} {column}"

    def _accuracy(self) -> Section | None:
        if self.trial is None:
            return None
        held_out = self.trial.held_out
        draw = partial(
            plots.capture, held_out.event, held_out.predictions, sample_weight=held_out.weight
        )
        caption = "Higher is better. A model that knows nothing follows the dashed line."
        text = (
            "Each row was rated by a model that was fitted, and tuned, without it. Neighbouring "
            "records resemble each other, so expect less in a new region."
            if self.trial.block is None
            else "Each block of land was rated by a model that was fitted, and tuned, without it "
            "and its surroundings, since neighbouring records resemble each other."
        ) + " The Boyce index is 1 if presences grow steadily denser as suitability rises."
        charts = [Chart("Does it find the presences?", draw, caption), self._importance_chart()]
        return Section("How well it predicts", text, charts, [self.trial.performance])

    def _importance_chart(self) -> Chart:
        draw = partial(plots.importance, self.importance, most=_IMPORTANCE_ROWS)
        return Chart(
            "Which columns matter?", draw, "By how much shuffling a column changes the suitability."
        )

    def _responses(self) -> Section | None:
        charts = [
            Chart(
                f"The response to {column}", partial(plots.response, self.model, column), small=True
            )
            for column in self._strongest(0.005, _COLUMNS_SHOWN)
        ]
        text = (
            "Suitability along each of the strongest columns, with the others at their means over "
            "the presences. If some places were searched harder, these curves show that effort too."
        )
        first = [self._importance_chart()] if self.trial is None else []
        return Section("What the presences prefer", text, first + charts) if charts else None


def _index(value: float) -> str:
    return f"{value:.2f}" if np.isfinite(value) else "none"
