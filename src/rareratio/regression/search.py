"""Choosing a structure and a penalty by cross-validation, on a bounded sample of the rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from rareratio.base.display import Table
from rareratio.base.threads import thread_map
from rareratio.base.types import Array
from rareratio.fitting.folds import Folds
from rareratio.regression import structures
from rareratio.regression.pruning import Pruning
from rareratio.regression.structures import Structure, Training

#: Components with more coefficients than this are past reading, so their penalty stays.
_MOST_COEFFICIENTS = 300
#: With fewer events, the folds can miss the rare large losses of a curved model.
_FEW_EVENTS = 100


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

    def beats(self, other: "Trial", margin: float) -> bool:
        gains = other.losses - self.losses
        return bool(gains.sum() > margin * gains.std() * np.sqrt(len(gains)))


class _Path:
    """One structure under ever weaker penalties. Each fold starts afresh, so nothing leaks in."""

    def __init__(
        self, structure: Structure, training: Training, folds: Folds, count: int, seed: int
    ) -> None:
        rows = training.objective.rows.collect()
        self.structure, self.n_rows, self.trials = structure, len(rows), list[Trial]()
        self.folds = [
            (training.on(rows.take(train)), rows.take(test), test) for train, test in folds
        ]
        self.fits = [part.start(count, seed + k) for k, (part, *_) in enumerate(self.folds)]
        self.step()

    @property
    def best(self) -> Trial:
        return min(self.trials, key=attrgetter("loss"))

    def step(self) -> None:
        strength = self.structure.strengths[len(self.trials)]

        def fit(k: int) -> tuple[Array, Array]:
            part, held_out, _ = self.folds[k]
            coef, _ = part.fit(self.structure, strength, self.fits[k])
            return coef, part.row_losses(coef, held_out)

        results, losses = thread_map(fit, range(len(self.folds))), np.zeros(self.n_rows)
        for (*_, test), (_, held_out) in zip(self.folds, results, strict=True):
            losses[test] += held_out
        self.fits = [coef for coef, _ in results]
        self.trials.append(Trial(self.structure, strength, self.fits, losses))

    def follow(self, rival: float, null: float) -> Trial:
        """Weaken the penalty until that stops paying, or cannot catch up with the rival's loss."""
        while len(self.trials) < len(self.structure.strengths) and self._may_gain(rival, null):
            self.step()
        self.folds = []
        return self.best

    def _may_gain(self, rival: float, null: float) -> bool:
        losses, several = [trial.loss for trial in self.trials], self.structure.several
        if several and np.mean(list(map(np.count_nonzero, self.fits))) > _MOST_COEFFICIENTS:
            return False
        if len(losses) == 1:
            return not several or losses[0] < rival + 0.2 * (null - rival)
        gains = -np.diff(losses)
        if not any(coef[:, 1:].any() for coef in self.trials[-2].fits):
            return bool(gains[-1] > -0.005 * losses[-1])  # terms have only begun to come in
        slowing = len(gains) > 1 and gains[-1] < gains[-2]
        least = (0.02 if several else 0.001) * losses[-1] * slowing
        return bool(gains[-1] > least and losses[-1] - 3 * gains[-1] < rival)


class Search:
    """Tries the structures, and spends little on those that are far behind."""

    def __init__(
        self, trainings: Mapping[str, Training], folds: Folds, max_groups: int, seed: int
    ) -> None:
        self.trainings, self.folds, self.max_groups, self.seed = trainings, folds, max_groups, seed
        self.paths: dict[str, _Path] = {}

    @property
    def trials(self) -> list[Trial]:
        """All trials so far, from the plainest structure to the richest."""
        paths = (self.paths.get(structure.name) for structure in structures.BY_RICHNESS)
        return [trial for path in paths if path is not None for trial in path.trials]

    def best(self, advance: Callable[[], None]) -> Trial:
        """The plainest structure that no richer one convincingly beats."""
        for _ in self._explore():
            advance()
        paths = (self.paths.get(structure.name) for structure in structures.BY_RICHNESS)
        best, *others = (path.best for path in paths if path is not None)
        for trial in others:
            best = trial if trial.beats(best, self._margin(trial, best)) else best
        return best

    def _margin(self, richer: Trial, plainer: Trial) -> float:
        """By how many standard errors of the paired difference a richer structure must win."""
        if richer.structure.is_linear:
            return 0.5
        few = self.trainings["plain"].objective.rows.totals.count.min() < _FEW_EVENTS
        return 1.5 if few and plainer.structure.is_linear else 1.0

    def _explore(self) -> Iterator[Trial]:
        yield (linear := self._follow(structures.LINEAR, race=False))
        # Where one score needs a strong penalty, components would fill up with costly noise.
        caution = float(np.clip(linear.strength * structures.LINEAR.lasso / 0.15, 1, 3))
        several, curves = self.max_groups > 1, "curved" in self.trainings
        if several:
            yield (components := self._path(structures.COMPONENTS.times(caution)).best)
        single = linear.loss
        if curves:
            yield (curved := self._follow(structures.CURVED))
            single = min(single, curved.loss)
        # The richest structure costs the most, so one of its two halves must have shown promise.
        if several and curves and (components.loss < linear.loss or single < 0.9 * linear.loss):
            yield self._follow(structures.CURVED_COMPONENTS.times(caution))
        if several:
            yield self._follow(structures.COMPONENTS)
        lowest = min(trial.loss for trial in self.trials)
        if lowest > 0.85 * single or not curves:
            yield self._follow(structures.SPARSE, race=False)
        if lowest > 0.85 * linear.loss:
            yield self._follow(structures.DENSE, race=False)

    def _path(self, structure: Structure) -> _Path:
        if structure.name not in self.paths:
            training, count = (
                self.trainings[structure.terms],
                self.max_groups if structure.several else 1,
            )
            self.paths[structure.name] = _Path(structure, training, self.folds, count, self.seed)
        return self.paths[structure.name]

    def _follow(self, structure: Structure, *, race: bool = True) -> Trial:
        path = self._path(structure)
        others = [trial.loss for trial in self.trials if trial.structure.name != structure.name]
        return path.follow(min(others) if race else np.inf, self.trials[0].loss)

    def refit(self, trial: Trial) -> Array:
        """The chosen structure on the whole sample, with each fold's fit as a start."""
        training = self.trainings[trial.structure.terms]
        if not trial.structure.several:
            return training.fit(trial.structure, trial.strength, trial.fits[0])[0]
        single = min(other.loss for other in self.trials if not other.structure.several)
        repeats = sum(len(test) for _, test in self.folds) / len(trial.losses)
        gain = (single - trial.loss) / repeats
        large = np.count_nonzero(trial.fits[0]) > _MOST_COEFFICIENTS
        starts = trial.fits[: 2 if large else 3]
        return Pruning(training, trial.structure, trial.strength, gain).best(starts)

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
