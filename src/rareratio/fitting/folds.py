"""Cross-validation folds of a sample. Each keeps events and non-events on its training side."""

from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from rareratio.base.checks import check_count
from rareratio.base.types import Indices
from rareratio.numerics.rows import Block

Folds = Sequence[tuple[Indices, Indices]]

#: With fewer events than this, there are more folds, and they are drawn again.
_ENOUGH_EVENTS = 180


def drawn_folds(sample: Block, count: int | None, seed: int) -> Folds:
    """Stratified folds that keep each cluster together. With too few events there are none."""
    rarer = min(len(sample.event_rows), len(sample) - len(sample.event_rows))
    usual = 3 if rarer >= _ENOUGH_EVENTS else 5
    count = min(usual if count is None else check_count("cv", count, 2), rarer)
    splitter, groups = StratifiedKFold, {}
    if sample.cluster is not None:
        splitter, groups = StratifiedGroupKFold, {"groups": sample.cluster}
        count = min(count, len(np.unique(sample.cluster)))
    folds: list[tuple[Indices, Indices]] = []
    for repeat in range(np.clip(_ENOUGH_EVENTS // max(rarer, 1), 1, 3) if count > 1 else 0):
        drawn = splitter(count, shuffle=True, random_state=seed + repeat)
        folds += drawn.split(sample.event, sample.event, **groups)
    return _usable(sample, folds)


def given_folds(sample: Block, splits: Folds) -> Folds:
    """Splits of a table, as splits of a sample whose `cluster` is each row's place in the table."""

    def found(rows: Indices) -> Indices:
        assert sample.cluster is not None
        rows = np.asarray(rows)
        places = np.flatnonzero(rows) if rows.dtype == bool else rows
        return np.flatnonzero(np.isin(sample.cluster, places))

    return _usable(sample, [(found(train), found(test)) for train, test in splits])


def _usable(sample: Block, folds: Folds) -> Folds:
    return [(a, b) for a, b in folds if len(b) and 0 < sample.event[a].sum() < len(a)]
