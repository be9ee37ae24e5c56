"""The kernel estimators.

``python -m benchmarks.kernels [sums] [speed] [scale] [okuno] [accuracy] [tables]``
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage, stats

import rareratio as rr
from benchmarks.harness import peak_bytes, race, show
from benchmarks.real_scenarios import REAL_SCENARIOS
from benchmarks.scenarios import L1_FLOOR, SCENARIOS, Array, Problem
from rareratio.numerics.kernel_density import KernelSum

Method = Callable[[Problem], Array]
OKUNO = SCENARIOS["okuno"]
#: Okuno weights the rows of the conditional CDF by exp(-(difference / 0.1)^2).
CDF_BANDWIDTH = 0.1 / np.sqrt(2)


def ours(estimator: Any) -> Method:
    def method(problem: Problem) -> Array:
        estimator.set_params(categorical=list(problem.categorical) or None)
        estimator.fit_samples(target=problem.target, source=problem.source)
        return estimator.predict(problem.fresh)

    return method


def statsmodels_and_scipy(problem: Problem) -> Array:
    from statsmodels.nonparametric.kernel_density import KDEMultivariateConditional

    first, second = problem.source.T
    conditional = KDEMultivariateConditional([second], [first], "c", "c", [1e-9, CDF_BANDWIDTH])

    def transform(rows: Array) -> Array:
        return np.array(
            [stats.ecdf(first).cdf.evaluate(rows[:, 0]), conditional.cdf(*rows.T[::-1])]
        )

    return stats.gaussian_kde(transform(problem.target))(transform(problem.fresh))


def two_fft_estimates(problem: Problem) -> Array:
    """KDEpy on 256 x 256 nodes with Scott's rule, and SciPy's quickest interpolation."""
    from KDEpy import FFTKDE

    def density(rows: Array) -> Array:
        bandwidth = rows[:, 0].std() * len(rows) ** (-1 / 6)
        nodes, values = FFTKDE(bw=bandwidth).fit(rows).evaluate(256)
        places = ((problem.fresh - nodes[0]) * (255 / (nodes[-1] - nodes[0]))).T
        return ndimage.map_coordinates(values.reshape(256, 256), places, order=1, mode="nearest")

    return density(problem.target) / np.maximum(density(problem.source), 1e-12)


def densratio(name: str, problem: Problem) -> Array:
    from densratio import densratio

    np.random.seed(0)  # noqa: NPY002  (it draws its centres from the global generator)
    fit = densratio(problem.target, problem.source, method=name, verbose=False)
    return np.ravel(fit.compute_density_ratio(problem.fresh))


def side_by_side(work: str, problem: Problem, peer: Method, **methods: Any) -> list[dict[str, Any]]:
    runners = {name: partial(ours(estimator), problem) for name, estimator in methods.items()}
    seconds, ratios = race({"peer": partial(peer, problem), **runners})
    return [
        {
            "work": f"{name}, {work}",
            "ours s": seconds[name],
            "peer s": seconds["peer"],
            "times faster": seconds["peer"] / seconds[name],
            "our L1": problem.l1_error(ratios[name]),
            "peer's L1": problem.l1_error(ratios["peer"]),
        }
        for name in methods
    ]


def exact_sum(width: int) -> dict[str, Any]:
    points, queries = np.random.default_rng(0).normal(size=(2, 10_000, width))
    peer = stats.gaussian_kde(points.T)
    density = KernelSum.density(points, np.ones(len(points)), np.linalg.cholesky(peer.covariance))
    seconds, values = race(
        {"peer": lambda: peer(queries.T), "ours": lambda: np.exp(density(queries))}
    )
    return {
        "columns": width,
        "ours s": seconds["ours"],
        "SciPy s": seconds["peer"],
        "times faster": seconds["peer"] / seconds["ours"],
        "largest relative gap": np.abs(values["ours"] / values["peer"] - 1).max(),
    }


def sums() -> None:
    show("Exact kernel sum, 10,000 x 10,000", [exact_sum(2), exact_sum(10)])


def speed() -> None:
    published = rr.DirectKernelRatio.published(cdf_bandwidth=CDF_BANDWIDTH)
    rows = side_by_side(
        "10,000 a side", OKUNO(0, 10_000, 10_000), statsmodels_and_scipy, published=published
    )
    rows += side_by_side(
        "1e6 a side",
        OKUNO(0, 10**6, 10**6, fresh=500_000),
        two_fft_estimates,
        direct=rr.DirectKernelRatio(),
        indirect=rr.IndirectKernelRatio(),
    )
    for name in ("okuno", "variance", "selection"):
        problem, work = SCENARIOS[name](0, 2000, 2000, fresh=1000), f"2,000 a side, {name}"
        rows += side_by_side(work, problem, partial(densratio, "uLSIF"), ULSIF=rr.ULSIF())
        rows += side_by_side(work, problem, partial(densratio, "KLIEP"), KLIEP=rr.KLIEP())
    show("Fit and predict", rows)


def defaults() -> dict[str, Any]:
    kinds = rr.DirectKernelRatio, rr.IndirectKernelRatio, rr.KLIEP, rr.ULSIF, rr.ClassifierRatio
    return {kind.__name__: kind() for kind in kinds}


def mean_matching(problem: Problem) -> Array:
    return rr.kernel_mean_matching(target=problem.target, source=problem.source)


def scale() -> None:
    methods = {name: ours(estimator) for name, estimator in defaults().items()}
    problems = {size: OKUNO(0, size, size, fresh=size // 2) for size in (10**5, 10**6)}
    rows = []
    for name, method in {**methods, "kernel_mean_matching": mean_matching}.items():
        row: dict[str, Any] = {"method": name}
        for size, problem in problems.items():
            row[f"{size:,} s"] = race({name: partial(method, problem)}, repeats=1)[0][name]
            row[f"{size:,} MB"] = peak_bytes(partial(method, problem)) / 1e6
        rows.append(row)
    show("Two columns: fit, and predict as many rows as one sample has", rows)


def error(estimator: Any, problems: list[Problem], floor: float = 0.0) -> float:
    return stats.gmean([max(floor, p.l1_error(ours(estimator)(p))) for p in problems])


def okuno() -> None:
    """The errors here are so small that they vary twofold between seeds."""
    problems, rows = [OKUNO(seed, 10_000, 10_000, 2000) for seed in range(20)], []
    for kind in (rr.DirectKernelRatio, rr.IndirectKernelRatio):
        for name, estimator in (("default", kind()), ("published", kind.published())):
            method = ours(estimator.set_params(normalize=False))
            errors = [problem.l1_error(method(problem)) for problem in problems]
            summary = {"mean": stats.gmean(errors), "least": min(errors), "most": max(errors)}
            rows.append({"estimator": f"{kind.__name__}, {name}"} | summary)
    show("Okuno's experiment: normalised L1 error, geometric mean of 20 seeds", rows)


def accuracy() -> None:
    direct = rr.DirectKernelRatio
    variants = {
        "indirect, published": rr.IndirectKernelRatio.published(),
        "direct, published": direct.published(),
        **{f"direct, {cure}": direct(boundary=cure) for cure in ("reflect", "probit", "beta")},
        "direct, divide, nadaraya-watson": direct(conditional_cdf="nadaraya-watson"),
        "direct, default": direct(),
        "indirect, default": rr.IndirectKernelRatio(),
    }
    names = ("mixtures", "heavy_tails", "skewed_units")
    drawn = {k: [SCENARIOS[k](seed, 5000, 5000, 2000) for seed in range(3)] for k in names}
    for variant in variants.values():
        variant.set_params(normalize=False)  # the error ignores scale
    rows = [
        {"estimator": name} | {key: error(variant, problems) for key, problems in drawn.items()}
        for name, variant in variants.items()
    ]
    show("Normalised L1 error, geometric mean of three seeds", rows)


def tables() -> None:
    drawn = {
        f"{kind} {n:,}": [draw(seed, n, n, 2000) for draw in group.values() for seed in range(3)]
        for kind, group in (("simulated", SCENARIOS), ("real", REAL_SCENARIOS))
        for n in (500, 5000)
    }
    rows = [
        {"estimator": name}
        | {key: error(kind, problems, L1_FLOOR) for key, problems in drawn.items()}
        for name, kind in defaults().items()
    ]
    show("Normalised L1 error of the defaults, geometric mean of all scenarios", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sums, speed, scale, okuno, accuracy, tables)}
    for chosen in sys.argv[1:] or ["sums", "speed", "scale"]:
        parts[chosen]()
