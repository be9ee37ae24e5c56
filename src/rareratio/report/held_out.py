"""Predictions for rows that a fit has not seen. All tuning is repeated inside each fold."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rareratio.base.errors import InputError, held_back
from rareratio.base.findings import Finding
from rareratio.base.progress import progress
from rareratio.base.types import Array, Indices, Mask, TableLike
from rareratio.fitting.folds import Folds, draw_folds, later_folds
from rareratio.fitting.observations import related
from rareratio.numerics.rows import Block
from rareratio.regression.evaluation import Evaluation
from rareratio.tables.intake import load
from rareratio.tables.outcome import target_outcome

FEWEST_EVENTS = 10
NOT_TRIED = Finding(
    "not tried", "The model was not tried on held-out rows, so its accuracy is unknown."
)
#: On a table of more cells than this, folds are run only until they hold enough events.
_SMALL_TABLE, _ENOUGH_EVENTS = 250_000, 500


class Share(NamedTuple):
    """Rows of a table, and the `share` of each. A count can be split between folds."""

    rows: Indices
    share: Array


#: Fits to the first rows, and predicts the second.
Method = Callable[[Share, Indices], Array]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each method's predictions for the held-out `rows`, with their outcomes and weights."""

    rows: Indices
    event: Mask
    weight: Array
    predictions: dict[str, Array]
    how: str
    cluster: Indices | None = None
    count: Array | None = None

    def evaluation(self, risk: Array) -> Evaluation:
        """Of one risk for each of these rows."""
        counted = {} if self.count is None else {"count": self.count}
        return Evaluation(Block(None, self.event, self.weight, None, self.cluster, counted), risk)


@dataclass(frozen=True, eq=False)
class HoldOut:
    """Which rows to hold out: `count` folds of the `rows`, which carry their ``position``.

    Counts are written out among them, and related rows share a cluster.
    """

    rows: Block
    count: int
    seed: int

    @staticmethod
    def of(table: TableLike, event: Mask, count: int, seed: int, **options: Any) -> "HoldOut":
        """`options` are what a fit would be told about the rows, such as their weights."""
        resolve, position = partial(target_outcome, target_label=True), np.arange(len(event))
        with held_back():  # the fit itself has said all this
            data = load(
                table, event, resolve, pooled=True, allow_sparse=True, position=position, **options
            )
        rows = related(data.rows, data.design)
        return HoldOut(
            Block.join(rows.sum(lambda b: [replace(b, x=np.empty((len(b), 0)))])), count, seed
        )

    @cached_property
    def positions(self) -> Indices:
        return self.rows["position"].astype(np.intp)

    def run(
        self, methods: Mapping[str, Method], weight: Array, width: int, folds: Folds | None = None
    ) -> HeldOut | None:
        """Run each method on the folds; None if there are none, or too few events for them.

        `weight` is what each row of the table counts for in the figures.
        """
        folds, how = self._folds(width) if folds is None else (folds, "given folds")
        if not folds:
            return None
        parts: dict[str, list[Array]] = {name: [] for name in methods}
        with (
            progress("Holding rows out", len(folds)) as advance,
            warnings.catch_warnings(action="ignore"),
        ):
            for train, test in folds:
                try:
                    for name, method in methods.items():
                        parts[name].append(method(self._gathered(train), self.positions[test]))
                except InputError:  # a fold can lack what the whole table has
                    return None
                advance()
        held = np.concatenate([test for _, test in folds])
        joined = {name: np.concatenate(values) for name, values in parts.items()}
        return replace(self.held(held, weight), predictions=joined, how=how)

    def held(self, some: Indices | slice, weight: Array) -> HeldOut:
        """Some of the `rows`, which share the `weight` of the table's row that they came from."""
        rows, own = self.positions[some], self.rows.take(some)
        shared = weight[rows] / np.bincount(self.positions)[rows]
        return HeldOut(rows, own.event, shared, {}, "", own.cluster, own.values.get("count"))

    def _gathered(self, train: Indices) -> Share:
        held = np.bincount(self.positions[train])
        (rows,) = held.nonzero()
        return Share(rows, held[rows] / np.bincount(self.positions)[rows])

    def _folds(self, width: int) -> tuple[Folds, str]:
        rows = self.rows
        n_events = rows.totals.count.min()
        if not self.count or n_events < max(FEWEST_EVENTS, self.count):
            return [], ""
        if "time" in rows.values:
            folds = later_folds(rows["time"], rows.event, self.count)
            return folds, f"{len(folds)} later periods, each predicted from earlier rows"
        folds = draw_folds(rows.event, self.count, self.seed, rows.cluster)
        if len(folds) < self.count:
            return [], ""
        if len(rows) * width > _SMALL_TABLE:
            folds = folds[: int(np.ceil(_ENOUGH_EVENTS * self.count / n_events))]
        some = "" if len(folds) == self.count else f"{len(folds)} of "
        return folds, f"{some}{self.count} folds" + " of whole clusters" * (
            rows.cluster is not None
        )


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
