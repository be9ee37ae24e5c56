"""A permutation test that two samples come from one law.

It looks for a shift in several families of terms at once. The terms are built without the
samples' labels, and the whole search is repeated on every permutation, so the level is exact.
Related rows are shuffled together, and take their design weights along. Gaps are then measured in
their own standard errors, so the level also holds, nearly, for samples of unlike designs.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_count, check_seed
from rareratio.base.threads import single_threaded_blas, thread_map
from rareratio.base.types import Array, Indices, TableLike
from rareratio.numerics.hashing import mixed
from rareratio.numerics.rows import Block
from rareratio.shift.pair import Pair, Samples
from rareratio.shift.probes import Probes
from rareratio.tables.stacking import Stacked

PERMUTATIONS = 999
#: Longer samples are averaged in random groups, which are as exchangeable as their rows.
_MOST_GROUPS, _FEWEST_GROUPS = 1_000, 100
#: Rows of the larger sample beyond this multiple of the smaller add next to no power.
_MOST_IMBALANCE = 20
_REFERENCE_ROWS = 2_000
_BLOCK_ROWS, _SHIFT_CELLS = 2_048, 1_000_000


def two_sample_test(
    *,
    source: TableLike,
    target: TableLike,
    source_weight: Any = None,
    target_weight: Any = None,
    source_cluster: Any = None,
    target_cluster: Any = None,
    weight_type: str = "auto",
    categorical: Any = None,
    permutations: int = PERMUTATIONS,
    random_state: Any = 0,
) -> float:
    """The p-value of the hypothesis that two samples share one law.

    This is the test behind ``compare(...).p_value``, without the cost of fitting weights.

    Parameters
    ----------
    source, target
        Arrays or frames with the same columns.
    source_weight, target_weight, source_cluster, target_cluster, weight_type, categorical
        As for `compare`.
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
    samples = Samples(
        Stacked.of(target=target, source=source),
        (target_weight, source_weight),
        (target_cluster, source_cluster),
        weight_type,
    )
    pair = Pair.of(samples, categorical, seed)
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
    simple = pair.source.is_simple and pair.target.is_simple
    blocks = [side.sample if simple else side.drawn for side in (pair.target, pair.source)]
    most = max(_MOST_IMBALANCE * min(map(len, blocks)), _MOST_GROUPS)
    blocks = [replace(b, x=b.x[:, pair.modelled]).take(slice(most)) for b in blocks]
    rng = np.random.default_rng([pair.source.seed, 2])
    pooled = Block.join([Block(b.x, b.event) for b in blocks])
    reference = pooled.x[rng.permutation(len(pooled))[:_REFERENCE_ROWS]]
    probes = Probes.fit(reference, [pair.terms[j] for j in pair.modelled])
    sides = [_group_sums(probes, *side) for side in zip(blocks, _groups(blocks), strict=True)]
    sums, masses = (np.concatenate(parts) for parts in zip(*sides, strict=True))
    size, sums = len(pooled) / len(sums), sums - np.outer(masses, sums.sum(axis=0) / masses.sum())
    labels = np.tile(np.arange(len(sums)) < len(sides[0][1]), (1 + permutations, 1))
    labels = rng.permuted(labels, axis=1).T.astype(np.float32)
    labels[:, 0] = np.arange(len(sums)) < len(sides[0][1])
    contrasts = labels / (masses @ labels) - (1 - labels) / (masses @ (1 - labels))
    # Without a design, each term has a variance of about 1 in a row.
    squares = np.full((1, len(sums)), 1 / size) if simple else (sums**2).T
    runs = np.array_split(contrasts, 1 + sums.shape[1] * permutations // _SHIFT_CELLS, axis=1)
    shifts = (sums.T @ run / np.sqrt(squares @ run**2 + 1e-12) for run in runs)
    return np.concatenate(list(map(probes.evidence, shifts)))


def _groups(blocks: list[Block]) -> list[Indices]:
    """For each row, its group: one of about equally many rows or clusters, taken at random."""
    units = [
        np.arange(len(b))
        if b.cluster is None
        else np.unique(mixed(b.cluster), return_inverse=True)[1]
        for b in blocks
    ]
    counts = [own.max() + 1 for own in units]
    size = max(1, min(sum(counts) // _MOST_GROUPS, min(counts) // _FEWEST_GROUPS))
    return [own % (count // size) for own, count in zip(units, counts, strict=True)]


def _group_sums(probes: Probes, block: Block, group: Indices) -> tuple[Array, Array]:
    """The weighted sum of the terms in each group, and its weight. The weights average 1."""
    weights = block.weights * (group.max() + 1) / block.weights.sum()
    members = sparse.csc_array((weights.astype(np.float32), (group, np.arange(len(group)))))
    runs = [slice(start, start + _BLOCK_ROWS) for start in range(0, len(group), _BLOCK_ROWS)]
    sums = thread_map(lambda rows: members[:, rows] @ probes.terms(block.x[rows]).T, runs)
    levels = probes.level_sums(members, block.x)
    return np.hstack([np.sum(sums, axis=0), levels]), members.sum(axis=1)
