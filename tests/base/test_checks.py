"""Argument checks name the argument and the value found."""

import numpy as np
import pytest

from rareratio.base import checks
from rareratio.base.errors import InputError, RareRatioWarning, warn
from rareratio.base.findings import Finding


@pytest.mark.parametrize("value", [-0.1, 1.1, np.nan, np.inf, True, "0.5", None])
def test_a_number_out_of_range_or_of_another_type(value):
    with pytest.raises(InputError, match=r"rate must be a number in \[0, 1\]; got "):
        checks.check_number("rate", value, 0, 1)


def test_strict_bounds_leave_the_ends_out():
    assert checks.check_number("rate", np.int8(1), 0, 1) == 1.0
    with pytest.raises(InputError, match=r"\(0, 1\); got 1"):
        checks.check_number("rate", 1, 0, 1, strict=True)


@pytest.mark.parametrize("value", [0, 2.0, True, "2"])
def test_a_count_is_whole_and_positive(value):
    with pytest.raises(InputError, match="cv must be a whole number of at least 1"):
        checks.check_count("cv", value)


def test_a_choice_is_not_met_by_an_equal_value_of_another_type():
    assert checks.check_choice("mode", True, ("auto", True)) is True
    for value in (1, np.ones(2)):
        with pytest.raises(InputError, match="mode must be one of 'auto', True"):
            checks.check_choice("mode", value, ("auto", True))


def test_a_missing_column_gets_a_suggestion_or_a_list():
    with pytest.raises(InputError, match="Did you mean 'Weight'"):
        checks.check_column("wieght", ["Weight", "age"])
    with pytest.raises(InputError, match="It has 'Weight', 'age'"):
        checks.check_column("zzz", ["Weight", "age"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2], r"shape is \(2,\)"),
        ([1, np.nan, 1], "row 1 is nan"),
        ([1, 1, -2], "row 2 is -2"),
        ("abc", "numbers"),
    ],
)
def test_weights(values, message):
    assert checks.check_weights("w", 2, 3).tolist() == [2, 2, 2]
    with pytest.raises(InputError, match=f"w must .*{message}"):
        checks.check_weights("w", values, 3)


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.default_rng])
def test_a_generator_gives_a_repeatable_seed(kind):
    assert checks.check_seed(kind(1)) == checks.check_seed(kind(1)) != checks.check_seed(kind(2))


def test_a_warning_points_at_the_caller():
    with pytest.warns(RareRatioWarning) as caught:
        assert warn(Finding("doubt", "Careful.")) == "Careful."
    assert caught[0].filename == __file__
