import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from rareratio.fitting.block_prior import Candidates, SparsePrior
from rareratio.fitting.evidence import fit_evidence
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.poisson import PoissonProcess
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.tables.schema import Term
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import Product

LOSS = TwoSampleLogistic()


def fit(kind, sample, loss=LOSS):
    terms = [Term(str(j), str(j), "number", 0.0, 1.0) for j in range(sample.x.shape[1])]
    return fit_evidence(Basis.fit(kind, sample, terms), sample, loss)


def planted(truth, n_rows, width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, width))
    return Block(x, rng.random(n_rows) < expit(truth(x)))


def test_it_finds_the_planted_blocks_and_little_else():
    def truth(x):
        return x[:, 0] + np.sin(2 * x[:, 1]) + 0.7 * x[:, 2] * x[:, 3]

    sample = planted(truth, 4000, 12)
    found = fit("spline", sample)
    effects = found.fit.basis.effects(sample, found.fit.coef[1:])
    large = {b.columns for b, e in zip(found.fit.basis.blocks, effects, strict=True) if e > 0.1}
    assert large == {(0,), (1,), (2, 3)}
    assert np.std(found.scores - truth(sample.x)) < 0.2
    assert_allclose(found.fit.score(sample.x), found.scores, atol=1e-5)


def test_noise_is_shrunk_away():
    assert fit("spline", planted(lambda x: 0 * x[:, 0], 1000, 20)).scores.std() < 0.1


def test_a_contrast_between_close_columns_is_found():
    sample = planted(lambda x: x[:, 1], 2000, 30)
    x = sample.x.copy()
    x[:, 1] = x[:, 0] + 0.1 * x[:, 1]
    assert np.corrcoef(fit("spline", Block(x, sample.event)).scores, sample.x[:, 1])[0, 1] > 0.98


def test_held_out_scores_match_refitting_without_the_row():
    sample = planted(lambda x: x @ [1.5, -1.5, 2.0], 400, 3)
    found = fit("linear", sample)
    whole = found.fit.refit(MemoryRows(sample), LOSS).score(sample.x)
    for row in np.argsort(-np.abs(found.held_out - found.scores))[:3]:
        others = MemoryRows(sample.take(np.arange(400) != row))
        change = found.fit.refit(others, LOSS).score(sample.x)[row] - whole[row]
        assert found.held_out[row] - found.scores[row] == pytest.approx(change, rel=0.15)


def test_it_works_with_a_poisson_loss():
    rng = np.random.default_rng(0)
    x, event = rng.normal(size=(5500, 4)), np.arange(5500) < 500
    x[event, 0] += 1
    found = fit("spline", Block(x, event, np.where(event, 1.0, 0.1)), PoissonProcess())
    assert np.abs(found.scores - (x[:, 0] - 0.5)).mean() < 0.1


def test_a_block_borrows_strength_from_its_kind():
    def shrunk(others):
        gradient = 10 * np.append(2.0, np.full(19, others))
        prior = SparsePrior(
            Candidates([Product("linear", (j,)) for j in range(20)], {}, np.zeros(20))
        )
        return prior.update(np.full(20, 100.0), gradient, np.ones(20))[2, 0]

    assert shrunk(0.5) < 0.15
    assert shrunk(3.0) > 0.7
