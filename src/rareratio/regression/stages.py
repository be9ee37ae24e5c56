"""The default model, built up in stages, of which held-out loss picks one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rareratio.base.display import Table
from rareratio.base.types import Array
from rareratio.fitting.block_prior import SparsePrior
from rareratio.fitting.folds import Folds
from rareratio.fitting.growth import Growth
from rareratio.fitting.patterns import Patterns
from rareratio.fitting.tuner import Tuner
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.rows import Block
from rareratio.regression.likelihood import null_intercepts
from rareratio.regression.trees import Trees
from rareratio.terms.basis import Basis, curves
from rareratio.terms.variables import Variables

N_STAGES = 4
_PAIRS = "curves and pairs"
#: Once some columns clearly matter, most others are expected to have a small effect too.
_PLENTY = partial(SparsePrior, tilt=2.0)
#: A step or a pair was picked from many, on all rows. So half of its worth is put down to luck,
#: up to this much log-likelihood.
_LUCK = 1.0
#: The least blocks go, as long as together they are worth this share of what is at stake: in one
#: score, and in components.
_NEGLIGIBLE, _NEGLIGIBLE_IN_COMPONENTS = 0.001, 0.003
#: A gain is more than chance from so many standard errors.
CLEAR_ERRORS = 2.0
#: A few components are sought if pairs gain the first share of the held-out loss, and any number
#: if they gain the second.
_PROMISING_SHARES, _FEW_SCORES = (0.01, 0.05), 3
#: Components that are less simple than the best single score must gain this share on it, and this
#: much log-likelihood for each further degree of freedom, since they had more to pick from.
_CLEAR_SHARE, _LUCK_PER_DF = 0.03, 0.5
#: Where the outcome is nearly certain, a few rows make a standard error large. So simpler
#: components that gain this share need just one.
_LARGE_SHARE = 0.1
#: Waves of pairs go on while each gains this share of what is at stake.
_WORTH_A_WAVE, _MOST_WAVES = 0.02, 3
#: A bounded link can rule a held-out row out, so each row's loss is capped.
_LARGEST_LOSS = 36.0


@dataclass(frozen=True, eq=False)
class Stage:
    """A model, and each row's weighted loss when the slopes were fitted without it."""

    name: str
    tuner: Tuner
    losses: Array
    trees: Trees | None = None

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    @cached_property
    def charged(self) -> float:
        """The loss, plus the luck of each step and pair, since those were picked on all rows."""
        tuner = self.tuner
        picked = tuner.sizes()[tuner.active & tuner.basis.of_kind("step", "surface")]
        return self.loss + float(np.minimum(picked / 2, _LUCK).sum())

    def beats(self, other: "Stage", share: float = 0.0, errors: float = CLEAR_ERRORS) -> bool:
        """Whether it gains this share of the other's loss, and more than chance could give."""
        return other.charged - self.charged > max(share * other.loss, errors * self.error(other))

    def error(self, other: "Stage") -> float:
        """The standard error of the difference between the two losses."""
        gains = other.losses - self.losses
        return float(np.sqrt(abs(gains @ self.tuner.working.sample.by_cluster(gains))))


def _earn_their_place(components: Stage, single: Stage) -> bool:
    more = components.tuner.effective_df - single.tuner.effective_df
    if more > 0:
        return components.beats(single, _CLEAR_SHARE + _LUCK_PER_DF * more / single.loss)
    return components.beats(single) or components.beats(single, _LARGE_SHARE, errors=1.0)


