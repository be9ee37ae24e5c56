"""Covariances of the standardised coefficients: from information, or as a sandwich."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.gram import Selection
from rareratio.numerics.losses import Bernoulli, Loss, outer
from rareratio.numerics.newton import Solution
from rareratio.numerics.objective import Objective, scores, weighted
from rareratio.numerics.rows import Block


def with_intercepts(estimated: Mask) -> tuple[Mask, tuple[Indices, ...]]:
    """A selection must hold every intercept; also return where `estimated` lies in its matrix."""
    selected = estimated.copy()
    selected[:, 0] = True
    inside = np.flatnonzero(estimated[selected])
    return selected, np.ix_(inside, inside)


def _summed(
    objective: Objective, coef: Array, estimated: Mask, per_row: Callable[[Array, Block], Array]
) -> Array:
    selected, inside = with_intercepts(estimated)
    selection, raw = Selection(selected, objective.scaling), objective.scaling.to_raw(coef)

    def gram(block: Block) -> Array:
        matrices = per_row(scores(block.x, raw, block.offset), block)
        return selection.gram(block.x, weighted(matrices, block))

    return objective.rows.sum(gram)[inside]


def observed_information(objective: Objective, fit: Solution | Array, estimated: Mask) -> Array:
    """The loss's Hessian at some coefficients. A solver's last pass mostly holds it already."""
    coef, last = (fit.coef, fit.expansion) if isinstance(fit, Solution) else (fit, None)
    if not (last and last.exact and (estimated <= last.selected).all()):
        last = objective.expand(coef, with_intercepts(estimated)[0])
    inside = estimated[last.selected]
    return last.hessian[np.ix_(inside, inside)]


def row_information(loss: Bernoulli, z: Array) -> Array:
    """Each row's Fisher information in its scores, ``G' G'^T / (G (1 - G))``."""
    yes, no = (loss.outcome(z, event, 1).gradient for event in (True, False))
    assert yes is not None
    assert no is not None
    return outer(yes, -no)


def expected_information(objective: Objective, coef: Array, estimated: Mask) -> Array:
    loss = objective.loss
    assert isinstance(loss, Bernoulli)
    return _summed(objective, coef, estimated, lambda z, _: row_information(loss, z))


def _slopes(loss: Loss, z: Array, block: Block) -> Array:
    return weighted(loss.log_likelihood(z, block, 1).gradient, block)


def score_variance(objective: Objective, coef: Array, estimated: Mask, *, counts: bool) -> Array:
    """The sandwich's meat. Weights that are `counts` enter once, and sampling weights twice."""

    def per_row(z: Array, block: Block) -> Array:
        slopes = objective.loss.log_likelihood(z, block, 1).gradient
        assert slopes is not None
        return outer(slopes, slopes if counts else weighted(slopes, block))

    return _summed(objective, coef, estimated, per_row)


def cluster_variance(objective: Objective, coef: Array, estimated: Mask) -> tuple[Array, int]:
    """The meat for clustered rows, with the usual factor G / (G - 1), and the count G."""
    selected, inside = with_intercepts(estimated)
    selection, raw = Selection(selected, objective.scaling), objective.scaling.to_raw(coef)
    parts = objective.rows.sum(partial(_cluster_scores, objective.loss, selection, raw))
    _, totals = cluster_totals(*(np.concatenate(part) for part in zip(*parts, strict=True)))
    if len(totals) < 2:
        raise InputError("cluster has only one value; clustered errors need several clusters.")
    return (totals.T @ totals)[inside] * len(totals) / (len(totals) - 1), len(totals)


def _cluster_scores(
    loss: Loss, selection: Selection, raw: Array, block: Block
) -> list[tuple[Indices, Array]]:
    assert block.cluster is not None
    slopes = _slopes(loss, scores(block.x, raw, block.offset), block)
    return [cluster_totals(block.cluster, selection.gradients(block.x, slopes))]


def cluster_totals(cluster: Indices, values: Array) -> tuple[Indices, Array]:
    """The distinct clusters, and the sum of the rows of `values` over each."""
    names, codes = np.unique(cluster, return_inverse=True)
    rows = np.arange(len(codes))
    return names, sparse.csr_array((np.ones(len(codes)), (codes, rows))) @ values


def at_least(matrix: Array, floor: Array) -> Array:
    """`matrix`, raised to `floor` in every direction where it is the smaller."""
    values, vectors = eigh(matrix, floor)
    back = floor @ vectors
    return (back * np.maximum(values, 1.0)) @ back.T
