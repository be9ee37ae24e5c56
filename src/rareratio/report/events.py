"""The report on a model of an event."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from rareratio.base.display import Summary, Table
from rareratio.base.errors import held_back
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Indices
from rareratio.numerics.rows import Block
from rareratio.regression.boosted_stage import WITH_TREES
from rareratio.regression.effects import has_values
from rareratio.regression.evaluation import Evaluation
from rareratio.regression.stages import CLEAR_ERRORS
from rareratio.regression.wording import Effect, leading_words, read_effects
from rareratio.report import plots
from rareratio.report.evaluation import OURS, performance_section
from rareratio.report.held_out import NOT_TRIED, HeldOut, share_caught
from rareratio.report.page import Chart, Highlight, Page, Section, details, in_words, percent
from rareratio.report.plots.canvas import INK, colour

LOGISTIC, CONSTANT = "plain logistic regression", "the event rate alone"

_DESCRIBED_ROWS, _PROFILED_ROWS = 2_000, 100_000
_TERMS_SHOWN, _COLUMNS_SHOWN, _COMPONENTS_SHOWN = 8, 6, 8
_FEW_EVENTS, _PAIRS_SHOWN = 50, 3
#: An effect of less importance, or a cost of less than this share of the loss, is passed over.
_SLIGHT = 0.01


@dataclass(frozen=True, eq=False)
class EventReport:
    """A fitted classifier, the rows it saw, and its held-out predictions. `event` is in words."""

    model: Any
    table: pl.DataFrame
    labels: Any
    weight: Array
    held_out: HeldOut | None
    event: str
    subject: str
    offset: Array | None = None
    #: A failure that comes before all else.
    lead: str | None = None

    @cached_property
    def summary(self) -> Summary:
        """The model's own summary."""
        return self.model.summary()

    @cached_property
    def _effects(self) -> list[Effect]:
        rows, weight = self._some_rows(_DESCRIBED_ROWS)
        with held_back():
            x = self.model.encoder_.transform(self.table[rows])
        offset = None if self.offset is None else self.offset[rows]
        sample = Block(x, self.labels[rows] == self.model.event_, weight, offset)
        return read_effects(self.model.record_, sample)

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """Of the model's held-out risks."""
        held = self.held_out
        return None if held is None else held.evaluation(held.predictions[OURS])

    @property
    def _top_share(self) -> float:
        assert self.evaluation is not None
        return self.evaluation.budget

    @cached_property
    def performance(self) -> Table | None:
        """Held-out figures of the model and its baselines."""
        if self.held_out is None:
            return None
        event, weight, risks = self.held_out.event, self.held_out.weight, self.held_out.predictions
        scored, top = [self.held_out.evaluation(r).scored for r in risks.values()], self._top_share
        columns = {
            "model": list(risks),
            "log-loss": [own.log_loss().value for own in scored],
            "AUC": [own.auc().value for own in scored],
            "average precision": [own.average_precision().value for own in scored],
            f"events in the riskiest {percent(top)}": [
                share_caught(risk, event * weight, weight, top) for risk in risks.values()
            ],
        }
        return Table(f"Held-out performance ({self.held_out.how})", columns)

    def cautions(self) -> list[Finding]:
        """Reasons for distrust that only the held-out rows reveal."""
        if self.performance is None:
            return [NOT_TRIED]
        ours, logistic, constant = self.performance["log-loss"]
        found = {}
        if (count := self.summary.facts["events"]) < _FEW_EVENTS:
            found["few events"] = f"There are only {count} events, so every figure here is rough."
        if ours > 0.99 * constant:
            found["no skill"] = (
                "On held-out rows the model is no better than the event rate alone, so do not "
                "read anything into its terms."
            )
        elif ours > 1.03 * logistic:
            found["beaten"] = "On held-out rows plain logistic regression (--groups 1) does better."
        return [Finding(*pair) for pair in found.items()]

    def page(self) -> Page:
        """The whole report."""
        sections = [
            self._accuracy(),
            self._structure(),
            self._profiles(),
            self._curves(),
            details(self.summary, self._shown),
        ]
        said = (
            self.lead,
            self._accuracy_in_words(),
            self._structure_in_words(),
            self.cost_in_words(),
        )
        finding = [*filter(None, said)]
        title = f"What predicts {self.event}"
        return Page(title, self.subject, finding, self._highlights(), [*filter(None, sections)])

    def _accuracy_in_words(self) -> str:
        facts = self.summary.facts
        count = f"{facts['events']:,} of the {facts['rows']:,} rows have {self.event}."
        if self.performance is None:
            return count
        ours, logistic, _ = list(self.performance.columns.values())[-1]
        return (
            f"{count} On rows that the model had not seen, the {percent(self._top_share)} that it "
            f"rated riskiest held {percent(ours)} of the events; for plain logistic regression "
            f"they held {percent(logistic)}."
        )

    def _structure_in_words(self) -> str:
        pairs = (
            (share, leading_words(self._effects, k)) for k, share in enumerate(self.model.shares_)
        )
        if self.model.record_.has_causes:
            named = zip(self.model.component_names_, pairs, strict=True)
            parts = [
                f"{name} ({percent(share)})" + f", more with {in_words(words)}" * bool(words)
                for name, (share, words) in named
            ]
            return f"The events' causes are {'; '.join(parts[:_COMPONENTS_SHOWN])}."
        patterns = [(share, words) for share, words in pairs if words and share > 0.005]
        if not patterns:
            return "No column was found to change the risk."
        if len(patterns) == 1:
            return f"The risk rises most with {in_words(patterns[0][1])}."
        patterns.sort(key=lambda pattern: -pattern[0])
        parts = [f"{in_words(words)} ({percent(share)})" for share, words in patterns[:3]]
        which = "" if len(patterns) <= 3 else ". The largest are"
        return f"The events fall into {len(patterns)} patterns{which}: {'; '.join(parts)}."

    def cost_in_words(self) -> str | None:
        """What staying readable costs, if that is more than noise."""
        table = getattr(self.model, "cv_results_", None)
        if table is None or WITH_TREES not in table.columns["structure"]:
            return None
        losses, best = table["log-loss"], int(table["chosen"].argmax())
        gain = losses[best] - losses[-1]
        if gain <= max(_SLIGHT * losses[best], CLEAR_ERRORS * table["std error"][-1]):
            return None
        return (
            "Staying readable has a cost: unrestricted trees (--interactions all) would lower the "
            f"held-out log-loss by about {percent(gain / losses[best])}."
        )

    def _highlights(self) -> list[Highlight]:
        facts = self.summary.facts
        rate = Highlight(percent(facts["event rate"]), "Event rate", f"{facts['events']:,} events")
        if self.performance is None:
            return [rate]
        _, losses, aucs, _, caught = self.performance.columns.values()
        top = f"Events in the riskiest {percent(self._top_share)}"
        return [
            rate,
            Highlight(percent(caught[0]), top, f"plain logistic: {percent(caught[1])}"),
            Highlight(
                f"{losses[0]:#.3g}", "Held-out log-loss", f"plain logistic: {losses[1]:#.3g}"
            ),
            Highlight(f"{aucs[0]:.3f}", "Held-out AUC", f"plain logistic: {aucs[1]:.3f}"),
        ]

    def _accuracy(self) -> Section | None:
        if self.held_out is None or self.performance is None or self.evaluation is None:
            return None
        lead = "Each row was predicted by a model that was fitted, and tuned, without it."
        tables, rival = (
            [self.performance, self.evaluation.metrics],
            self.held_out.predictions[LOGISTIC],
        )
        return performance_section(self.evaluation, tables, lead, {LOGISTIC: rival})

    def _structure(self) -> Section | None:
        names = self.model.component_names_
        if not self._effects:
            return None
        if self.model.record_.tuned is None:
            text = "Terms to the right of the line raise the risk, and terms to the left lower it."
            charts, tables = self._coefficients(), []
        else:
            text = "Each score is the sum of these effects."
            count = min(len(self.summary.tables["effects"]), 2 * _TERMS_SHOWN)
            draw = partial(plots.effect_sizes, self.model, most=count)
            charts = [Chart("The strongest effects", draw, rows=count)]
            tables = [self.summary.tables[key] for key in self._shown]
        if len(names) > 1:
            shares = partial(plots.components, self.model)
            charts.insert(0, Chart("Shares of the events", shares, rows=charts[0].rows))
            text = f"Each component is one route to the event, and any one is enough. {text}"
        return Section("What drives the risk", text, charts, tables)

    @property
    def _shown(self) -> list[str]:
        """The summary's tables that stand beside the charts."""
        tables = self.summary.tables
        return [key for key in ("components", "effects") if key in tables and "effects" in tables]

    def _coefficients(self) -> list[Chart]:
        model, names = self.model, self.model.component_names_[:_COMPONENTS_SHOWN]
        counts = np.count_nonzero(model.coef_, axis=1)
        most = _TERMS_SHOWN if len(names) > 1 else 2 * _TERMS_SHOWN
        words = [in_words(leading_words(self._effects, k)) for k in range(len(names))]
        return [
            Chart(
                f"{name[0].upper()}{name[1:]}: {said}" if len(names) > 1 else "The strongest terms",
                partial(plots.coefficients, model, name, most=most),
                f"The {most} strongest of {count:,} terms." if count > most else "",
                rows=min(most, counts.max()),
            )
            for name, said, count in zip(names, words, counts, strict=False)
            if count
        ]

    def _strongest(self, size: int, most: int) -> list[tuple[str, ...]]:
        """The single columns, or the pairs, that matter most."""
        return [
            effect.columns
            for effect in self._effects
            if len(effect.columns) == size
            and effect.importance > _SLIGHT
            and set(effect.columns) <= set(self.table.columns)
        ][:most]

    @property
    def _key(self) -> dict[str, str]:
        names = self.model.component_names_
        return {
            name: colour(k) for k, name in enumerate(names if len(names) > 1 else ["predicted"])
        }

    def _some_rows(self, most: int) -> tuple[Indices, Array]:
        """A bounded number of events and of other rows, weighted to stand for them all."""
        event, rng = self.labels == self.model.event_, np.random.default_rng(0)
        chance = np.minimum(1, most / np.where(event, event.sum(), (~event).sum()))
        rows = np.flatnonzero(rng.random(len(event)) < chance)
        return rows, self.weight[rows] / chance[rows]

    def _profiles(self) -> Section | None:
        rows, weight = self._some_rows(_PROFILED_ROWS)
        table, labels = self.table[rows], self.labels[rows]
        profile = partial(
            plots.risk_profile,
            self.model,
            table,
            labels,
            sample_weight=weight,
            offset=None if self.offset is None else self.offset[rows],
        )
        charts = [
            Chart(f"The event rate along {column}", partial(profile, column), small=True)
            for (column,) in self._strongest(1, _COLUMNS_SHOWN)
        ]
        text = (
            "The rate of events along the strongest columns: as the model predicts it (bars), and "
            "as it was observed (dots). These are associations, and need not be causes."
        )
        key = self._key | {"observed": INK}
        return Section("Where the events are", text, charts, key=key) if charts else None

    def _curves(self) -> Section | None:
        if self.model.record_.tuned is None:
            return None
        chosen = [*self._strongest(1, _COLUMNS_SHOWN), *self._strongest(2, _PAIRS_SHOWN)]
        charts = [
            Chart(
                f"The effect of {' and '.join(names)}",
                partial(
                    plots.effect, self.model, (names[0], names[1]) if len(names) > 1 else names[0]
                ),
                small=True,
            )
            for names in chosen
            if all(has_values(self.model.encoder_, name) for name in names)
        ]
        text = (
            "What these columns add to a score, with the other columns held still. Bands are 95% "
            "intervals at each value."
        )
        key = self._key if len(self._key) > 1 else {}
        return Section("The shape of each effect", text, charts, key=key) if charts else None
