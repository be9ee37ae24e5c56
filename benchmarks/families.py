"""What each copula family costs in a fit, beside LogSumExp: python -m benchmarks.families.

Each family is fitted to 100,000 x 12 rows simulated from it, with about 2% events, once with three
named groups of four columns and once with three free components. LogSumExp is fitted to the same
rows in the same run.
"""

import sys
import warnings
from functools import partial

import numpy as np

from benchmarks.harness import race, show
from rareratio import DetectableClassifier, DetectableModel, copulas

ROWS, COLUMNS = 100_000, 12
FAMILIES = [
    copulas.Independence(),
    copulas.Comonotone(),
    copulas.Gumbel(2),
    copulas.NestedGumbel(1.5, 3),
    copulas.Tawn(2, [0.75, 0.4, 0.5]),
    copulas.Galambos(1),
    copulas.HuslerReiss(1),
    copulas.Clayton(2),
    copulas.Frank(5),
    copulas.Joe(2),
    copulas.Nelsen12(2),
]


def simulate(family, n_groups):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, COLUMNS))
    columns = np.arange(COLUMNS).reshape(n_groups, -1)
    slopes = rng.choice([-1, 1], COLUMNS) * rng.uniform(0.5, 1, COLUMNS)
    z = np.column_stack([x[:, group] @ slopes[group] - 6 for group in columns])
    groups = {f"group {k}": group.tolist() for k, group in enumerate(columns)}
    return x, DetectableModel("logit", family).simulate(z, 1), groups


def measure(family, repeats):
    n_groups = 2 if isinstance(family, copulas.HuslerReiss) else 3
    x, y, named = simulate(family, n_groups)
    record = {"family": type(family).__name__, "K": n_groups}
    for kind, groups in {"named": named, "free": n_groups}.items():
        fits = {
            name: partial(DetectableClassifier(groups, combine=combine).fit, x, y)
            for name, combine in {"family": family, "LogSumExp": None}.items()
        }
        seconds, _ = race(fits, repeats, pause=0)
        record[f"{kind}: s"] = seconds["family"]
        record[f"{kind}: / LogSumExp"] = seconds["family"] / seconds["LogSumExp"]
    return record


def main():
    warnings.simplefilter("error")  # a fit that did not converge must not count
    records = [measure(family, repeats=5) for family in FAMILIES]
    show("Families with a closed form (target: at most 3 times LogSumExp)", records)
    if "--quick" not in sys.argv:
        show("By quadrature", [measure(copulas.Gaussian(0.5), repeats=1)])


if __name__ == "__main__":
    main()
