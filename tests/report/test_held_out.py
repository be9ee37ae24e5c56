import numpy as np

from rareratio.report.held_out import HoldOut


def held_out(event, marks, width=2, **per_row):
    """For each held-out row, whether its mark was among those of the training rows."""
    plan = HoldOut.of(np.arange(len(event))[:, None], event, 5, 0, **per_row)
    seen = {"seen": lambda train, test: np.isin(marks[test], marks[train.rows]) / 1.0}
    return plan.run(seen, per_row.get("sample_weight", np.ones(len(event))), width)


def test_each_row_is_predicted_once_and_never_from_its_own_cluster():
    cluster, event = np.arange(300) // 3, np.arange(300) % 7 == 0
    found = held_out(event, cluster, cluster=cluster)
    assert sorted(found.rows) == list(range(300))
    assert not found.predictions["seen"].any()


def test_with_a_time_no_row_is_predicted_from_its_own_day_or_a_later_one():
    day, event = np.arange(300) // 10, np.arange(300) % 7 == 0
    plan = HoldOut.of(day[:, None], event, 3, 0, time=day)
    lead = {"lead": lambda train, test: day[test] - day[train.rows].max()}
    found = plan.run(lead, np.ones(300), 1)
    assert found.predictions["lead"].min() == 1
    assert 100 < len(found.rows) < 160


def test_a_large_table_runs_only_the_folds_that_it_needs():
    rows = np.arange(20_000)
    found = held_out(rows % 10 == 0, rows, 100)
    assert (found.how, found.event.sum()) == ("2 of 5 folds", 800)


def test_too_few_events_give_no_figures():
    rows = np.arange(100)
    assert held_out(rows < 4, rows) is None
