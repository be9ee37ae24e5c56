"""The rows that a long table is tuned on stand for all of them."""

import numpy as np
import pytest
from scipy import special

from rareratio.fitting.informative import informative_rows
from rareratio.numerics.rows import Block
from rareratio.tables.schema import Term
from rareratio.terms.variables import Variables


def drawn(sample):
    terms = [Term(name, name, "number", 0.0, 1.0) for name in "ab"]
    return informative_rows(sample, Variables.of(sample, terms))[0]


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    x, offset = rng.normal(size=(30_000, 2)), rng.normal(3, 1, 30_000)
    risk = special.expit(-9 + x[:, 0] ** 2 / 2 + x[:, 1] + offset)
    return Block(x, rng.random(len(x)) < risk, offset=offset, values={"risk": risk})


def test_few_rows_keep_every_event_and_add_little_noise(problem):
    few = drawn(problem)
    assert len(few) < len(problem) / 5
    assert few.weights[few.event].tolist() == [1] * problem.event.sum()
    assert few.weights.sum() == pytest.approx(len(problem), rel=0.05)
    residuals = few.event - few["risk"]
    variance = ((few.weights * residuals) ** 2).sum()
    assert variance < 1.15 * ((problem.event - problem["risk"]) ** 2).sum()


def test_rows_that_count_for_many_events_are_all_kept(problem):
    assert len(drawn(problem.scaled(np.array([50.0, 50.0])))) == len(problem)
