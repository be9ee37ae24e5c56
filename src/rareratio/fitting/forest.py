"""A sum of small decision trees, held as arrays and evaluated with bit masks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices

_CHUNK_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees as rows. Each split has a column and a threshold, and each leaf a value.

    `left` and `right` have one bit set for every leaf below that side of a split; a row goes left
    if its value is at most the threshold. Unused splits have no bits set. `share` is that
    of the training rows in each leaf, if it is known.
    """

    column: Indices
    threshold: Array
    left: Indices
    right: Indices
    value: Array
    share: Any = None

    @staticmethod
    def from_lightgbm(dump: str, leaves: int) -> "Forest":
        """Read the text of a LightGBM model whose trees have at most so many leaves."""

        def field(name: str, dtype: type, width: int) -> Any:
            lines = [line.split() for line in re.findall(rf"^{name}=(.*)$", dump, re.MULTILINE)]
            padded = [line + ["0"] * (width - len(line)) for line in lines]
            return np.array(padded, dtype).reshape(len(lines), width)

        children = np.stack([field(f"{s}_child", int, leaves - 1) for s in ("left", "right")])
        below, trees = np.zeros_like(children), np.arange(children.shape[1])
        # A leaf is written as a negative number, and a split's children come after it.
        for split in reversed(range(leaves - 1)):
            child = children[:, :, split]
            inner = (below[0] | below[1])[trees, np.maximum(child, 0)] * (child > 0)
            below[:, :, split] = np.where(child < 0, 1 << np.maximum(~child, 0), inner)
        splits = field("split_feature", int, leaves - 1), field("threshold", float, leaves - 1)
        counts = field("leaf_count", float, leaves) + 1e-300
        shares = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
        return Forest(*splits, below[0], below[1], field("leaf_value", float, leaves), shares)

    @staticmethod
    def mean(forests: Sequence["Forest"]) -> "Forest":
        parts = zip(*((f.column, f.threshold, f.left, f.right) for f in forests), strict=True)
        column, threshold, left, right = map(np.concatenate, parts)
        value = np.concatenate([forest.value for forest in forests]) / len(forests)
        return Forest(column, threshold, left, right, value, np.vstack([f.share for f in forests]))

    @cached_property
    def _reachable(self) -> list[tuple[int, Array, Indices]]:
        """For each column: its thresholds, and between them the leaves that each tree allows."""
        bits = np.min_scalar_type(2 ** self.value.shape[1] - 1)
        tables: list[Any] = []
        for column in np.unique(self.column[self.left > 0]):
            at = np.nonzero((self.column == column) & (self.left > 0))
            thresholds, rank = np.unique(self.threshold[at], return_inverse=True)
            barred = np.zeros((2, len(thresholds) + 1, len(self.value)), bits)
            np.bitwise_or.at(barred[0], (rank + 1, at[0]), self.left[at].astype(bits))
            np.bitwise_or.at(barred[1], (rank, at[0]), self.right[at].astype(bits))
            above = np.bitwise_or.accumulate(barred[0])
            beneath = np.bitwise_or.accumulate(barred[1, ::-1])[::-1]
            tables.append((int(column), thresholds, ~(above | beneath)))
        return tables

    def _leaves(self, x: Array) -> Iterator[Indices]:
        """For each run of rows, the flat position of each row's leaf in each tree."""
        trees, leaves = self.value.shape
        bins = [(np.searchsorted(edges, x[:, j]), table) for j, edges, table in self._reachable]
        step = max(1, _CHUNK_CELLS // trees)
        for start in range(0, max(len(x), 1), step):
            rows = slice(start, start + step)
            reached = bins[0][1].take(bins[0][0][rows], axis=0)
            for position, table in bins[1:]:
                reached &= table.take(position[rows], axis=0)
            # The lowest bit that is left is the row's leaf.
            yield np.bitwise_count(~reached & (reached - 1)) + np.arange(trees) * leaves

    def __call__(self, x: Array) -> Array:
        if not self._reachable:
            return np.full(len(x), self.value[:, 0].sum())
        return np.concatenate(
            [self.value.take(at, mode="clip").sum(axis=1) for at in self._leaves(x)]
        )

    @property
    def average(self) -> float:
        """Over the training rows."""
        return float((self.share * self.value).sum())

    @cached_property
    def _credits(self) -> Any:
        """For each leaf, how much the splits on each column change the mean on the way to it."""
        bits = 1 << np.arange(self.value.shape[1])
        left, right = ((side[:, :, None] & bits) > 0 for side in (self.left, self.right))

        def mean(below: Any) -> Array:
            shares = below * self.share[:, None].astype(float) + 1e-300
            return (shares * self.value[:, None]).sum(axis=2, keepdims=True) / shares.sum(
                axis=2, keepdims=True
            )

        changes = left * mean(left) + right * mean(right) - (left | right) * mean(left | right)
        tree, split, leaf = np.nonzero(changes)
        places = tree * len(bits) + leaf, self.column[tree, split]
        return sparse.csr_array(
            (changes[tree, split, leaf], places), (self.value.size, self.column.max() + 1)
        )

    def by_column(self, x: Array) -> Array:
        """Parts of each row's value less the `average`, for the columns up to the last in use."""
        found = []
        for at in self._leaves(x):
            starts = np.arange(len(at) + 1) * at.shape[1]
            hits = sparse.csr_array(
                (np.ones(at.size), at.ravel(), starts), (len(at), self.value.size)
            )
            found.append((hits @ self._credits).toarray())
        return np.concatenate(found)