class Stages:
    """A constant, then lines, then curves and steps, then pairs, then components."""

    def __init__(
        self, variables: Variables, sample: Block, loss: Bernoulli, folds: Folds, n_scores: int = 1
    ) -> None:
        """There are several scores from the start only if recorded causes tell them apart."""
        self._variables, self._sample, self._loss, self._folds = variables, sample, loss, folds
        self._growth = Growth(variables)
        self._tuner = Tuner(variables.z, sample, loss, self._intercepts(n_scores))
        self._null = self._tuner.working.value
        self._held = np.zeros(len(sample))
        for _, test in folds:
            self._held[test] += 1
        self.tried: list[Stage] = []
        self._constant = self._stage("constant", self._tuner.copy(), trim=False)

    def _intercepts(self, count: int) -> Array:
        return null_intercepts(self._loss, self._sample.totals, self._sample.offset, count)

    def best(
        self, *, curved: bool, paired: bool, most_scores: int, advance: Callable[[], None]
    ) -> Stage:
        tuner, growth = self._tuner, self._growth
        tuner.offer(Basis.of("linear", self._variables).blocks)
        if not self._folds:
            return self._stage("lines", tuner.tune())
        best = self._lines()
        advance()
        if curved:
            tuner.offer(*curves(self._variables))
            growth.add_steps(tuner.tune(5))
            growth.add_detail(tuner)
            best = self._better(best, "curves", "rough", "smooth", "step")
        additive = best
        advance()
        if paired or most_scores > 1:
            self._add_pairs(tuner)
            if curved and (tuner.active & tuner.basis.of_kind("surface")).any():
                growth.add_steps(tuner, waves=1)
            best = self._better(best, _PAIRS, "surface")
        advance()
        # Components make columns act together, so they are sought only if pairs showed that.
        promising, very_promising = (best.beats(additive, share) for share in _PROMISING_SHARES)
        if not paired:
            best, self.tried = additive, [s for s in self.tried if s.name != _PAIRS]
        if most_scores > 1 and promising:
            most = most_scores if very_promising else min(most_scores, _FEW_SCORES)
            best = self._components(best, tuner, most, curved=curved, paired=paired)
        advance()
        return best

    def _lines(self) -> Stage:
        constant, stage = self._constant, self._stage("lines", self._tuner.tune(3))
        if stage.beats(constant):
            self.tried.pop()
            self._tuner.make_prior = _PLENTY
            stage = self._stage("lines", self._tuner.tune(3))
        return stage if stage.loss < constant.loss else constant

    def _better(self, best: Stage, name: str, *kinds: str) -> Stage:
        """The tuner as it stands, if it gains by these new kinds, and clearly beats a constant."""
        trimmed = self._trimmed(self._tuner)
        if not (trimmed.active & trimmed.basis.of_kind(*kinds)).any():
            return best
        stage = self._stage(name, trimmed, trim=False)
        return stage if stage.charged < best.charged and stage.beats(self._constant) else best

    def _components(
        self, best: Stage, single: Tuner, most: int, *, curved: bool, paired: bool
    ) -> Stage:
        patterns = Patterns(self._loss.model, self._growth if curved else None)
        tuner = patterns.search(single, self._intercepts(most))
        if tuner is None:
            return best
        plain = tuner.copy()
        if paired:
            self._add_pairs(tuner)
        if curved:
            self._growth.add_steps(tuner, waves=1)
        stage = self._stage("components", min(plain, tuner, key=lambda own: own.expected_loss))
        return stage if _earn_their_place(stage, best) else best

    def _add_pairs(self, tuner: Tuner) -> None:
        for _ in range(_MOST_WAVES):
            before = tuner.expected_loss
            self._growth.add_pairs(tuner, waves=1)
            if before - tuner.expected_loss < _WORTH_A_WAVE * self._at_stake(tuner):
                break

    def settled(self, stage: Stage, variables: Variables, sample: Block) -> Stage:
        """The stage tuned once more on a fuller sample, where what the draw made up falls away."""
        tuner = stage.tuner
        kept = tuner.active.any(axis=0) | tuner.basis.of_kind("linear", "levels")
        tuner = tuner.moved(variables.z, sample, kept)
        tuner.solve(0.3, 4)
        if tuner.active.any():
            tuner.tune(2)
        return replace(stage, tuner=self._trimmed(tuner))

    def _at_stake(self, tuner: Tuner) -> float:
        """The loss, or the gain over a constant, whichever is less."""
        return min(tuner.working.value, self._null - tuner.working.value)

    def _trimmed(self, tuner: Tuner) -> Tuner:
        share = _NEGLIGIBLE if len(tuner.active) == 1 else _NEGLIGIBLE_IN_COMPONENTS
        return tuner.trimmed(share * self._at_stake(tuner))

    def _stage(self, name: str, tuner: Tuner, trim: bool = True) -> Stage:
        tuner, losses = self._trimmed(tuner) if trim else tuner, np.zeros(len(self._sample))
        for fit, (_, test) in zip(tuner.refits(self._folds), self._folds, strict=True):
            losses[test] += np.minimum(fit.row_losses[test], _LARGEST_LOSS)
        self.tried.append(
            Stage(name, tuner, losses * self._sample.weights / np.maximum(self._held, 1))
        )
        return self.tried[-1]

    def table(self, chosen: Stage) -> Table:
        """Each stage's mean held-out loss, and the standard error of its gap to the chosen one."""
        tried = self.tried if self._folds else []
        total = self._sample.weights @ (self._held > 0)
        columns = {
            "structure": [stage.name for stage in tried],
            "components": [len(stage.tuner.active) for stage in tried],
            "log-loss": [stage.loss / total for stage in tried],
            "std error": [stage.error(chosen) / total for stage in tried],
            "chosen": [stage is chosen for stage in tried],
        }
        return Table("Cross-validation", columns)
