"""As few components as the data need, since each one more is more to read."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array
from rareratio.regression.likelihood import loss_of
from rareratio.regression.structures import Structure, Training

#: A component must be worth this many log-likelihood units, beyond the penalty on its slopes.
_COMPONENT_PRICE = 4.0
#: A component is marginal if it is a twin, in that the others would flag this share of its
#: events without it, or if it explains less than this share of all events.
_TWIN_OVERLAP, _MINOR_SHARE = 0.5, 0.05
#: A marginal one must be worth this share of the loss, or else of all that components gain.
_SHARE_OF_LOSS, _SHARE_OF_GAIN = 0.15, 0.25


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A fit. `priced` is its loss plus the penalty and the price that every component pays."""

    coef: Array
    loss: float
    priced: float
    overlaps: Array
    n_marginal: int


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
        loss = min(fit.loss for fit in fits)
        price = min(_SHARE_OF_LOSS * loss, _SHARE_OF_GAIN * self.gain)

        def score(fit: _Candidate) -> float:
            return fit.priced + price * fit.n_marginal

        # Each second fit has L1 weights that suit the slopes of the first.
        best = self._fit(min(fits, key=score).coef)
        while len(best.coef) > 1:
            fewer = min(thread_map(self._fit, self._removals(best)), key=score)
            if score(fewer) > score(best) + 0.05 * best.loss:
                break
            if score(fewer := self._fit(fewer.coef)) > score(best):
                break
            best = fewer
        return best.coef

    def _fit(self, start: Array) -> _Candidate:
        coef, loss = self.training.fit(self.structure, self.strength, start)
        price = self.training.price(self.structure, self.strength, coef)
        overlaps = self._overlaps(coef)
        marginal = (overlaps > _TWIN_OVERLAP) | (self.training.shares(coef) < _MINOR_SHARE)
        priced = loss + price + _COMPONENT_PRICE * len(coef)
        return _Candidate(coef, loss, priced, overlaps, int(marginal.sum()))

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
