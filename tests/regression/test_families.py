"""Every link and family, fitted through the one solver to data simulated from it."""

import numpy as np
import pytest

from rareratio import DetectableClassifier, DetectableModel, copulas, links, predictors
from tests.theory.cases import COPULAS, LINKS, PREDICTORS, USER_DEFINED, each_combiner, each_link

pytestmark = pytest.mark.filterwarnings("error")


def check_recovery(link, combine, n_groups, rows=12_000):
    """Each group has two columns, which move its probability between about 0.003 and 0.3."""
    model = DetectableModel(link, combine)
    low, high = np.transpose([g.quantile([0.003, 0.3]) for g in model.group_links(n_groups)])
    low = np.maximum(low, high - 6)  # a heavy tail would spread the events too thinly
    intercepts, slopes = (low + high) / 2, np.outer((high - low) / 2, [0.7, -0.3])
    x = np.random.default_rng(0).uniform(-1, 1, (rows, n_groups, 2))
    y = model.simulate(intercepts + (x * slopes).sum(axis=2), 1)
    groups = {f"group {k}": [2 * k, 2 * k + 1] for k in range(n_groups)}
    clf = DetectableClassifier(groups, link, combine, n_starts=1).fit(x.reshape(rows, -1), y)
    own = np.repeat(np.eye(n_groups, dtype=bool), 2, axis=1)
    assert (np.abs(clf.coef_[own] - slopes.ravel()) < 4 * clf.coef_se_[own]).all()
    assert (np.abs(clf.intercept_ - intercepts) < 4 * clf.intercept_se_).all()
    assert np.median(clf.coef_se_[own][::2] / slopes[:, 0]) < 0.6, (
        "errors so wide would prove nothing"
    )


@each_combiner(COPULAS + PREDICTORS + USER_DEFINED)
def test_each_family_is_recovered(combine, n_groups):
    by_quadrature = isinstance(combine, copulas.Gaussian)
    check_recovery("logit", combine, n_groups, 4_000 if by_quadrature else 12_000)


@each_link(LINKS)
@each_combiner([(predictors.LogSumExp(3), 2), (copulas.Gumbel(2), 2), (copulas.Frank(3), 1)])
def test_each_link_is_recovered(link, combine, n_groups):
    check_recovery(link, combine, n_groups)


def test_a_link_for_each_group_is_recovered():
    check_recovery(["logit", links.GEV(0.25), "probit"], copulas.Clayton(1), 3)
