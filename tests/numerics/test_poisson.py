import numpy as np
import pytest
from numpy.testing import assert_allclose

from rareratio import copulas
from rareratio.numerics.poisson import PoissonProcess, balanced, with_quadrature
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.theory.limit import Limit

LIMITS = [Limit(), Limit(1.5, copulas.Gumbel(2)), Limit((0.5, 2.0), copulas.Galambos(1.0))]
BLOCK = Block(np.zeros((6, 0)), np.arange(6) % 2 == 0)


@pytest.mark.parametrize("saturation", [np.inf, 3.0])
@pytest.mark.parametrize("limit", LIMITS, ids=repr)
def test_derivatives_match_differences(limit, saturation):
    loss, z = PoissonProcess(limit, saturation), np.random.default_rng(0).uniform(-1, 0.5, (6, 2))
    here = loss.log_likelihood(z, BLOCK, 2)
    for k, step in enumerate(1e-6 * np.eye(2)):
        up, down = (loss.log_likelihood(z + sign * step, BLOCK, 1) for sign in (1, -1))
        assert_allclose((up.value - down.value) / 2e-6, here.gradient[:, k], atol=1e-7)
        assert_allclose((up.gradient - down.gradient) / 2e-6, here.hessian[:, k], atol=1e-6)


def test_no_row_may_pass_the_pole_of_a_heavy_tail():
    values = PoissonProcess(Limit(2.0)).log_likelihood(np.full((6, 1), 1.5), BLOCK, 2).value
    assert (values == -np.inf).all()


def test_saturation_bounds_what_an_event_gains():
    values = PoissonProcess(saturation=4).log_likelihood(np.full((6, 1), 500.0), BLOCK, 0).value
    assert_allclose(values[BLOCK.event], 0, atol=1e-100)


def test_events_join_the_quadrature_and_still_count_once():
    x, event = np.arange(3.0)[:, None], np.array([True, False, False])
    block = with_quadrature(
        Block(x, event, np.array([2.0, 1, 1])).carrying(quadrature_weight=np.array([5.0, 0, 10]))
    )
    assert block.x[:, 0].tolist() == [0, 0, 2]
    assert block.event.tolist() == [True, False, False]
    assert block.weight.tolist() == [2, 10, 10]
    assert_allclose(balanced(MemoryRows(block)).collect().weight, [2, 1, 1])
