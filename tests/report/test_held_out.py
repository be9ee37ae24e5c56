import numpy as np

from rareratio.report.held_out import HoldOut


def overlap_of(groups):
    return lambda train, test: np.isin(groups[test], groups[train]).astype(float)


def test_each_row_is_predicted_once_and_never_from_its_own_cluster():
    cluster, event = np.arange(300) // 3, np.arange(300) % 7 == 0
    found = HoldOut(5, 0, cluster).run({"seen": overlap_of(cluster)}, event, np.ones(300), 2)
    assert sorted(found.rows) == list(range(300))
    assert not found.predictions["seen"].any()


def test_a_large_table_runs_only_the_folds_that_it_needs():
    rows = np.arange(20_000)
    found = HoldOut(5, 0).run({"seen": overlap_of(rows)}, rows % 10 == 0, np.ones(20_000), 100)
    assert (found.how, found.event.sum()) == ("2 of 5 folds", 800)


def test_too_few_events_give_no_figures():
    rows = np.arange(100)
    assert HoldOut(5, 0).run({"seen": overlap_of(rows)}, rows < 4, np.ones(100), 2) is None
