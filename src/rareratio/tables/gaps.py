"""The rows that have a gap or a special value, and whether they are enough to estimate a term."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from rareratio.base.types import Array, Mask
from rareratio.tables.outcome import label_weights
from rareratio.tables.schema import FEWEST_ROWS

#: A column, and its special value or None for a plain gap. None alone stands for all rows.
Mark: TypeAlias = tuple[str, str | None] | None
#: So many rows of a label show an effect. With fewer, it shows only if one was to be expected.
_FEWEST_OF_A_LABEL = 3


@dataclass(frozen=True)
class Gaps:
    """The `rows` and the `weights` of each mark, for each label."""

    rows: Counter[tuple[Mark, Any]]
    weights: Counter[tuple[Mark, Any]]

    @staticmethod
    def of(marks: Mapping[Any, Mask], labels: Any, weight: Array | None) -> "Gaps":
        masks: dict[Any, Any] = {None: slice(None), **marks}

        def tally(each: Array | None) -> Counter[Any]:
            totals: dict[Any, Any] = {}
            for mark, rows in masks.items():
                found = label_weights(labels[rows], None if each is None else each[rows])
                totals |= {(mark, label): total for label, total in found.items()}
            return Counter(totals)

        weights = tally(weight)
        return Gaps(weights if weight is None else tally(1.0 * (weight > 0)), weights)

    def __add__(self, other: "Gaps") -> "Gaps":
        return Gaps(self.rows + other.rows, self.weights + other.weights)

    @cached_property
    def _labels(self) -> list[Any]:
        return [label for (mark, label), count in self.rows.items() if mark is None and count]

    def count(self, mark: Mark = None) -> float:
        return sum(self.rows[mark, label] for label in self._labels)

    def share(self, mark: Mark) -> float:
        own, total = (sum(self.weights[m, label] for label in self._labels) for m in (mark, None))
        return own / total

    def is_estimable(self, mark: Mark) -> bool:
        """Otherwise a fit would only guess: one survivor with a gap would make gaps look deadly."""
        share = self.count(mark) / self.count()
        return self.count(mark) >= FEWEST_ROWS and all(
            self.rows[mark, label] >= _FEWEST_OF_A_LABEL or share * self.rows[None, label] >= 1
            for label in self._labels
        )
