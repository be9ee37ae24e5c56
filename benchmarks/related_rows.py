"""The test of shift and the intervals for the target, when rows are not one observation each.

Run ``python -m benchmarks.related_rows [level] [means] [coverage] [cost]``.
"""

import sys
import warnings
from unittest import mock

import numpy as np
from scipy.special import expit

import rareratio as rr
from benchmarks.harness import race, show

TRIALS, INTERVAL_TRIALS, SHIFT = 1000, 150, 0.4
#: The mean of the outcome, x0 + x1^2 / 2 + x0 x2 / 2 plus noise, once x0 has moved by SHIFT.
TRUTH = SHIFT + 0.5


def people(rng, count):
    """Four standard normal columns, and the outcome's noise."""
    return rng.normal(size=(count, 5))


def copies(rng):
    """300 people, who all appear two to five times, or as often as a geometric law says."""
    times = rng.integers(2, 6) if rng.random() < 0.5 else rng.geometric(0.4, 300)
    return people(rng, 300).repeat(times, axis=0), {}


def clusters(rng):
    """100 people with 1 to 11 visits. Two columns are traits, and half of the rest is a trait."""
    person = np.arange(100).repeat(rng.integers(1, 12, 100))
    own = np.array([1, 0.5, 1, 0, 0.5])
    rows = people(rng, 100)[person] * own**0.5 + people(rng, len(person)) * (1 - own) ** 0.5
    return rows, {"cluster": person}


def design_weights(rng):
    """About 600 people. Those high in a column, or in the noise, are sampled up to tenfold."""
    rows = people(rng, 6000)
    chance = np.where(rows[:, rng.integers(5)] > 1, rng.uniform(2, 10), 1) * rng.lognormal(
        0, 0.3, 6000
    )
    kept = rng.random(6000) < (chance := np.minimum(0.1 * chance / chance.mean(), 1))
    return rows[kept], {"weight": 1 / chance[kept]}


def draw_both(design, seed, shift):
    """The arguments of `compare`, and each sample's outcome."""
    rng, given, outcomes = np.random.default_rng(seed), {}, {}
    for side, move in (("target", shift), ("source", 0)):
        rows, extras = design(rng)
        x = given[side] = rows[:, :4] + np.array([move, 0, 0, 0])
        given |= {f"{side}_{name}": values for name, values in extras.items()}
        outcomes[side] = x[:, 0] + x[:, 1] ** 2 / 2 + x[:, 0] * x[:, 2] / 2 + rows[:, 4]
    return given, outcomes


def draw(design, seed, shift):
    """The arguments of `compare`, and the source's outcome."""
    given, outcomes = draw_both(design, seed, shift)
    return given, outcomes["source"]


DESIGNS = (copies, clusters, design_weights)


def level() -> None:
    records = []
    for design in DESIGNS:
        p_values = np.array(
            [
                [
                    rr.two_sample_test(**draw(design, k, move)[0], random_state=k)
                    for move in (0, SHIFT)
                ]
                for k in range(TRIALS)
            ]
        )
        level, power = (p_values <= 0.05).mean(axis=0)
        records.append({"rows": design.__name__, "without a shift": level, "with one": power})
    show(f"Share of {TRIALS:,} trials rejected at the 5% level", records)


def mean_covers(design, seed):
    given, outcome = draw(design, seed, SHIFT)
    mean = rr.compare(**given).mean(outcome)
    return mean.low <= TRUTH <= mean.high


def means() -> None:
    rates = {d.__name__: np.mean([mean_covers(d, seed) for seed in range(TRIALS)]) for d in DESIGNS}
    show(f"Share of {TRIALS:,} 95% intervals of mean that hold the truth", [rates])


def coverage() -> None:
    """The outcome keeps its relation to the columns, so no gap remains."""
    records = []
    for design in DESIGNS:
        found = [_intervals(design, seed) for seed in range(INTERVAL_TRIALS)]
        rates = {name: np.mean([one[name] for one in found]) for name in found[0]}
        records.append({"rows": design.__name__, **rates})
    show(f"Share of {INTERVAL_TRIALS:,} 95% intervals that hold the truth", records)


def _intervals(design, seed):
    given, outcomes = draw_both(design, seed, SHIFT)
    c, (source, target) = rr.compare(**given), (outcomes[side] for side in ("source", "target"))
    risks = {f"{side}_risk": expit(given[side][:, 0] - 1) for side in outcomes}
    auc = c.performance(source > 1, **risks, target_outcome=target > 1).of("AUC")
    own = {name: given.get(name) for name in ("source_weight", "source_cluster")}
    raked = rr.rake(given["source"], {0: SHIFT, 2: 0.0}, **own)
    mean, raked_mean = c.mean(source), raked.mean(source)
    return {
        "mean": mean.low <= TRUTH <= mean.high,
        "gap": not c.gap(source, target).significant,
        "AUC": auc["low"] <= auc["observed"] <= auc["high"],
        "gap in AUC": auc["gap_low"] <= 0 <= auc["gap_high"],
        "rake": raked_mean.low <= TRUTH <= raked_mean.high,
    }


def cost() -> None:
    """Million-row fits, with the search for copies and with that switched off."""

    def unsearched(fit):
        with mock.patch("rareratio.tables.design.find_copies", return_value=None):
            return fit()

    rng, records = np.random.default_rng(0), []
    numbers = rng.normal(size=(1_000_000, 10))
    y = rng.logistic(size=len(numbers)) < numbers[:, 0] - 4
    for name, X in (("continuous", numbers), ("whole numbers", numbers.round())):
        for kind in (rr.DetectableClassifier, rr.DetectableClassifierCV, rr.DensityRatio):

            def fit(kind=kind, X=X):
                return kind().fit(X, y)

            runners = {"with": fit, "without": lambda fit=fit: unsearched(fit)}
            seconds, _ = race(runners, 1 if kind is rr.DensityRatio else 7)
            added = seconds["with"] / seconds["without"] - 1
            records.append({"columns": name, "fit": kind.__name__, **seconds, "added": added})
    show("Seconds for 1e6 x 10", records)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rr.RareRatioWarning)
    parts = {part.__name__: part for part in (level, means, coverage, cost)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
