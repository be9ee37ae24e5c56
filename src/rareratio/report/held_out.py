"""Predictions for rows that a fit has not seen. All tuning is repeated inside each fold."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.progress import progress
from rareratio.base.types import Array, Indices, Mask
from rareratio.fitting.folds import Folds, draw_folds

FEWEST_EVENTS = 10
NOT_TRIED = Finding(
    "not tried", "The model was not tried on held-out rows, so its accuracy is unknown."
)
#: On a table of more cells than this, folds are run only until they hold enough events.
_SMALL_TABLE, _ENOUGH_EVENTS = 1_000_000, 500

#: Fits to the first rows, and predicts the second.
Method = Callable[[Indices, Indices], Array]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each method's predictions for the held-out `rows`, with their outcomes and weights."""

    rows: Indices
    event: Mask
    weight: Array
    predictions: dict[str, Array]
    how: str


@dataclass(frozen=True, eq=False)
class HoldOut:
    """How to hold rows out. Rows of one `cluster` stay together."""

    count: int
    seed: int
    cluster: Any = None

    def run(
        self, methods: Mapping[str, Method], event: Mask, weight: Array, width: int
    ) -> HeldOut | None:
        """Run each method on the folds; None if there are none, or too few events for them."""
        splits = self._splits(event, len(event) * width)
        if not splits:
            return None
        parts: dict[str, list[Array]] = {name: [] for name in methods}
        with (
            progress("Holding rows out", len(splits)) as advance,
            warnings.catch_warnings(action="ignore"),
        ):
            for train, test in splits:
                try:
                    for name, method in methods.items():
                        parts[name].append(method(train, test))
                except InputError:  # a fold can lack what the whole table has
                    return None
                advance()
        rows = np.concatenate([test for _, test in splits])
        some = "" if len(splits) == self.count else f"{len(splits)} of "
        how = f"{some}{self.count} folds" + (" of whole clusters" * (self.cluster is not None))
        joined = {name: np.concatenate(values) for name, values in parts.items()}
        return HeldOut(rows, event[rows], weight[rows], joined, how)

    def _splits(self, event: Mask, n_cells: int) -> Folds:
        n_events = min(event.sum(), (~event).sum())
        n_clusters = len(event) if self.cluster is None else len(np.unique(self.cluster))
        if not self.count or n_events < max(FEWEST_EVENTS, self.count) or n_clusters < self.count:
            return []
        splits = draw_folds(event, self.count, self.seed, self.cluster)
        needed = int(np.ceil(_ENOUGH_EVENTS * self.count / n_events))
        return splits if n_cells <= _SMALL_TABLE else splits[:needed]


def capture_curve(score: Array, events: Array, rows: Array) -> tuple[Array, Array]:
    """The shares of the `rows` and of the `events`, both weights, down from the highest score."""
    place = np.unique(-score, return_inverse=True)[1]
    passed, caught = (np.append(0, np.bincount(place, w).cumsum()) for w in (rows, events))
    return passed / passed[-1], caught / caught[-1]


def share_caught(score: Array, events: Array, rows: Array, share_of_rows: float) -> float:
    """The share of the events among the rows that score highest. Ties are split evenly.

    >>> share_caught(np.array([4, 3, 2, 1]), np.array([1, 0, 1, 0]), np.ones(4), 0.25)
    0.5
    """
    return float(np.interp(share_of_rows, *capture_curve(score, events, rows)))
