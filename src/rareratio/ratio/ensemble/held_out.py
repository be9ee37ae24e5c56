"""The held-out scores of sampled rows, put back among all rows, in memory or on Dask."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rareratio.base.types import Array, Indices, Mask
from rareratio.fitting.observations import related
from rareratio.numerics.partitions import Partitions, Pieces, is_dask
from rareratio.numerics.rows import Block
from rareratio.tables.intake import Data
from rareratio.tables.stacking import Stacked

#: A row's position is its place in its partition, plus this much for each partition before it.
#: The target's partitions come first, and a table in memory is one.
_PARTITION = 2.0**33


def positions(both: Stacked) -> Any:
    """A number for each of the stacked rows that tells where it came from."""
    if both.is_lazy:
        return Pieces(both.partitions.each(_positions))
    return np.concatenate([_positions(k, head) for k, head in enumerate(both.heads)])


def _positions(partition: int, table: Any) -> Array:
    return partition * _PARTITION + np.arange(table.shape[0])


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The `scores` of the rows at some sorted `positions`."""

    positions: Array
    scores: Array

    @staticmethod
    def of(sample: Block, scores: Array, data: Data) -> "HeldOut":
        """A count gets the mean score of its repeats, and a copy that of its original."""
        places, means = _means(sample["position"], scores)
        if data.design.copies is None:
            return HeldOut(places, means)
        rows = related(data.rows, data.design)
        found, cluster = _joined(rows.sum(partial(_at_positions, places)))
        originals, means = _means(cluster, means[np.searchsorted(places, found)])
        found, cluster = _joined(rows.sum(partial(_in_clusters, originals)))
        return HeldOut(*_means(found, means[np.searchsorted(originals, cluster)]))

    def among(self, predicted: Any, first_partition: int) -> Any:
        """A table's `predicted` scores, with the held-out ones in their place."""
        if not is_dask(predicted):
            return self._of_partition(first_partition)._replacing(predicted)
        partitions = Partitions.of(predicted)
        own = Pieces(self._of_partition(first_partition + k) for k in range(len(partitions.parts)))
        return partitions.array(lambda part, known: known._replacing(part), np.zeros(1), own)

    def _of_partition(self, partition: int) -> "HeldOut":
        start = partition * _PARTITION
        own = slice(*np.searchsorted(self.positions, [start, start + _PARTITION]))
        return HeldOut(self.positions[own] - start, self.scores[own])

    def _replacing(self, predicted: Array) -> Array:
        result = predicted.copy()
        result[self.positions.astype(np.intp)] = self.scores
        return result


def _means(keys: Any, values: Array) -> tuple[Any, Array]:
    """The distinct keys in order, and the mean value of each."""
    distinct, place = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(place, values) / np.bincount(place)


def _joined(parts: tuple[list[Array], list[Indices]]) -> tuple[Array, Indices]:
    return np.concatenate(parts[0]), np.concatenate(parts[1])


def _at_positions(wanted: Array, block: Block) -> tuple[list[Array], list[Indices]]:
    return _whereabouts(block, np.isin(block["position"], wanted))


def _in_clusters(wanted: Indices, block: Block) -> tuple[list[Array], list[Indices]]:
    assert block.cluster is not None
    return _whereabouts(block, np.isin(block.cluster, wanted))


def _whereabouts(block: Block, rows: Mask) -> tuple[list[Array], list[Indices]]:
    assert block.cluster is not None
    return [block["position"][rows]], [block.cluster[rows]]
