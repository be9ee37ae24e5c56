"""A permutation test that two samples come from one law.

It looks for a shift in several families of terms at once. The terms are built without the
samples' labels, and the whole search is repeated on every permutation, so the level is exact.
"""

from typing import Any

import numpy as np

from rareratio.base.checks import check_count, check_seed
from rareratio.base.threads import single_threaded_blas, thread_map
from rareratio.base.types import Array, TableLike
from rareratio.shift.pair import Pair
from rareratio.shift.probes import Probes
from rareratio.tables.stacking import Stacked

PERMUTATIONS = 999
#: Longer samples are averaged in random groups, which are as exchangeable as their rows.
_MOST_GROUPS, _FEWEST_GROUPS = 1_000, 100
#: Rows of the larger sample beyond this multiple of the smaller add next to no power.
_MOST_IMBALANCE = 20
_REFERENCE_ROWS = 2_000
_BLOCK_ROWS = 2_048


def two_sample_test(
    *,
    source: TableLike,
    target: TableLike,
    categorical: Any = None,
    permutations: int = PERMUTATIONS,
    random_state: Any = 0,
) -> float:
    """The p-value of the hypothesis that two samples of independent rows share one law.

    This is the test behind ``compare(...).p_value``, without the cost of fitting weights.

    Parameters
    ----------
    source, target
        Arrays or frames with the same columns.
    categorical
        Columns of integer codes to treat as categories.
    permutations
        How many times the labels are shuffled. The p-value is at least 1 / (1 + permutations).
    random_state
        The seed of the shuffles.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> two_sample_test(source=rng.normal(0, 1, (200, 3)), target=rng.normal(0, 2, (200, 3)))
    0.001
    """
    permutations, seed = check_count("permutations", permutations), check_seed(random_state)
    pair = Pair.of(Stacked.of(target=target, source=source), categorical, seed)
    return permutation_p_value(pair, permutations)


def permutation_p_value(pair: Pair, permutations: int = PERMUTATIONS) -> float:
    if not pair.modelled:
        return 1.0
    with single_threaded_blas():
        statistic = _evidence(pair, permutations)
    # Shuffles that tie with the true labels may differ from them by rounding.
    return float(np.mean(statistic >= statistic[0] * (1 - 1e-5)))


def _evidence(pair: Pair, permutations: int) -> Array:
    """The evidence of a shift: first for the true labels, then for each shuffle."""
    smaller = min(len(pair.source.sample), len(pair.target.sample))
    pooled = pair.pooled(max(_MOST_IMBALANCE * smaller, _MOST_GROUPS))
    rng = np.random.default_rng([pair.source.seed, 2])
    reference = pooled.x[rng.permutation(len(pooled))[:_REFERENCE_ROWS]]
    probes = Probes.fit(reference, [pair.terms[j] for j in pair.modelled])
    size = max(1, min(len(pooled) // _MOST_GROUPS, smaller // _FEWEST_GROUPS))
    sides = [_group_means(probes, pooled.x[side], size) for side in (pooled.event, ~pooled.event)]
    terms = np.vstack(sides)
    terms -= terms.mean(axis=0)
    labels = np.tile(np.arange(len(terms)) < len(sides[0]), (1 + permutations, 1)).astype(
        np.float32
    )
    rng.permuted(labels[1:], axis=1, out=labels[1:])
    share = len(sides[0]) / len(terms)
    unit = np.sqrt(size / (len(terms) * share * (1 - share)))
    return probes.evidence(terms.T @ labels.T * np.float32(unit))


def _group_means(probes: Probes, x: Array, size: int) -> Array:
    x, step = x[: len(x) - len(x) % size], max(1, _BLOCK_ROWS // size) * size

    def means(start: int) -> Array:
        terms = probes.terms(x[start : start + step])
        return terms.reshape(len(terms), -1, size).mean(axis=2).T

    return np.vstack(thread_map(means, range(0, len(x), step)))
