"""The point process that a fitted classifier tends to as its events get rare."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.types import Array, TableLike
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.presence.intensity import Intensity, rescored
from rareratio.presence.point_process import PointProcess
from rareratio.presence.survey import Survey
from rareratio.regression.record import Record

#: From this total variation between the two laws of the events, the summary warns.
_FAR = 0.1


def limiting_process(record: Record, background: TableLike) -> PointProcess:
    """Rescale the scores so that ``G(z)`` is about ``g((z - c_n) / d_n) / n``.

    Here 1 / n is the model's mean risk over the background, at an offset of 0.
    """
    model, count = record.loss.model, len(record.estimates.coef)
    if record.tuned is not None and record.tuned.trees is not None:
        raise InputError("A point process cannot hold trees. Fit with interactions='pairs'.")
    limit = model.limit()
    limit.check_groups(count)
    encoder = replace(record.encoder, sparse=False)
    x = np.asarray(encoder.transform(background), float)
    log_risk = model.log_prob(record.scores(x, record.estimates.raw))
    log_n = float(np.clip(np.log(len(x)) - special.logsumexp(log_risk), np.log(2), 100))
    centre, scale = (np.broadcast_to(value, count) for value in limit.normalising(np.exp(log_n)))
    estimates = rescored(record.estimates, 1 / scale, -centre / scale)
    # A heavy tail has a pole, where the limit's risk is cut off at 1.
    ceiling = log_n if np.max(limit.q) > 1 else np.inf
    intensity = Intensity(limit, record.curves, replace(estimates, log_likelihood=np.nan), ceiling)
    distance = _distance(log_risk, intensity(x) - log_n)

    # Each row stands for events in proportion to its risk, and for background.
    events = Block(x, np.ones(len(x), bool), special.softmax(log_risk))
    rows = MemoryRows(events, Block(x, np.zeros(len(x), bool)))
    survey = Survey.of(rows, intensity, x)
    process = PointProcess(_groups(record), limit.copula if count > 1 else None, limit.q, alpha=0.0)
    process.encoder_, process.outcome_, process.totals_ = encoder, record.outcome, record.totals
    log_events = _log_population(record) - log_n + survey.log_mean
    process._adopt(replace(intensity, log_mean=survey.log_mean), survey.niche, log_events, 1.0)
    process.distance_, far = distance, distance["total variation"]
    text = (
        "The events are not rare enough for the limit to stand in for the classifier: the two "
        f"place {far:.0%} of the events differently."
    )
    facts = {"limit of": repr(model), "one event in": np.exp(log_n), **distance}
    process._describe(process._details(facts, (Finding("not rare", text),) if far > _FAR else ()))
    return process


def _distance(log_risk: Array, log_limit: Array) -> dict[str, float]:
    """How far the limit's risk is from the model's, row by row and as a law of the events."""
    gaps = np.maximum(log_limit, -700.0) - np.maximum(log_risk, -700.0)
    errors = np.abs(np.expm1(np.minimum(gaps, 700.0)))
    laws = special.softmax(np.maximum([log_risk, log_limit], -1e100), axis=1)
    return {
        "total variation": float(np.abs(laws[0] - laws[1]).sum() / 2),
        "median relative error": float(np.median(errors)),
        "largest relative error": float(errors.max()),
    }


def _log_population(record: Record) -> float:
    """The log of the number of draws that would yield the training events."""
    others, events = record.totals.weight
    return float(np.log(events + others * np.exp(record.loss.log_sampling_ratio)))


def _groups(record: Record) -> Any:
    """The classifier's groups, as a parameter that fits the same structure again."""
    members, terms = record.penalty.free[:, 1:], record.encoder.terms
    if record.curves is not None or members.all():
        return len(members)
    return {
        name: list(dict.fromkeys(terms[j].column for j in np.flatnonzero(row)))
        for name, row in zip(record.estimates.component_names, members, strict=True)
    }
