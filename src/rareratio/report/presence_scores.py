"""Try a presence-only model on sites that it was not fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import clone

from rareratio.base.checks import check_count, check_number, check_seed
from rareratio.base.display import Table
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding, option
from rareratio.base.types import Array, Indices
from rareratio.maps.sites import Sites
from rareratio.numerics.rows import Block
from rareratio.presence.point_process import PointProcess
from rareratio.presence.scores import boyce_index, presence_auc
from rareratio.presence.space import (
    block_side,
    is_confined,
    levelled,
    shares_below,
    spatial_folds,
    squares,
)
from rareratio.report.held_out import FEWEST_EVENTS, HeldOut, HoldOut, Method, Share, share_caught

OURS, LINEAR = "this model", "plain log-linear model"
BEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Trial:
    """Held-out suitabilities, and the spatial block of each, if there were blocks."""

    held_out: HeldOut
    block: Indices | None = None
    confined: bool = False

    def cautions(self) -> list[Finding]:
        text = (
            "The presences lie in one small part of the background. So the held-out figures show "
            "that the model finds that part again, not that it transfers to other places. If "
            "people looked only there, say so with " + option("region") + "."
        )
        return [Finding("confined records", text)] if self.confined else []

    @cached_property
    def performance(self) -> Table:
        event, weight, rows = self.held_out.event, self.held_out.weight, self.held_out.predictions
        sides: list[dict[str, Any]] = [
            {"presence": own[event], "background": own[~event], "weight": weight[~event]}
            for own in rows.values()
        ]
        columns = {"model": list(rows), "AUC": [presence_auc(**side) for side in sides]}
        if self.block is not None:
            columns["its standard error"] = list(map(self._error, rows.values()))
        columns["Boyce index"] = [boyce_index(**side) for side in sides]
        columns[f"presences in the best {BEST_SHARE:.0%} of the background"] = [
            share_caught(own, event * weight, ~event * weight, BEST_SHARE) for own in rows.values()
        ]
        return Table(f"Held-out performance ({self.held_out.how})", columns)

    def _error(self, values: Array) -> float:
        """The AUC is the presences' mean rank, so leave out one block of them at a time.

        Few blocks can agree by chance, so it is at least the error of independent presences.
        """
        assert self.block is not None
        event = self.held_out.event
        ranks = shares_below(values, self.held_out.weight * ~event)[event]
        block = np.unique(self.block[event], return_inverse=True)[1]
        means = (ranks.sum() - np.bincount(block, ranks)) / (len(ranks) - np.bincount(block))
        return float(np.sqrt(max((len(means) - 1) * means.var(), ranks.var() / len(ranks))))


def held_out_scores(
    estimator: Any,
    sites: Sites,
    *,
    folds: int = 5,
    block_size: float | None = None,
    random_state: int | None = 0,
) -> Table:
    """The AUC and the Boyce index in blocks of land that the model was not fitted to.

    Square blocks are dealt into folds. Each fold is rated by a model that was fitted and tuned
    without it and without a margin of a quarter block. Presences are compared with the background
    of their own fold.

    Parameters
    ----------
    estimator
        A `PointProcess` or a `MaxEnt`. Copies of it are fitted.
    sites
        From `sample_sites` or `Sites.of`.
    folds
        The number of folds.
    block_size
        The side of a block, in km if the coordinate system is known. By default the records span
        about three blocks each way. 0 draws folds of single rows, which flatters a model.
    random_state
        Seeds the folds.
    """
    count, seed = check_count("folds", folds, 2), check_seed(random_state)
    if (trial := try_out({OURS: estimator}, sites, count, seed, block_size)) is None:
        raise InputError(
            f"Held-out figures need {FEWEST_EVENTS} presences, in at least two blocks that lie "
            "apart. Choose a smaller block_size, or gather more records."
        )
    for caution in trial.cautions():
        warn(caution)
    return trial.performance


def with_baseline(estimator: Any) -> dict[str, Any]:
    told = {"categorical": estimator.categorical, "weight_type": "sampling"}
    return {OURS: estimator, LINEAR: PointProcess(basis="linear", **told)}


def try_out(
    estimators: Mapping[str, Any], sites: Sites, count: int, seed: int, side: float | None
) -> Trial | None:
    """None if there are too few presences, or no folds. With points, the folds are of blocks."""
    table, event, per_row = sites.table, sites.event, sites.per_row
    weight = per_row.get("sample_weight", np.ones(len(event)))

    def suitability(estimator: Any, train: Share, test: Indices) -> Array:
        given = {name: own[train.rows] for name, own in per_row.items()}
        rows = getattr(table, "iloc", table)
        fitted = clone(estimator).fit(rows[train.rows], event[train.rows], **given)
        return fitted.predict_cloglog(rows[test])

    methods: dict[str, Method] = {n: partial(suitability, own) for n, own in estimators.items()}
    if sites.points is not None and side != 0:
        return _in_blocks(methods, sites, weight, count, seed, side) if count else None
    told = {"categorical": estimators[OURS].categorical, "weight_type": "sampling"}
    plan = HoldOut.of(table, event, count, seed, **told, **per_row)
    held_out = plan.run(methods, weight, table.shape[1])
    return None if held_out is None else Trial(held_out)


def _in_blocks(
    methods: dict[str, Method], sites: Sites, weight: Array, count: int, seed: int, side: Any
) -> Trial | None:
    assert sites.points is not None
    points, event, cluster = sites.points, sites.event, sites.per_row.get("cluster")
    side = block_side(points[event], points, sites.cell_size) if side is None else side
    side = check_number("block_size", side, 0)
    folds = spatial_folds(points, event, side, count, seed, cluster)
    folds = [(train, test) for train, test in folds if weight[test] @ ~event[test]]
    if len(folds) < 2 or event.sum() < FEWEST_EVENTS:
        return None
    rows = Block(np.empty((len(event), 0)), event).carrying(
        position=np.arange(len(event), dtype=float)
    )
    if (found := HoldOut(rows, count, seed).run(methods, weight, 0, folds)) is None:
        return None
    fold = np.arange(len(folds)).repeat([len(test) for _, test in folds])
    background = found.weight * ~found.event
    predictions = {n: levelled(own, background, fold) for n, own in found.predictions.items()}
    how = f"{len(folds)} folds of spatial blocks, {side:,g} {sites.unit or 'units'} wide"
    blocks, confined = squares(points, side)[found.rows], is_confined(points[event], points[~event])
    return Trial(replace(found, predictions=predictions, how=how), blocks, confined)
