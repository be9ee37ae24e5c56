"""Several scores on one basis: start with many, and drop them until each earns its place."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.fitting.block_prior import SparsePrior
from rareratio.fitting.growth import Growth
from rareratio.fitting.starts import EventClusters
from rareratio.fitting.tuner import Tuner
from rareratio.numerics.scaling import Scaling
from rareratio.terms.blocks import is_sparse
from rareratio.theory.model import DetectableModel

#: Components start as straight lines in so many terms, each of this prior variance.
_FIRST_TERMS, _FIRST_VARIANCE = 24, 4.0
#: A component must be worth so much log-likelihood, and this share of the loss besides.
_LEAST_WORTH, _LEAST_SHARE_OF_LOSS = 5.0, 0.01
#: One that explains under this share of the events must be worth that share of the loss.
_MINOR, _MINOR_SHARE_OF_LOSS = 0.05, 0.1


@dataclass(frozen=True, eq=False)
class Patterns:
    """The search for components of a `model`. With a `growth` they may have steps."""

    model: DetectableModel
    growth: Growth | None

    def search(self, single: Tuner, intercepts: Array) -> Tuner | None:
        """From a tuned single score, to at most so many scores as there are `intercepts`."""
        tuner = self._start(single, intercepts)
        if tuner is None:
            return None
        tuner = self._alive(self._alive(tuner).tune(3))
        own = ~single.basis.of_kind("surface") & [not is_sparse(b) for b in single.basis.blocks]
        tuner.allowed = np.tile(own, (len(tuner.active), 1))
        tuner = self._alive(tuner.tune(4))
        if self.growth is not None:
            self.growth.add_steps(tuner, 1)
        while len((tuner := self._alive(tuner)).active) > 1:
            if (fewer := self._with_one_less(tuner)) is None:
                return tuner
            tuner = fewer
        return None

    def _start(self, single: Tuner, intercepts: Array) -> Tuner | None:
        """Straight scores in the columns that matter most, from clusters of the events."""
        basis, working, matters = single.basis, single.working, single.relevance(0)
        (short,) = np.nonzero(
            basis.of_kind("linear", "levels") & (basis.sizes <= _FIRST_TERMS // 2)
        )
        lines = sorted(short, key=lambda b: -matters[basis.blocks[b].columns[0]])
        active = np.zeros((len(intercepts), len(basis.blocks)), bool)
        active[:, np.compress(np.cumsum(basis.sizes[lines]) <= _FIRST_TERMS, lines).astype(int)] = (
            True
        )
        terms = np.flatnonzero(single.by_term(active, True)[0])
        if len(terms) < 3:
            return None
        x = working.terms(terms[1:]).T.astype(float)
        clusters = EventClusters(replace(working.sample, x=x), Scaling.identity(x.shape[1]))
        coef, members = (
            np.zeros((len(active), 1 + basis.n_terms)),
            np.ones((len(active), x.shape[1]), bool),
        )
        coef[:, terms] = clusters.start(members, intercepts, np.random.default_rng(0))
        tuner = single.rescore(coef, active, active, np.full(active.shape, _FIRST_VARIANCE))
        if not np.isfinite(tuner.working.value):  # a bounded link rules it out
            return None
        tuner.make_prior = SparsePrior  # a component is expected to read few columns
        tuner.solve(0.3, 30, reuse=1)
        return tuner

    def _with_one_less(self, tuner: Tuner) -> Tuner | None:
        """Without the score that is missed the least, or the least share, if that costs little."""
        loss = tuner.expected_loss
        for kept, price in self._removals(tuner):
            fewer = self._without(tuner, kept)
            fewer.solve(0.3, 8, reuse=1)
            fewer.tune(3)
            if fewer.expected_loss < loss * (1 + price) + _LEAST_WORTH:
                return fewer
        return None

    def _removals(self, tuner: Tuner) -> Iterator[tuple[Mask, float]]:
        """The scores to keep, and the share of the loss that the other one must be worth."""
        (z, weights), others = _at_events(tuner), ~np.eye(len(tuner.active), dtype=bool)
        rest = np.array([self.model.prob(z[:, kept]) for kept in others])
        missed = -np.log(np.maximum(rest / np.maximum(self.model.prob(z), 1e-300), 1e-4)) @ weights
        shares = self._events(tuner) / weights.sum()
        is_minor = shares < _MINOR
        for k in dict.fromkeys([missed.argmin(), *[shares.argmin()] * int(is_minor.any())]):
            yield others[k], _MINOR_SHARE_OF_LOSS if is_minor[k] else _LEAST_SHARE_OF_LOSS

    def _events(self, tuner: Tuner, kept: Mask | slice = slice(None)) -> Array:
        """How many events each of these scores explains."""
        z, weights = _at_events(tuner)
        return weights @ self.model.attribution(z[:, kept])

    def _without(self, tuner: Tuner, kept: Mask) -> Tuner:
        """A removed score hands its events to the others, whose intercepts rise to take them."""
        coef = tuner.working.coef[kept]
        coef[:, 0] += np.log((self._events(tuner, kept) + 1) / (self._events(tuner)[kept] + 1))
        return tuner.rescore(coef, tuner.allowed[kept], tuner.active[kept], tuner.variance[kept])

    def _alive(self, tuner: Tuner) -> Tuner:
        events = self._events(tuner)
        if (kept := events >= min(2, events.max())).all():
            return tuner
        tuner = self._without(tuner, kept)
        tuner.solve(0.3, 3)
        return tuner


def _at_events(tuner: Tuner) -> tuple[Array, Array]:
    """The events' scores, of shape (events, K), and their weights."""
    sample = tuner.working.sample
    z, rows = tuner.working.scores[:, sample.event_rows].T, sample.event_rows
    return z if sample.offset is None else z + sample.offset[rows, None], sample.weights[rows]
