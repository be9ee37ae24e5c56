"""Laws that every link obeys."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from rareratio import InputError, links
from tests.theory.cases import LINKS, each_link, quick

PROBABILITIES = np.array([1e-6, 1e-3, 0.1, 0.4, 0.6, 0.9, 0.999])


def test_the_shared_laws_cover_every_link():
    covered = {type(link).__name__ for link in LINKS}
    assert covered == {kind.__name__ for kind in links.Link.__subclasses__()}


@pytest.mark.parametrize(
    ("link", "law"),
    [
        (links.Logit(), stats.logistic()),
        (links.CLogLog(), stats.gumbel_l()),
        (links.LogLog(), stats.gumbel_r()),
        (links.Probit(), stats.norm()),
        (links.Cauchit(), stats.cauchy()),
        (links.StudentT(1), stats.cauchy()),
        (links.StudentT(2.5), stats.t(2.5)),
        (links.GEV(0), stats.gumbel_l()),
        (links.GEV(-0.5), stats.weibull_min(2, loc=-2, scale=2)),
        (links.TLogistic(1), stats.logistic()),
        (links.Uniform(), stats.uniform(-1, 2)),
    ],
)
def test_links_match_scipy(link, law):
    z = np.linspace(-4.05, 4.05, 500)
    assert_allclose(link.cdf(z), law.cdf(z), 1e-11)
    assert_allclose(np.exp(link.log_sf(z)), law.sf(z), 1e-11)
    assert_allclose(np.exp(link.log_pdf(z)), law.pdf(z), 1e-11)
    assert_allclose(link.quantile(PROBABILITIES), law.ppf(PROBABILITIES), 1e-9)


@each_link()
@quick
@given(st.floats(-7, -0.001))
def test_the_quantile_inverts_the_link(link, power):
    assert_allclose(link.cdf(link.quantile(10**power)), 10**power, 1e-8)


@each_link([link for link in LINKS if link.support[0] == -np.inf] + [links.StudentT(300)])
@pytest.mark.parametrize("z", [-30.0, -700.0])
def test_scores_come_back_from_the_far_tail(link, z):
    assert_allclose(link.score(link.log_cdf(z), link.log_sf(z)), z, 1e-11)


@each_link()
def test_the_density_and_its_derivatives(link):
    z, step = link.quantile(PROBABILITIES[1:]), 1e-7

    def slope(function):
        width = step * (1 + np.abs(z))
        return (function(z + width) - function(z - width)) / (2 * width)

    first, second = link.log_pdf_derivatives(z)
    assert_allclose(np.exp(link.log_pdf(z)), slope(link.cdf), 1e-5)
    assert_allclose(first, slope(link.log_pdf), 1e-5, 1e-7)
    assert_allclose(second, slope(lambda at: link.log_pdf_derivatives(at)[0]), 1e-5, 1e-7)


@each_link()
def test_the_ends(link):
    assert_allclose(link.quantile([0, 1]), link.support)
    z = np.array([-np.inf, -1.7e308, -1e200, 1e200, 1.7e308, np.inf])
    assert_allclose(link.cdf(z), [0, 0, 0, 1, 1, 1], atol=1e-100)
    assert not np.isnan([link.log_pdf(z), *link.log_pdf_derivatives(z.clip(-1e308, 1e308))]).any()
    assert np.isnan([link.cdf(np.nan), link.log_cdf(np.nan), link.log_sf(np.nan)]).all()


@pytest.mark.parametrize(
    ("link", "errors"),
    [
        (links.Logit(), [2e-2, 2e-4, 2e-8]),
        (links.CLogLog(), [8e-3, 8e-5, 8e-9]),
        (links.Probit(), [0.16, 0.11, 0.077]),
        (links.LogLog(), [0.090, 0.044, 0.022]),
        (links.Cauchit(), [1e-3, 1e-7, 0]),
        (links.StudentT(4), [0.36, 0.048, 5e-4]),
        (links.GEV(0.25), [9e-3, 9e-5, 9e-9]),
        (links.TLogistic(1.5), [2e-3, 2e-6, 2e-12]),
        (links.Uniform(), [0, 0]),
    ],
)
def test_p19_each_link_tends_to_its_q_exponential(link, errors):
    z = np.array([-0.9, -0.5, 0, 0.5])
    for n, error in zip((1e2, 1e4, 1e8), errors, strict=False):
        centre, scale = link.normalising(n)
        found = np.abs(n * link.cdf(centre + scale * z) / links.exp_q(z, link.q) - 1).max()
        assert_allclose(found, error, 0.35, 1e-11 * (error == 0))  # most have one digit


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: links.resolve("logistic"), "one of 'logit'"),
        (lambda: links.resolve(links.Logit), "an object such as"),
        (lambda: links.StudentT(0), "df must be"),
        (lambda: links.TLogistic(-1), "t must be"),
        (lambda: links.GEV(np.nan), "xi must be"),
        (lambda: links.Logit().quantile(1.5), "between 0 and 1"),
        (lambda: links.Probit().normalising(1), "n must be"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
