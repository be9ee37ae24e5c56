"""Starting points. With two or more components the loss has several local minima."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.numerics.gram import Selection, dense
from rareratio.numerics.objective import Objective, scores
from rareratio.numerics.rows import Block
from rareratio.numerics.scaling import Scaling

_MOST_WHITENED_TERMS = 600
_MOST_CLUSTERED_EVENTS = 1_000
_STEEPEST = 2.5


def flat_start(members: Mask, intercept: Array | float) -> Array:
    """No slopes, and these intercepts."""
    coef = np.zeros((len(members), 1 + members.shape[1]))
    coef[:, 0] = intercept
    return coef


@dataclass(frozen=True, eq=False)
class EventClusters:
    """Starts from clusters of events, by the direction in which they lie from the other rows.

    If the events are a mixture of shifted copies of Gaussian non-events, the true slopes are the
    clusters' mean shifts times the inverse covariance; each start takes those.
    """

    block: Block
    scaling: Scaling

    @cached_property
    def _others(self) -> Block:
        return self.block.take(~self.block.event)

    @cached_property
    def _whitened(self) -> tuple[Array, Array | None]:
        """The events in coordinates where the other rows are white, and the map to those."""
        rows = self.block.event_rows
        x = self.block.x[rows[:: -(-len(rows) // _MOST_CLUSTERED_EVENTS)]]
        events = (dense(x) - self.scaling.centre) / self.scaling.scale
        if events.shape[1] > _MOST_WHITENED_TERMS:
            return events, None
        every = Selection(np.ones((1, 1 + events.shape[1]), bool), self.scaling)
        gram = every.weighted_gram(self._others)
        mean = gram[0, 1:] / gram[0, 0]
        values, vectors = np.linalg.eigh(gram[1:, 1:] / gram[0, 0] - np.outer(mean, mean))
        # Directions of little variance are noise unless there are many events for each term.
        whitening = vectors / np.sqrt(np.abs(values) + 0.02 + events.shape[1] / len(events))
        return (events - mean) @ whitening, whitening

    def start(
        self,
        members: Mask,
        intercept: Array | float,
        rng: np.random.Generator,
        most_slopes: int | None = None,
    ) -> Array:
        """One start. `intercept` is where each would stand if it had no slopes."""
        events, whitening = self._whitened
        lengths = np.maximum(np.linalg.norm(events, axis=1, keepdims=True), 1e-12)
        labels = _cluster(events / lengths, len(members), rng)
        sizes = np.maximum(labels.sum(axis=1, keepdims=True), 1)
        shifts = labels @ (events * np.minimum(1, 3 * np.median(lengths) / lengths)) / sizes
        shifts *= _STEEPEST / np.maximum(np.linalg.norm(shifts, axis=1, keepdims=True), _STEEPEST)
        coef = flat_start(members, 0.0)
        coef[:, 1:] = members * (shifts if whitening is None else shifts @ whitening.T)
        if most_slopes is not None:
            ranks = np.argsort(np.argsort(-np.abs(coef[:, 1:])))
            coef[:, 1:] *= ranks < most_slopes
        # Lower each intercept so that its component keeps its share of the risk.
        z = np.minimum(scores(self._others.x, self.scaling.to_raw(coef)), 8.0)
        lift = np.log(np.average(np.exp(z), axis=0, weights=self._others.weight) + 1e-300)
        coef[:, 0] = intercept - lift + np.log(sizes[:, 0] / sizes.mean())
        return coef


def _cluster(directions: Array, count: int, rng: np.random.Generator) -> Mask:
    """Spherical k-means from spread-out seeds, as a (count, events) membership."""
    centres = directions[rng.integers(len(directions), size=1)]
    while len(centres) < count:
        distance = (1 - (directions @ centres.T).max(axis=1)) ** 2 + 1e-12
        chosen = rng.choice(len(distance), p=distance / distance.sum())
        centres = np.vstack([centres, directions[chosen]])
    labels = np.zeros((count, len(directions)), bool)
    for _ in range(10):
        labels = (centres @ directions.T).argmax(axis=0) == np.arange(count)[:, None]
        centres = labels @ directions
        centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-12)
    return labels


def starts(
    objective: Objective, members: Mask, intercept: Array | float, count: int, seed: int
) -> Iterator[Array]:
    """Up to `count` different starts, each with a finite loss, for rows that are in memory."""
    flat = flat_start(members, intercept)
    if len(np.unique(members, axis=0)) == len(members):
        yield flat  # equal components would stay equal, but these differ in their terms
        count -= 1
    if count <= 0 or not members.any():
        yield flat
        return
    clusters = EventClusters(objective.rows.collect(), objective.scaling)
    rng = np.random.default_rng(seed)
    for attempt in range(count):
        coef = clusters.start(members, intercept, rng)
        if attempt % 2:
            coef[:, 1:] += members * rng.normal(size=members.shape) / np.sqrt(members.shape[1]) / 2
        yield finite_start(objective, coef, flat)


def finite_start(objective: Objective, coef: Array, flat: Array) -> Array:
    """Move towards the flat start while a link with bounded support rules `coef` out."""
    for _ in range(30):
        if np.isfinite(objective.value(coef)):
            break
        coef = (coef + flat) / 2
    return coef
