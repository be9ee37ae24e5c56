"""Cross-fitted boosted trees, for steps and for interactions of many columns."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices
from rareratio.features.standard import StandardColumns
from rareratio.numerics.rows import Block
from rareratio.ratio.ensemble.forest import Forest

_ROUNDS_PER_CHECK, _MOST_CHECKS, _PATIENCE = 4, 100, 3
_LONG_TABLE = 30_000
_thread = threading.local()


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """The mean of the folds' trees, as a log ratio."""

    standard: StandardColumns
    forest: Forest

    def score(self, x: Array) -> Array:
        return self.forest(self.standard(x))


def boost(
    sample: Block, standard: StandardColumns, *, rival_loss: float, random_splits: bool, seed: int
) -> tuple[BoostedTrees, Array] | None:
    """The trees and each row's held-out log ratio, unless no tree helps.

    All folds stop together. They give up when they cannot come near `rival_loss`, the total
    held-out loss of the best other member.
    """
    options = _options(sample, random_splits, seed)
    z, folds = standard(sample.x), _folds(sample, 5 if len(sample) < _LONG_TABLE else 3, seed)
    boosters = _boosters(z, sample, folds, options)
    totals = np.bincount(sample.event, sample.weights)
    fold_weights = [sample.weights[rows].sum() for rows in folds]
    losses = [float(-totals @ np.log(totals / totals.sum()))]
    while len(losses) <= _MOST_CHECKS and not _finished(losses, rival_loss):
        losses.append(float(np.dot(thread_map(_advance, boosters), fold_weights)))
    rounds = int(np.argmin(losses)) * _ROUNDS_PER_CHECK
    if not rounds:
        return None
    dumps = [booster.model_to_string(num_iteration=rounds) for booster in boosters]
    forests = [Forest.from_lightgbm(dump, options["num_leaves"]) for dump in dumps]
    held_out = np.empty(len(sample))
    for forest, rows in zip(forests, folds, strict=True):
        held_out[rows] = forest(z[rows])
    return BoostedTrees(standard, Forest.mean(forests)), held_out


def _options(sample: Block, random_splits: bool, seed: int) -> dict[str, Any]:
    long = 2 * np.bincount(sample.event).min() >= _LONG_TABLE
    return {
        "objective": "binary",
        "num_leaves": 16 if random_splits or long else 8,
        "learning_rate": 0.2 if random_splits or long else 0.15,
        "lambda_l2": 5.0,
        "min_data_in_leaf": 5,
        "max_bin": 63 if len(sample) < 3_000 else 255,
        "extra_trees": random_splits,
        "feature_fraction_bynode": 1.0 if random_splits else 0.5,
        "feature_pre_filter": False,
        "use_missing": False,
        "force_col_wise": True,
        "num_threads": 1,
        "seed": seed,
        "verbose": -1,
    }


def _folds(sample: Block, count: int, seed: int) -> list[Indices]:
    """Stratified folds."""
    shuffled = np.random.default_rng(seed).permutation(len(sample))
    order = shuffled[np.argsort(sample.event[shuffled], kind="stable")]
    return [np.sort(order[fold::count]) for fold in range(count)]


def _boosters(z: Array, sample: Block, folds: list[Indices], options: dict[str, Any]) -> list[Any]:
    import lightgbm

    totals = np.bincount(sample.event, sample.weights)
    # Starting from the prior odds, the trees add up to the log ratio itself.
    start = np.full(len(z), np.log(totals[1] / totals[0]))
    table = lightgbm.Dataset(
        z, sample.event, weight=sample.weight, init_score=start, params=options
    )
    boosters = []
    for fold, rows in enumerate(folds):
        others = np.delete(np.arange(len(z)), rows)
        seeded = options | {"extra_seed": options["seed"] + fold, "feature_fraction_seed": fold}
        booster = lightgbm.Booster(seeded, table.subset(others.tolist()))
        boosters.append(booster.add_valid(table.subset(rows.tolist()), "held out"))
    return boosters


def _silence_this_thread() -> None:
    """LightGBM keeps its verbosity for each thread, and sets it whenever it reads parameters."""
    import lightgbm

    if not hasattr(_thread, "silent"):
        lightgbm.Dataset(np.zeros((1, 1)), params={"verbose": -1, "num_threads": 1}).construct()
        _thread.silent = True


def _advance(booster: Any) -> float:
    _silence_this_thread()
    for _ in range(_ROUNDS_PER_CHECK):
        booster.update()
    return float(booster.eval_valid()[0][2])


def _finished(losses: list[float], rival_loss: float) -> bool:
    if len(losses) <= _PATIENCE:
        return False
    best = min(losses)
    progress = min(losses[:-_PATIENCE]) - best
    return progress < max(0.3, 0.2 * (best - rival_loss))
