"""As few components as the data need, since each one more is more to read."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array
from rareratio.regression.likelihood import loss_of
from rareratio.regression.structures import Structure, Training

#: A component is a twin if the others would flag this share of its events without it, and minor
#: if it explains less than this share of all events.
_TWIN_OVERLAP, _MINOR_SHARE = 0.5, 0.05


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A fit, its loss alone and with the penalty, and what each component explains."""

    coef: Array
    loss: float
    penalised: float
    shares: Array
    overlaps: Array


@dataclass(frozen=True, eq=False)
class Pruning:
    """`gain` is how much held-out log-likelihood the components gain over one score."""

    training: Training
    structure: Structure
    strength: float
    gain: float

    def best(self, starts: list[Array]) -> Array:
        """The best fit from these starts, less each component that is not worth its price."""
        fits = thread_map(self._fit, starts)
        score = partial(self._score, min(fit.loss for fit in fits))
        # Each second fit has L1 weights that suit the slopes of the first.
        best = self._fit(min(fits, key=attrgetter("penalised")).coef)
        while len(best.coef) > 1:
            fewer = min(thread_map(self._fit, self._removals(best)), key=score)
            if score(fewer) > score(best) + 0.02 * best.loss:
                break
            if score(fewer := self._fit(fewer.coef)) > score(best):
                break
            best = fewer
        return min(best, *fits, key=score).coef

    def _score(self, loss: float, fit: _Candidate) -> float:
        """The penalised loss plus a price for each component, much as in BIC.

        Twins and minor components tell the reader less, so they must be worth a share of the
        `loss` as well. No price is more than a share of what components gain at all.
        """
        each = 4 + min(np.log(len(self.training.objective.rows)), 0.1 * self.gain)
        twin = min(0.15 * loss, 0.25 * self.gain)
        marginal = (fit.overlaps > _TWIN_OVERLAP).sum() + (fit.shares < _MINOR_SHARE).sum() / 3
        return float(fit.penalised + each * len(fit.coef) + twin * marginal)

    def _fit(self, start: Array) -> _Candidate:
        training = self.training
        coef, loss = training.fit(self.structure, self.strength, start)
        penalised = loss + training.price(self.structure, self.strength, coef)
        return _Candidate(coef, loss, penalised, training.shares(coef), self._overlaps(coef))

    def _overlaps(self, coef: Array) -> Array:
        """How much of the risk that each component gives the events the others give them too."""
        if len(coef) == 1:
            return np.zeros(1)
        z, model = self.training.event_scores(coef), loss_of(self.training.objective).model
        own = np.array([model.prob(z[:, [k]]) for k in range(len(coef))])
        rest = np.array([model.prob(np.delete(z, k, axis=1)) for k in range(len(coef))])
        return np.minimum(own, rest).sum(axis=1) / np.maximum(own.sum(axis=1), 1e-300)

    def _removals(self, fit: _Candidate) -> list[Array]:
        """Starts without the component that is missed the least, and without the closest twin.

        A removed component hands its events to the others, whose intercepts rise to take them.
        """
        objective, z = self.training.objective, self.training.event_scores(fit.coef)
        attribution = loss_of(objective).model.attribution
        events, starts = attribution(z).sum(axis=0) + 1, []
        for k in range(len(fit.coef)):
            kept = np.arange(len(fit.coef)) != k
            starts.append(fit.coef[kept])
            starts[k][:, 0] += np.log((attribution(z[:, kept]).sum(axis=0) + 1) / events[kept])
        chosen = {int(np.argmin([objective.value(start) for start in starts]))}
        if fit.overlaps.max() > _TWIN_OVERLAP:
            chosen.add(int(fit.overlaps.argmax()))
        return [starts[k] for k in sorted(chosen)]
