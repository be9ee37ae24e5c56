"""The laws of row blocks, in memory and on Dask."""

from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rareratio.numerics.partitions import rows_of
from rareratio.numerics.rows import Block, add, even_slices, map_rows
from rareratio.tables.moments import Moments

N_ROWS = 100_000
RNG = np.random.default_rng(0)
X = np.column_stack([np.arange(N_ROWS), RNG.normal(1e9, 1, N_ROWS)])
EVENT, WEIGHT = RNG.random(N_ROWS) < 0.01, RNG.uniform(0, 2, N_ROWS)


@pytest.fixture(params=["memory", "dask"])
def rows(request):
    x = X if request.param == "memory" else da.from_array(X, ((0, 70_000, 5, 0, 29_995), 1))
    with dask.config.set(scheduler="synchronous"):
        rows = rows_of(x, False, weight=WEIGHT, marked=EVENT, depth=-X[:, 0])
        yield rows.map(lambda block: replace(block, event=block["marked"] > 0))


def test_a_pass_sees_every_row_once_in_order_with_what_it_carries(rows):
    whole = rows.collect()
    assert_array_equal(whole.x, X)
    assert_array_equal([whole.event, whole.weight, whole["depth"]], [EVENT, WEIGHT, -X[:, 0]])
    keys = rows.sum(lambda block: [block.key])
    assert len(set(keys)) == len(keys) > 1


def test_totals(rows):
    assert len(rows) == N_ROWS
    assert_array_equal(rows.totals.count, np.bincount(EVENT))
    assert_allclose(rows.totals.weight, np.bincount(EVENT, WEIGHT))


def test_moments_keep_their_digits_far_from_zero(rows):
    mean = np.average(X - X[0], 0, WEIGHT)
    assert_allclose(Moments.of(rows).sd ** 2, np.average((X - X[0] - mean) ** 2, 0, WEIGHT), 1e-6)


@pytest.mark.parametrize("keep", [False, True])
def test_maps_compose_and_reach_the_totals_and_the_preview(rows, keep):
    rows.preview(1)
    events = rows.map(lambda block: block.take(block.event), keep=keep)
    doubled = events.map(lambda block: replace(block, x=2 * block.x), keep=keep)
    assert_array_equal(doubled.collect().x, 2 * X[EVENT])
    assert doubled.totals.count.tolist() == [0, EVENT.sum()]
    assert np.isin(doubled.preview(5_000).x[:, 0], 2 * X[EVENT, 0]).all()
    assert len(rows) == N_ROWS


def test_a_map_that_keeps_the_totals_needs_no_pass_for_them(rows):
    assert len(rows.map(lambda block: 1 / 0, same_totals=True)) == N_ROWS


def test_a_sample_is_seeded_and_stands_for_all_rows(rows):
    sample = rows.sample(10_000, 5_000, seed=1)
    assert_array_equal(sample.x[sample.event], X[EVENT])
    assert len(sample) - EVENT.sum() == pytest.approx(5_000, rel=0.06)
    assert sample.weights @ sample.x[:, 0] == pytest.approx(WEIGHT @ X[:, 0], rel=0.06)
    assert_array_equal(rows.sample(10_000, 5_000, seed=1).x, sample.x)
    assert not np.array_equal(rows.sample(10_000, 5_000, seed=2).x, sample.x)


@pytest.mark.parametrize("size", [1, 50, 2_000])
def test_a_preview_has_roughly_the_size_asked_for(rows, size):
    assert size <= len(rows.preview(size)) <= 2 * size + 8


@pytest.mark.parametrize("n_rows", [0, 1, 2_047, 49_153, 1_000_003])
@pytest.mark.parametrize("width", [0, 7, 100_000])
def test_slices_cover_the_rows_exactly(n_rows, width):
    slices = even_slices(n_rows, width)
    assert [rows.start for rows in slices] + [n_rows] == [0] + [rows.stop for rows in slices]


def test_mapped_rows_are_stacked_in_order():
    assert_array_equal(map_rows(lambda rows: X[rows] + 1, X), X + 1)


def test_results_add_by_structure():
    assert add((1, None, [1], (2, None)), (2, 5, [2], (3, None))) == (3, 5, [1, 2], (5, None))


def test_drawn_rows_weigh_the_inverse_of_their_chance():
    block = Block(X[:3], EVENT[:3], np.array([1.0, 2.0, 3.0]))
    assert block.drawn(np.array([0, 2]), np.array([0.5, 0.1])).weights.tolist() == [2, 30]
