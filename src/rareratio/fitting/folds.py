"""The one way to split rows into folds, for tuning, for cross-fitting and for held-out figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rareratio.base.checks import check_count
from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.rows import Block

#: For each fold, the rows to train on and the rows that are held out.
Folds = Sequence[tuple[Indices, Indices]]

#: With fewer events than this, tuning takes more folds, and draws them again.
_ENOUGH_EVENTS = 180


def draw_folds(strata: Any, count: int, seed: int, cluster: Indices | None = None) -> Folds:
    """Up to `count` folds that share out each stratum evenly, and keep each cluster together.

    Clusters are shuffled, sorted by what they hold, and dealt out like cards.

    >>> [test.tolist() for _, test in draw_folds([0, 0, 1, 1], 2, 0, np.array([7, 8, 7, 8]))]
    [[0, 2], [1, 3]]
    """
    stratum = np.unique(strata, return_inverse=True)[1]
    unit = (
        np.arange(len(stratum)) if cluster is None else np.unique(cluster, return_inverse=True)[1]
    )
    shuffled = np.random.default_rng(seed).permutation(unit.max() + 1)
    holds = np.bincount(unit)[shuffled], np.bincount(unit, stratum)[shuffled]
    fold = np.empty(len(shuffled), np.intp)
    fold[shuffled[np.lexsort(holds)]] = np.arange(len(shuffled)) % count
    held = (fold[unit] == k for k in range(min(count, len(fold))))
    return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held]


def later_folds(time: Array, event: Mask, count: int) -> Folds:
    """The later half of the events in up to `count` periods, each trained on all earlier rows.

    >>> [test.tolist() for _, test in later_folds(np.arange(8.0), np.arange(8) % 2 == 1, 2)]
    [[4, 5], [6, 7]]
    """
    rare = event if 2 * event.sum() <= len(event) else ~event
    cuts = np.unique(
        np.quantile(time[rare], np.linspace(0.5, 1, count + 1)[:-1], method="inverted_cdf")
    )
    periods = zip(cuts, [*cuts[1:], np.inf], strict=True)
    folds = ((time <= start, (start < time) & (time <= end)) for start, end in periods)
    return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in folds if test.any()]


def tuning_folds(sample: Block, count: int | None, seed: int) -> Folds:
    """Folds of a sample that are enough to tune on. With too few events there are none.

    Rows that carry a ``time`` are always predicted from earlier ones.
    """
    rarer = min(len(sample.event_rows), len(sample) - len(sample.event_rows))
    usual = 3 if rarer >= _ENOUGH_EVENTS else 5
    count = min(usual if count is None else check_count("cv", count, 2), rarer)
    if "time" in sample.values and count > 1:
        return _usable(sample, later_folds(sample["time"], sample.event, count))
    repeats = range(np.clip(_ENOUGH_EVENTS // max(rarer, 1), 1, 3) if count > 1 else 0)
    drawn = (draw_folds(sample.event, count, seed + k, sample.cluster) for k in repeats)
    return _usable(sample, [fold for folds in drawn for fold in folds])


def given_folds(sample: Block, splits: Folds) -> Folds:
    """Splits of a table, as splits of a sample whose rows carry their position in it."""

    def found(rows: Indices) -> Indices:
        rows = np.asarray(rows)
        places = np.flatnonzero(rows) if rows.dtype == bool else rows
        return np.flatnonzero(np.isin(sample["position"], places))

    return _usable(sample, [(found(train), found(test)) for train, test in splits])


def _usable(sample: Block, folds: Folds) -> Folds:
    """The folds that keep events and other rows on their training side."""
    return [(a, b) for a, b in folds if len(b) and 0 < sample.event[a].sum() < len(a)]
