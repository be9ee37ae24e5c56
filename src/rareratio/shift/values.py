"""What is measured on a sample's rows: numbers or a category, perhaps with gaps."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from rareratio.base.checks import check_row_values
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.numerics.partitions import is_dask
from rareratio.numerics.rows import Block
from rareratio.shift.pair import PerRow, Side, aligned, kept
from rareratio.tables.moments import Moments
from rareratio.tables.schema import FEWEST_ROWS, POOLED
from rareratio.tables.values import Labels

#: Each level or group costs a model or a column of sums.
MOST_LEVELS = 30


@dataclass(frozen=True, eq=False)
class Values:
    """A number for each row of a side, which is 0 where it is not `known`."""

    side: Side
    numbers: PerRow
    known: PerRow

    @staticmethod
    def of(name: str, values: Any, side: Side) -> "Values":
        """From numbers, where NaN and None are gaps."""
        numbers = kept(aligned(_with_gaps, name, side.x, values))
        known = 1.0 - np.isnan(numbers)
        found = Values(side, np.nan_to_num(numbers), known)
        if not found.moments.weight[0]:
            raise InputError(f"{name} is missing in every row.")
        return found

    @cached_property
    def _tally(self) -> tuple[Moments, Array]:
        return self.side.carrying(outcome=self.numbers, known=self.known).sum(_tallied)

    @property
    def moments(self) -> Moments:
        """Of the known values, under the design weights."""
        return self._tally[0]

    @property
    def scale(self) -> str:
        """A share's, if all values are 0 or 1."""
        return "real" if self._tally[1][0] else "share"

    @property
    def n_missing(self) -> int:
        return int(self._tally[1][1])


def _tallied(block: Block) -> tuple[Moments, Array]:
    values, known = block["outcome"], block["known"]
    counts = np.array([np.count_nonzero((values != 0) & (values != 1)), (known == 0).sum()])
    return Moments.of_block(Block(values[:, None], block.event, block.weights * known)), counts


def _with_gaps(name: str, values: Any, n_rows: int) -> Array:
    numbers = _as_numbers(np.asarray(values))
    if numbers is None:
        raise InputError(f"{name} must hold numbers.")
    gaps = np.isnan(numbers)
    return np.where(gaps, np.nan, check_row_values(name, np.where(gaps, 0.0, numbers), n_rows))


def _as_numbers(values: Any) -> Array | None:
    if values.dtype.kind in "fiub":
        return values.astype(float)
    labels = Labels.of(values.ravel())
    try:
        numbers = np.array([np.nan if level is None else float(level) for level in labels.levels])
    except ValueError:
        return None
    return numbers[labels.codes].reshape(values.shape)


def by_level(name: str, values: Any, side: Side) -> dict[str, Values] | None:
    """The indicator of each level of a category, or None if the values are numbers."""
    if is_dask(values) and getattr(values.dtype, "kind", "O") in "fiub":
        return None
    if _as_numbers(values := np.asarray(values)) is not None:
        return None
    labels = Labels.join([Labels.of(values.ravel())])
    counts = np.bincount(labels.codes, minlength=len(labels.levels))
    names = [
        level if level is None or count >= FEWEST_ROWS or side.design.counts else POOLED
        for level, count in zip(labels.levels, counts, strict=True)
    ]
    levels = sorted({level for level in names if level is not None})
    if len(levels) > MOST_LEVELS or levels == [POOLED]:
        raise InputError(
            f"{name} must hold numbers, or a category of up to {MOST_LEVELS} levels; it has "
            f"{len(counts):,} different values, such as {labels.levels[0]!r}."
        )
    marks = partial(_indicator, names)
    return {level: Values.of(name, marks(level)[labels.codes], side) for level in levels}


def _indicator(names: list[str | None], level: str) -> Array:
    return np.array([np.nan if name is None else name == level for name in names], float)
