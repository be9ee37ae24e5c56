"""Choosing a structure and a penalty by cross-validation, on a bounded sample of the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rareratio.base.display import Table
from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices
from rareratio.regression import structures
from rareratio.regression.pruning import Pruning
from rareratio.regression.structures import Structure, Training

Folds = Sequence[tuple[Indices, Indices]]

#: A richer structure must win by this many standard errors of the paired difference.
_CONVINCING = 1.0


@dataclass(frozen=True, eq=False)
class Trial:
    """A structure at one strength: each fold's coefficients, and each row's held-out loss."""

    structure: Structure
    strength: float
    fits: list[Array]
    losses: Array

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    def beats(self, other: "Trial", margin: float = _CONVINCING) -> bool:
        gains = other.losses - self.losses
        return bool(gains.sum() > margin * gains.std() * np.sqrt(len(gains)))


class Search:
    """Tries structures from plain to rich. Every fold starts afresh, so nothing leaks into it."""

    def __init__(
        self, trainings: Mapping[str, Training], folds: Folds, max_groups: int, seed: int
    ) -> None:
        self.trainings, self.folds, self.max_groups, self.seed = trainings, folds, max_groups, seed
        self.trials: list[Trial] = []

    def best(self, advance: Callable[[], None]) -> Trial:
        """The plainest structure that no richer one convincingly beats."""

        def attempt(structure: Structure, rival: Trial | None = None) -> Trial:
            trial = self._follow(structure, rival)
            advance()
            return trial

        best = attempt(structures.LINEAR)
        for structure in (structures.DENSE, structures.SPARSE):
            best = trial if (trial := attempt(structure)).beats(best, _CONVINCING / 2) else best
        straight = best
        curves = "curved" in self.trainings
        if curves and (curved := attempt(structures.CURVED)).beats(best):
            best = curved
        if self.max_groups == 1:
            return best
        components = attempt(structures.COMPONENTS, straight)
        # The richest structure costs the most, so one of its two halves must have shown promise.
        promising = components.beats(straight, 0.0) or best.loss < 0.9 * straight.loss
        best = components if components.beats(best) else best
        if (
            curves
            and promising
            and (both := attempt(structures.CURVED_COMPONENTS, best)).beats(best)
        ):
            best = both
        return best

    def _follow(self, structure: Structure, rival: Trial | None) -> Trial:
        """Weaken the penalty until that stops paying, or cannot catch up with the rival."""
        training = self.trainings[structure.terms]
        rows = training.objective.rows.collect()
        parts = [(training.on(rows.take(train)), rows.take(test)) for train, test in self.folds]
        count = self.max_groups if structure.several else 1
        fits = [part.start(count, self.seed + k) for k, (part, _) in enumerate(parts)]
        path: list[Trial] = []
        for strength in self._strengths(structure):

            def step(k: int, strength: float = strength, last: list[Array] = fits) -> Array:
                return parts[k][0].fit(structure, strength, last[k])[0]

            fits, losses = thread_map(step, range(len(parts))), np.zeros(len(rows))
            for (part, held_out), (_, test), coef in zip(parts, self.folds, fits, strict=True):
                losses[test] += part.row_losses(coef, held_out)
            path.append(Trial(structure, strength, fits, losses))
            if _is_exhausted(path) or (rival is not None and self._is_hopeless(path, rival)):
                break
        self.trials += path
        return min(path, key=lambda trial: trial.loss)

    def _strengths(self, structure: Structure) -> list[float]:
        """Components start no weaker than the penalty that one score needs: noise is costly."""
        lasso = [trial for trial in self.trials if trial.structure is structures.SPARSE]
        first = structure.strengths[0]
        if structure.several:
            first = float(np.clip(min(lasso, key=lambda trial: trial.loss).strength, first, 1.0))
        return [strength * first / structure.strengths[0] for strength in structure.strengths]

    def _is_hopeless(self, path: list[Trial], rival: Trial) -> bool:
        """Whether a few more steps like the last, or a tenth of the rival's gain, fall short."""
        gain = 0.1 * (max(trial.loss for trial in self.trials) - rival.loss)
        gain = 3 * (path[-2].loss - path[-1].loss) if len(path) > 1 else gain
        return path[-1].loss - gain > rival.loss

    def refit(self, trial: Trial) -> Array:
        """The chosen structure on the whole sample, with each fold's fit as a start."""
        training = self.trainings[trial.structure.terms]
        if not trial.structure.several:
            return training.fit(trial.structure, trial.strength, trial.fits[0])[0]
        single = min(other.loss for other in self.trials if not other.structure.several)
        repeats = sum(len(test) for _, test in self.folds) / len(trial.losses)
        gain = (single - trial.loss) / repeats
        return Pruning(training, trial.structure, trial.strength, gain).best(trial.fits[:3])

    def table(self, chosen: Trial) -> Table:
        """Every trial's mean held-out loss."""
        weights = self.trainings["plain"].objective.rows.collect().weights
        total = sum(weights[test].sum() for _, test in self.folds)
        return Table(
            "Cross-validation",
            {
                "structure": [trial.structure.name for trial in self.trials],
                "penalty": [trial.strength for trial in self.trials],
                "components": [float(np.mean(list(map(len, t.fits)))) for t in self.trials],
                "log-loss": [trial.loss / total for trial in self.trials],
                "chosen": [trial is chosen for trial in self.trials],
            },
        )


def _is_exhausted(path: list[Trial]) -> bool:
    if len(path) < 2:
        return False
    gain, loss = path[-2].loss - path[-1].loss, path[-1].loss
    if not any(coef[:, 1:].any() for coef in path[-2].fits) and gain > -0.005 * loss:
        return False  # the penalty has only begun to let terms in
    slowing = len(path) > 2 and gain < path[-3].loss - path[-2].loss
    return gain < 0 or (slowing and gain < (0.02 if path[0].structure.several else 0.001) * loss)
