"""Which label is the event, and what else comes with each row."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

from rareratio import InputError
from rareratio.tables.intake import load
from rareratio.tables.outcome import event_outcome, target_outcome

X = np.arange(4.0)[:, None]


def loaded(y, event=None, **per_row):
    return load(X, y, partial(event_outcome, event=event), **per_row)


@pytest.mark.parametrize(
    ("y", "label"),
    [
        ([1, 1, 0, 1], 1),
        ([1.0, 1.0, -1.0, 1.0], 1),
        ([True, True, False, True], True),
        (["Yes", "Yes", "No", "Yes"], "Yes"),
        (["fraud", "ok", "ok", "ok"], "fraud"),
        ([2, 2, 1, 2], 1),
    ],
)
@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        pl.Series,
        pd.Categorical,
        partial(pd.Series, dtype=object),
        lambda y: pd.Series(y).convert_dtypes(),
    ],
)
def test_the_event_is_the_affirmative_label_or_else_the_rarer(form, y, label):
    data = loaded(form(y))
    assert data.outcome.label == label
    assert data.outcome.classes.tolist() == sorted(set(y))
    assert data.rows.collect().event.tolist() == [value == label for value in y]


def test_the_event_can_be_named_in_any_spelling_of_a_number():
    assert loaded([0.0, 1.0, 1.0, 1.0], event="0").outcome.label == 0
    with pytest.raises(InputError, match="event='maybe' is not among the labels 'no', 'yes'"):
        loaded(["no", "yes"] * 2, event="maybe")


def test_a_third_label_without_weight_is_as_good_as_absent():
    assert loaded([0, 1, 2, 0], sample_weight=[1, 1, 0, 1]).outcome.classes.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("y", "per_row", "message"),
    [
        ([0, 0, 0, 0], {}, "only one class, 0"),
        ([0, 1, 0, 0], {"sample_weight": [1, 0, 1, 1]}, "only one class, 0"),
        (["a", "b", "c", "a"], {}, "values 'a', 'b', 'c'"),
        ([0.1, 0.2, 0.3, 0.4], {}, "continuous"),
        ([0, 1, np.nan, 0], {}, "first in row 2"),
        (pl.Series(["a", "b", None, "a"]), {}, "first in row 2"),
        (pd.Series([True, False, None, True], dtype="boolean"), {}, "first in row 2"),
        ([0, 1], {}, "y has 2 values, but X has 4 rows"),
        (np.ones((4, 2)), {}, "use fit_samples"),
        ("event", {}, "not a column's name"),
        ([0, 1, 0, 1], {"sample_weight": 0}, "Every sample weight is zero"),
        ([0, 1, 0, 1], {"offset": [0, np.inf, 0, 0]}, "offset must be finite, but row 1"),
        ([0, 1, 0, 1], {"cluster": ["a", "b", None, "a"]}, "cluster is missing in row 2"),
        ([0, 1, 0, 1], {"cluster": [1, 2]}, "one label for each of 4 rows"),
    ],
)
def test_errors_say_what_was_found(y, per_row, message):
    with pytest.raises(InputError, match=message):
        loaded(y, **per_row)


def test_the_target_is_the_larger_number_and_text_must_be_named():
    assert target_outcome({5: 9.0, 2: 1.0}, None).label == 5
    assert target_outcome({"new": 1.0, "old": 1.0}, "new").label == "new"
    with pytest.raises(InputError, match="target_label="):
        target_outcome({"new": 1.0, "old": 1.0}, None)
