"""From the stage that was chosen on a sample to the record of a model of all the rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.fitting.estimates import Estimates
from rareratio.fitting.tuner import Tuner
from rareratio.numerics.losses import Bernoulli, with_causes
from rareratio.numerics.rows import Block, Rows
from rareratio.regression.record import Record, Tuned
from rareratio.regression.stages import Stage
from rareratio.tables.intake import Data
from rareratio.terms.blocks import is_sparse
from rareratio.terms.groups import component_names
from rareratio.terms.names import named_terms

#: The prior variance of a standardised slope that is hardly shrunk.
_VAGUE_VARIANCE = 4.0
#: More coefficients would make the relaxed fit slow, and its covariance large to store.
_MOST_RELAXED_TERMS = 400


def tuned_record(
    stage: Stage,
    data: Data,
    rows: Rows,
    loss: Bernoulli,
    monotone: Mapping[int, int],
    causes: tuple[str, ...] = (),
) -> Record:
    """`rows` are the observations of the `data`. The basis keeps the line of every column."""
    tuner = _with_lines(stage.tuner, monotone)
    tuner = tuner if causes else _by_share(tuner, loss)
    working, kept = (
        tuner.working,
        tuner.active.any(axis=0) | tuner.basis.of_kind("linear", "levels"),
    )
    fit, terms = tuner.fit(kept), tuner.by_term(kept[None], True)[0]
    if monotone or len(rows) > len(working.sample):
        used = np.logical_or.reduce(tuner.active)
        refitted = tuner.fit(used).refit(rows, loss, 1e-3, monotone)
        fit.coef[:, tuner.by_term(used[None], True)[0, terms]] = refitted.coef
    names, scaling = named_terms(fit.basis, data.encoder.terms, data.encoder.columns)
    components, penalty = causes or component_names(len(fit.coef)), fit.penalty
    estimates = Estimates(components, names, scaling, fit.coef, penalty.free, np.ones(1), np.nan)
    side = working.sample.event.astype(np.intp)
    population = working.sample.weights * (rows.totals.weight / working.sample.totals.weight)[side]
    means = working.term_sums(population / population.sum())[terms][1:]
    covariance = _covariance(tuner, rows.totals.information / working.sample.totals.information)
    tuned = Tuned(means, covariance, dict(monotone), stage.trees, _relaxed(tuner, estimates, terms))
    return Record(
        data.encoder,
        data.outcome,
        data.rows.totals,
        loss,
        penalty,
        estimates,
        fit.basis,
        given=data.design.given,
        tuned=tuned,
    )


def with_totals(record: Record, rows: Rows) -> Record:
    """The record with the log-likelihood of these rows, and its components' shares of them."""
    value, events = rows.sum(partial(_block_totals, record))
    estimates = replace(record.estimates, shares=events / events.sum(), log_likelihood=value)
    return replace(record, estimates=estimates)


def _block_totals(record: Record, block: Block) -> tuple[float, Array]:
    z, rows = record.scores(block.x, record.estimates.raw, block.offset), block.event_rows
    value = float(block.weights @ record.loss.log_likelihood(z, block, 0).value)
    return value, block.weights[rows] @ with_causes(record.loss.model.attribution(z), block)[rows]


def _with_lines(tuner: Tuner, monotone: Mapping[int, int]) -> Tuner:
    """A curve cannot be monotone without its column's line, which must be free to carry it."""
    needed = np.zeros_like(tuner.active)
    for j in monotone:
        reads = np.array([j in block.columns for block in tuner.basis.blocks], bool)
        line = reads & tuner.basis.of_kind("linear")
        needed |= (tuner.active & reads & ~line).any(axis=1)[:, None] & line
    variance = np.where(needed, np.maximum(tuner.variance, 1.0), tuner.variance)
    return tuner if not needed.any() else _rescored(tuner, slice(None), needed, variance)


def _relaxed(tuner: Tuner, estimates: Estimates, terms: Mask) -> Estimates | None:
    """The fit to the sample, on these `terms`, with every line in every score."""
    basis = tuner.basis
    lines = basis.of_kind("linear", "levels") & ~np.array(list(map(is_sparse, basis.blocks)), bool)
    if len(tuner.active) * (basis.sizes @ lines) > _MOST_RELAXED_TERMS:
        return None
    variance = np.where(lines, np.maximum(tuner.variance, _VAGUE_VARIANCE), tuner.variance)
    free = _rescored(tuner, slice(None), lines, variance)
    free.wide_variance = variance  # the covariance is that of this very fit
    free.working.solve(free.ridge(), 0.01, 6)
    coef, chosen = free.working.coef[:, terms], free.working.chosen[:, terms]
    return replace(estimates, coef=coef, estimated=chosen, covariance=_covariance(free, 1.0))


def _by_share(tuner: Tuner, loss: Bernoulli) -> Tuner:
    sample, scores = tuner.working.sample, tuner.working.scores
    if len(scores) == 1:
        return tuner
    z = (scores if sample.offset is None else scores + sample.offset).T[sample.event_rows]
    order = np.argsort(
        -sample.weights[sample.event_rows] @ loss.model.attribution(z), kind="stable"
    )
    return _rescored(tuner, order, tuner.active, tuner.variance)


def _rescored(tuner: Tuner, order: Indices | slice, more: Mask, variance: Array) -> Tuner:
    """The scores in this order, with `more` blocks active."""
    active = (tuner.active | more)[order]
    other = tuner.rescore(tuner.working.coef[order], active, active, variance[order])
    other.wide_variance = np.maximum(tuner.wide_variance, variance)[order]
    other.working.expand()
    return other


def _covariance(tuner: Tuner, information: float) -> Matrix:
    """Of the chosen coefficients, had the sample held so many times its information."""
    working, ridge = tuner.working, tuner.ridge(wide=True) / information
    block, is_dense = working.covariance(ridge) / information, working.dense[working.chosen]
    if is_dense.all():
        return block.astype(np.float32)
    rest = 1 / (information * (working.diagonal + ridge)[working.chosen][~is_dense])
    order = np.argsort(np.argsort(~is_dense, kind="stable"))
    whole = sparse.block_diag(
        [sparse.csr_array(block), sparse.diags_array(rest)], "csr", np.float32
    )
    return whole[order][:, order]
