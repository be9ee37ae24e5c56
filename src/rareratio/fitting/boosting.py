"""Cross-fitted boosted trees, for steps and for interactions of many columns."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.errors import RareRatioError
from rareratio.base.threads import thread_map
from rareratio.base.types import Array
from rareratio.fitting.folds import Folds
from rareratio.fitting.forest import Forest

_ROUNDS_PER_CHECK, _MOST_CHECKS, _PATIENCE = 4, 100, 3
_OPTIONS: dict[str, Any] = {
    "objective": "binary",
    "num_leaves": 8,
    "learning_rate": 0.15,
    "lambda_l2": 5.0,
    "min_data_in_leaf": 5,
    "feature_pre_filter": False,
    "use_missing": False,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
_thread = threading.local()


@dataclass(frozen=True, eq=False)
class Boosted:
    """The trees of each fold, and for each row the score of those that did not see it."""

    forests: list[Forest]
    held_out: Array


def boost(
    x: Array,
    outcome: Any,
    weight: Array,
    folds: Folds,
    *,
    start: float | Sequence[Array] = 0.0,
    least_gain: Callable[[float], float] = lambda _: 0.3,
    **options: Any,
) -> Boosted | None:
    """What trees add to a score of `start`, unless no tree helps. `options` are LightGBM's.

    `start` may also give each fold its own score for every row. All folds grow in step. They stop
    once their total held-out loss has lately fallen by less than `least_gain` of that loss.
    """
    lightgbm, options = _lightgbm(), _OPTIONS | options
    starts = np.broadcast_to(start, (len(folds), len(x)))
    table = lightgbm.Dataset(x, outcome, weight=weight, params=options)
    boosters = []
    for k, fold in enumerate(folds):
        seeded = options | {"extra_seed": options.get("seed", 0) + k, "feature_fraction_seed": k}
        train, test = (
            table.subset(r.tolist()).construct().set_init_score(starts[k, r]) for r in fold
        )
        boosters.append(lightgbm.Booster(seeded, train).add_valid(test, "held out"))
    fold_weights = [weight[test].sum() for _, test in folds]
    losses = [float(np.dot([booster.eval_valid()[0][2] for booster in boosters], fold_weights))]
    while len(losses) <= _MOST_CHECKS:
        losses.append(float(np.dot(thread_map(_advance, boosters), fold_weights)))
        if min(losses[:-_PATIENCE], default=np.inf) - min(losses) < least_gain(min(losses)):
            break
    if not (rounds := int(np.argmin(losses)) * _ROUNDS_PER_CHECK):
        return None
    dumps = [booster.model_to_string(num_iteration=rounds) for booster in boosters]
    forests = [Forest.from_lightgbm(dump, options["num_leaves"]) for dump in dumps]
    scores = np.zeros(len(x))
    for forest, (_, test) in zip(forests, folds, strict=True):
        scores[test] = forest(x[test])
    return Boosted(forests, scores)


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:  # its wheel leaves the OpenMP runtime to the system
        raise RareRatioError(
            "LightGBM needs the OpenMP runtime. Install it with 'brew install libomp' on a Mac, "
            "or 'apt install libgomp1' on Debian and Ubuntu."
        ) from error
    return lightgbm


def _advance(booster: Any) -> float:
    if not hasattr(_thread, "silent"):
        # LightGBM keeps its verbosity for each thread, and sets it whenever it reads parameters.
        _lightgbm().Dataset(np.zeros((1, 1)), params={"verbose": -1, "num_threads": 1}).construct()
        _thread.silent = True
    for _ in range(_ROUNDS_PER_CHECK):
        booster.update()
    return float(booster.eval_valid()[0][2])
