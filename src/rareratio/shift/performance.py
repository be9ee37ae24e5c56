"""How well a deployed model does on a target whose outcomes are not known yet."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rareratio.base.checks import check_risks
from rareratio.base.display import Table
from rareratio.base.errors import InputError
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array
from rareratio.fitting.metrics import Metric, Scored
from rareratio.fitting.observations import Influence
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.shift.chances import RISK, Chances, with_risk
from rareratio.shift.diagnosis import Diagnosis
from rareratio.shift.estimates import Estimate, Noise, Shortfall, lean
from rareratio.shift.outcome_model import attention, fit_chances
from rareratio.shift.pair import Pair, PerRow, Side, aligned
from rareratio.shift.response import LEAST_CHANCE, Response, warn_of_silence
from rareratio.shift.values import Values
from rareratio.shift.weights import Weights

#: Ranks need rows in one place: at most so many of a sample, and the models fewer still.
_MOST_ROWS, _MOST_CELLS = 200_000, 20_000_000
_FITTED_ROWS, _FITTED_CELLS = 16_000, 4_000_000
#: A correction stands out from its noise beyond this many standard errors.
_STANDS_OUT = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class Performance(Table):
    """A table with a row for each metric. ``performance.of("AUC")`` is that row."""

    def of(self, metric: str) -> dict[str, Any]:
        """The figures of one metric, by name."""
        return {row["metric"]: row for row in self.to_dict()}[metric]


def read_risks(name: str, risks: Any, side: Side) -> PerRow:
    return aligned(check_risks, name, side.x, risks)


def read_events(name: str, events: Any, side: Side) -> Values:
    values = Values.of(name, events, side)
    if values.scale != "share":
        raise InputError(f"{name} must be 1 or True for an event, and otherwise 0 or False.")
    return values


def estimate_performance(
    diagnosis: Diagnosis,
    weights: Weights,
    events: tuple[Values, Values | None],
    risks: tuple[PerRow, PerRow],
    threshold: float | None,
    level: float,
) -> Performance:
    """From the source's and the target's events and risks. See `Comparison.performance`."""
    pair = diagnosis.pair
    if events[0].moments.constant[0]:
        raise InputError("The source needs both events and rows with no event.")
    with single_threaded_blas(), np.errstate(divide="ignore", invalid="ignore"):
        response = Response.of(pair, events[0])
        source = _drawn(
            pair.source,
            response.factor * events[0].known,
            outcome=events[0].numbers,
            risk=risks[0],
            tilt=weights.ratio,
        )
        later = {"outcome": events[1].numbers, "known": events[1].known} if events[1] else {}
        target = _drawn(pair.target, None, risk=risks[1], **later)
        beyond = diagnosis.overlap.inside | response.silent(pair.target.sample.x)
        forecast = _Forecast.of(pair, source, target, max(beyond.mean(), 2 / pair.source.size))
        before, expected = (
            Scored(source["risk"], source["outcome"], source.weights).metrics(threshold),
            forecast.metrics(threshold),
        )
        rows = [
            {"metric": name, "source": before[name].value} | forecast.figures(metric, level)
            for name, metric in expected.items()
        ]
        if events[1] is not None:
            seen = forecast.observed(expected, threshold)
            for row, metric, found in zip(rows, expected.values(), seen, strict=True):
                row |= forecast.against(metric, found, level)
    title = f"The model on the target, with {100 * level:g}% intervals"
    if threshold is not None:
        title += f" and alerts from a risk of {threshold:g}"
    if events[1] and events[1].n_missing:
        title += f"; {events[1].n_missing:,} of its rows have no outcome"
    return Performance(title, {key: [row[key] for row in rows] for key in rows[0]})


def _drawn(side: Side, factor: PerRow, **values: PerRow) -> Block:
    """A bounded sample of rows, under their weights times any `factor`. Those add up to 1."""
    rows: Rows = side.carrying(factor, log_ratio=side.log_ratio, fitted=side.fitted, **values)
    most = min(_MOST_ROWS, _MOST_CELLS // side.width)
    block = side.related(rows).sample(most, most, side.seed)
    block = block.take(block.weights > 0)
    return replace(block, weight=block.weights / block.weights.sum())


@dataclass(frozen=True, eq=False)
class _Forecast:
    """Weighted rows of both samples, each with its `chance` of an event.

    A metric is first taken over the target's expected events. The source's residuals then correct
    it to first order, which makes it doubly robust as `mean` is.
    """

    pair: Pair
    source: Block
    target: Block
    unreached: float

    @staticmethod
    def of(pair: Pair, source: Block, target: Block, unreached: float) -> "_Forecast":
        fitted = _fitted_rows(source, pair.source.width)
        model, held_out = Chances.fit(pair, fitted)
        chance, weight = model(source), source.weights * source["tilt"]
        chance[fitted["position"].astype(np.intp)] = held_out
        source = replace(source, weight=weight / weight.sum()).carrying(chance=chance)
        return _Forecast(pair, source, target.carrying(chance=model(target)), unreached)

    def metrics(self, threshold: float | None) -> dict[str, Metric]:
        """Source rows follow the target's without weight, to learn what each could change."""
        risk, chance = (np.append(self.target[k], self.source[k]) for k in ("risk", "chance"))
        weight = np.append(self.target.weights, np.zeros(len(self.source)))
        return Scored(risk, chance, weight).metrics(threshold)

    @cached_property
    def _shortfall(self) -> Shortfall:
        source = self.source
        return Shortfall.fit(source, source["chance"], attention(source), self.target)

    def _estimate(self, metric: Metric) -> tuple[Estimate, float]:
        """The corrected metric with the source's noise, and a steadier figure to report.

        That one takes only as much of the correction as stands out from its noise.
        """
        source, target = self.source, self.target
        here, there = np.split(metric.if_event - metric.if_other, [len(target)])
        chance, levers = source["chance"], source.weights * there
        parts = levers * (source["outcome"] - chance)
        # A few unlikely events may carry most of the noise. If none occurred, the chances show it.
        both = Influence.of(source, np.column_stack([parts, levers * np.sqrt(chance - chance**2)]))
        noise = max(Noise.of(both, 0), Noise(both.squares[1]))
        leans = (b.weights * h @ lean(b["fitted"]) for b, h in ((target, here), (source, there)))
        # A constant in the lean is no imbalance.
        offset = (
            source.weights
            @ lean(source["fitted"])
            * (target.weights @ here - source.weights @ there)
        )
        shortfall = replace(
            self._shortfall,
            imbalance=float(next(leans) - next(leans) - offset),
            exposure=float(target.weights @ here),
        )
        rate = target.weights @ target["chance"]
        unseen = Noise(float(self.unreached**2 * (target.weights @ here**2) * rate * (1 - rate)))
        correction = parts.sum()
        size = min(metric.size, self.pair.source.size)
        estimate = Estimate(
            metric.value + correction, noise.plus(unseen), metric.scale, size, shortfall
        )
        taken = max(1 - _STANDS_OUT**2 * noise.variance / correction**2, 0.0) if correction else 0.0
        return estimate, estimate.possible(metric.value + taken * (correction + shortfall.bias))

    def figures(self, metric: Metric, level: float) -> dict[str, float]:
        """The interval also holds the noise of the outcomes that the target's rows will have."""
        target, (estimate, value) = self.target, self._estimate(metric)
        if np.isnan(metric.value):
            return dict.fromkeys(("estimate", "low", "high"), np.nan)
        change = (metric.if_event - metric.if_other)[: len(target)]
        mean = metric.if_other[: len(target)] + target["chance"] * change
        spread = change * np.sqrt(target["chance"] * (1 - target["chance"]))
        rows = Influence.of(target, target.weights[:, None] * np.column_stack([mean, spread]))
        outcomes = rows.squares[1] * self._design_effect
        low, high = estimate.with_noise(Noise(rows.variance[0] + outcomes)).interval(level)
        return {"estimate": value, "low": min(low, value), "high": max(high, value)}

    @cached_property
    def _design_effect(self) -> float:
        """How related rows raise the variance of the target's outcomes, going by the source's."""
        source, target = self.source, self.target
        if target.cluster is None:
            return 1.0
        residuals = Influence.of(source, source.weights * (source["outcome"] - source["chance"]))
        own, whole = (Influence.of(block, block.weights) for block in (source, target))
        crowding = float(own.variance / own.squares) - 1
        correlation = (
            (residuals.variance / residuals.squares - 1) / crowding if crowding > 0.1 else 1
        )
        return float(1 + np.clip(correlation, 0, 1) * (whole.variance / whole.squares - 1))

    def observed(self, expected: dict[str, Metric], threshold: float | None) -> list[Estimate]:
        """Each metric as the target's outcomes give it, with the noise of those alone.

        If some are missing, it is the expected metric, corrected by the residuals of the others.
        """
        target, found = self.target, []
        chance, outcome = target["chance"], target["outcome"]
        actual = Scored(target["risk"], outcome, target.weights).metrics(threshold)
        factor = None if target["known"].all() else self._response()
        for name, metric in expected.items():
            if_event, if_other = metric.if_event[: len(target)], metric.if_other[: len(target)]
            if factor is None:
                metric = actual[name]
                changes = metric.influence(outcome) - (if_other + chance * (if_event - if_other))
            else:
                changes = factor * (if_event - if_other) * (outcome - chance)
                metric = replace(metric, value=float(metric.value + target.weights @ changes))
            parts = target.weights * (changes - target.weights @ changes)
            noise = Noise.of(Influence.of(target, parts[:, None]), 0)
            estimate = Estimate(metric.value, noise, metric.scale, metric.size)
            found.append(replace(estimate, value=estimate.possible(metric.value)))
        return found

    def _response(self) -> Array:
        """How many rows each known outcome stands for. Often the risk decides which are known."""
        columns, target = self.pair.modelled, self.target
        fitted = _fitted_rows(target.carrying(outcome=target["known"]), self.pair.target.width)
        terms = [*(self.pair.terms[j] for j in columns), RISK]
        chance = fit_chances(with_risk(fitted, columns), terms, fitted)[1](
            with_risk(target, columns)
        )
        warn_of_silence(chance, target.weights)
        return target["known"] / np.maximum(chance, LEAST_CHANCE)

    def against(self, expected: Metric, observed: Estimate, level: float) -> dict[str, float]:
        """The metric that the target's outcomes gave, and what the shift leaves unexplained."""
        estimate, value = self._estimate(expected)
        _, low, high = observed.less(estimate, level)
        gap = observed.value - value
        return {
            "observed": observed.value,
            "gap": gap,
            "gap_low": float(np.minimum(low, gap)),
            "gap_high": float(np.maximum(high, gap)),
        }


def _fitted_rows(source: Block, width: int) -> Block:
    """The rows that the model learns from, with their positions."""
    marked = replace(source, event=source["outcome"] > 0)
    rows = MemoryRows(marked.carrying(position=np.arange(len(source), dtype=float)))
    most = min(_FITTED_ROWS, _FITTED_CELLS // width) // 2
    return rows.sample(most, most)
