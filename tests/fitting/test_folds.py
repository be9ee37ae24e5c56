"""The laws of folds."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rareratio.fitting.folds import draw_folds


@settings(max_examples=40, derandomize=True, deadline=None)
@given(seed=st.integers(0, 99), count=st.integers(2, 6), size=st.integers(1, 5))
def test_folds_share_out_the_rows_and_the_events_and_keep_clusters_whole(seed, count, size):
    cluster = np.arange(40).repeat(size)
    event = (np.random.default_rng(seed).random(40) < 0.3)[cluster]
    folds = draw_folds(event, count, seed, None if size == 1 else cluster)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(event)))
    assert np.ptp([event[test].sum() for _, test in folds]) <= size
    for train, test in folds:
        assert len(train) + len(test) == len(event)
        assert not np.intersect1d(cluster[train], cluster[test]).size
