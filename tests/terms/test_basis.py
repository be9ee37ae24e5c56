import numpy as np
import pytest
from numpy.testing import assert_allclose

from rareratio.numerics.rows import Block
from rareratio.tables.schema import Term
from rareratio.terms.basis import BASES, Basis
from rareratio.terms.names import named_terms
from rareratio.terms.standard import StandardColumns


def numbers(width):
    return [Term(f"x{j}", f"x{j}", "number", 0.0, 1.0) for j in range(width)]


def fitted(kind, x, event):
    sample = Block(x, event)
    basis = Basis.fit(kind, sample, numbers(x.shape[1]))
    return basis.with_bumps(sample) if kind == "kernel" else basis


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    zeros = rng.lognormal(size=400) * (rng.random(400) < 0.3)
    columns = [rng.normal(size=400), rng.lognormal(size=400), zeros, rng.integers(0, 2, 400)]
    return np.column_stack([*columns, rng.integers(0, 4, 400)]), np.arange(400) < 200


@pytest.mark.parametrize("kind", BASES)
def test_the_score_is_the_matrix_times_the_slopes(kind, table):
    basis = fitted(kind, *table)
    slopes, x = np.random.default_rng(1).normal(size=basis.n_terms), table[0] * 1.3
    assert_allclose(basis.score(x, slopes), basis(x) @ slopes, atol=1e-8)
    assert len(named_terms(basis, numbers(5))[0]) == basis.n_terms


@pytest.mark.parametrize("kind", BASES)
def test_units_do_not_change_the_span_or_the_prior(kind, table):
    x, event = table
    plain, scaled = (fitted(kind, z, event)(z) for z in (x, x * [1e9, 1e-9, 7, 3, 1e3]))
    assert_allclose(scaled @ scaled.T, plain @ plain.T, atol=1e-6)


def test_no_block_is_much_larger_than_another(table):
    basis = fitted("kernel", *table)
    variances = basis(table[0]).var(axis=0)
    sizes = [variances[span].sum() for span in basis.spans]
    assert 0.3 < min(sizes) < max(sizes) < 1.5


def test_splines_are_flat_beyond_the_rows(table):
    basis = fitted("kernel", *table)
    assert_allclose(basis(np.full((1, 5), 1e100)), basis(np.full((1, 5), 1e3)))


def test_a_wide_table_keeps_the_pair_and_the_curve_that_matter():
    x, event = np.random.default_rng(0).normal(size=(2000, 80)), np.arange(2000) < 1000
    x[event, 71] = 0.6 * x[event, 13] + 0.8 * x[event, 71]
    x[event, 55] *= 0.6
    basis = fitted("spline", x, event)
    kept = {(block.kind, block.columns) for block in basis.blocks}
    assert {("pair", (13, 71)), ("smooth", (55,))} <= kept
    assert basis.left_out["pair"] == 80 * 79 // 2 - sum(kind == "pair" for kind, _ in kept)


def test_an_outlier_is_clipped_but_a_common_extreme_is_not():
    rng = np.random.default_rng(0)
    stray, spike = rng.normal(size=(2, 1000))
    stray[0], spike[:100] = 1e9, -999
    columns = StandardColumns.fit(Block(np.column_stack([stray, spike]), spike > 0), tame=True)
    assert columns.high[0] == pytest.approx(np.sort(stray)[-6:-1].mean())
    assert columns.warps[0].kind == "identity"
    assert columns.low[1] == -999
