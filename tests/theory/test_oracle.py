"""The models against values computed from the definitions with 70 digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rareratio import DetectableModel, copulas, links, predictors
from tests import shared
from tests.theory.cases import amh, fgm

LINKS = {"student": links.StudentT, "gev": links.GEV, "tlogistic": links.TLogistic}
FAMILIES = {
    "logsumexp": predictors.LogSumExp,
    "independence": copulas.Independence,
    "comonotone": copulas.Comonotone,
    "gumbel": copulas.Gumbel,
    "nested_gumbel": copulas.NestedGumbel,
    "tawn": copulas.Tawn,
    "marshall_olkin": lambda w: copulas.Tawn(np.inf, w),
    "galambos": copulas.Galambos,
    "husler_reiss": copulas.HuslerReiss,
    "clayton": copulas.Clayton,
    "frank": copulas.Frank,
    "joe": copulas.Joe,
    "nelsen12": copulas.Nelsen12,
    "gaussian": copulas.Gaussian,
}
WRITTEN_BY_USERS = {"amh": amh, "fgm": fgm}


@pytest.fixture(scope="module")
def oracle():
    return shared.reference("theory_oracle")


def link_of(case):
    name = case["link"]
    return LINKS[name](case["link_param"]) if name in LINKS else links.resolve(name)


def rows_of(cases, family):
    """The case, the combiner, the scores and the answers of each of a family's rows."""
    make = (FAMILIES | WRITTEN_BY_USERS)[family]
    rows = [
        (
            case,
            make(**{k: v[: len(z)] if k == "w" else v for k, v in case["params"].items()}),
            z,
            rest,
        )
        for case in cases
        if case["family"] == family
        for z, *rest in case["rows"]
    ]
    assert rows
    return rows


@pytest.mark.parametrize("family", FAMILIES)
def test_log_probabilities_and_predictors(oracle, family):
    rtol = 1e-9 if family == "gaussian" else 1e-11
    for case, combine, z, (q, *logs) in rows_of(oracle["values"], family):
        model = DetectableModel(link_of(case), combine)
        with np.errstate(all="raise"):
            found = [model.log_prob([z])[0], model.log_prob_complement([z])[0]]
            probability, predictor = model.prob([z]), model.predictor([z])
        where = f"{model} at {z}"
        assert_allclose(found, np.array(logs, dtype=float), rtol, 1e-300, err_msg=where)
        assert_allclose(probability, np.exp(float(logs[0])), 1e-9, 1e-300, err_msg=where)
        if q is not None:
            assert_allclose(predictor, float(q), 1e-9, 1e-9, err_msg=where)


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"gaussian"}))
def test_p20_log_prob_of_rare_events_has_thirteen_digits(oracle, family):
    for case, combine, z, (_, log_prob, _) in rows_of(oracle["values"], family):
        if float(log_prob) < np.log(0.5):
            model = DetectableModel(link_of(case), combine)
            assert_allclose(model.log_prob([z]), float(log_prob), 1e-13, err_msg=f"{model} at {z}")


@pytest.mark.parametrize("family", WRITTEN_BY_USERS)
def test_copulas_written_by_users(oracle, family):
    for case, combine, z, (_, *logs) in rows_of(oracle["values"], family):
        if max(z) < 3:
            model = DetectableModel(link_of(case), combine)
            found = [model.log_prob([z])[0], model.log_prob_complement([z])[0]]
            # In the tail, u itself holds only seven digits of 1 - u.
            assert_allclose(found, logs, 1e-9 if max(z) > -10 else 1e-6, err_msg=f"{case} at {z}")


@pytest.mark.parametrize("family", FAMILIES | WRITTEN_BY_USERS)
def test_limits(oracle, family):
    with_index = {1: links.Logit(), 2: links.Cauchit(), 0.75: links.GEV(-0.25)}
    for case, combine, z, (intensity,) in rows_of(oracle["limits"], family):
        limit = DetectableModel(with_index[case["q"]], combine).limit()
        assert limit.q == case["q"]
        rtol = 1e-6 if family in WRITTEN_BY_USERS else 1e-13
        assert_allclose(limit.intensity([z]), float(intensity), rtol)


def test_normalising_constants(oracle):
    for case in oracle["normalising"]:
        link = link_of(case)
        limit = DetectableModel(link).limit()
        assert limit.q == case["q"]
        for n, centre, scale, z, scaled, intensity, quantile in case["rows"]:
            assert_allclose(limit.normalising(n), [centre, scale], 1e-13)
            assert_allclose(limit.intensity([[z]]), intensity, 1e-14)
            # SciPy 1.16 gives Student's quantile to 11 digits.
            assert_allclose(link.quantile(1 / n), quantile, 1e-10)
            if n <= 1e4 or link.q >= 1:  # beside the end of a support, c + d z rounds
                assert_allclose(n * link.cdf(centre + scale * z), scaled, 1e-10)
