"""The forms of model that the search tries, and how each is fitted along its penalties."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Mask
from rareratio.fitting.components import WEAK_RIDGE
from rareratio.fitting.starts import EventClusters, finite_start, flat_start
from rareratio.numerics.losses import Loss
from rareratio.numerics.objective import Objective, scores
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.regression.likelihood import loss_of, null_intercepts
from rareratio.tables.moments import Moments
from rareratio.terms.curves import Curves

#: A component starts with so many slopes, which keeps its first Hessians small.
_FIRST_SLOPES = 10
_MOST_DENSE_CELLS = 20_000_000


@dataclass(frozen=True)
class Structure:
    """A kind of terms (plain, warped or curved), a kind of penalty, and one or several scores.

    A strength is in units of the noise in a standardised term's gradient, the root of the number
    of events; `lasso` and `ridge` are the penalty's two weights per unit of strength.
    """

    name: str
    terms: str
    several: bool
    lasso: float
    ridge: float
    strengths: tuple[float, ...]

    @property
    def is_linear(self) -> bool:
        return not self.several and self.terms != "curved"

    def times(self, factor: float) -> "Structure":
        return replace(self, strengths=tuple(factor * strength for strength in self.strengths))


def roughly(coef: Array) -> float:
    """How far a rough fit may stop from its optimum: a small share of its own sampling noise."""
    return max(0.3, (np.count_nonzero(coef) - 60) / 50)


def _falling(first: float, factor: float, count: int) -> tuple[float, ...]:
    return tuple(first / factor**step for step in range(count))


LINEAR = Structure("linear", "plain", False, 0.05, 1.0, _falling(20, 2.5, 12))
DENSE = Structure("linear, ridge", "plain", False, 0.0, 1.0, _falling(200, 3, 12))
SPARSE = Structure("linear, lasso", "warped", False, 1.0, 1.0, _falling(2, 2, 11))
CURVED = Structure("curved", "curved", False, 1.0, 1.0, _falling(1.6, 2, 9))
COMPONENTS = Structure("components", "warped", True, 1.0, 0.0, _falling(0.3, 2.5, 6))
CURVED_COMPONENTS = Structure("curved components", "curved", True, 1.0, 0.0, _falling(0.3, 2, 6))
BY_RICHNESS = (LINEAR, DENSE, SPARSE, CURVED, COMPONENTS, CURVED_COMPONENTS)


@dataclass(frozen=True, eq=False)
class Training:
    """Rows of one kind of terms, whose weights add up to the information that they hold."""

    curves: Curves
    objective: Objective
    usable: Mask

    @staticmethod
    def of(curves: Curves, sample: Block, loss: Loss, usable: Mask) -> "Training":
        """From encoded rows, of whose terms only the `usable` ones may enter."""
        x = curves(sample.x)
        if sparse.issparse(x) and np.prod(x.shape) < min(_MOST_DENSE_CELLS, 30 * x.nnz):
            x = x.toarray()  # curves fill a matrix up, and dense products are then much quicker
        rows = MemoryRows(replace(sample, x=x))
        moments = Moments.of(rows)
        usable = usable[curves.columns] & ~moments.constant
        return Training(curves, Objective(rows, loss, moments.scaling), usable)

    def on(self, block: Block) -> "Training":
        return replace(self, objective=self.objective.on(block))

    @cached_property
    def noise(self) -> float:
        return float(np.sqrt(self.objective.rows.totals.information))

    def penalty(self, structure: Structure, strength: float, coef: Array) -> Penalty:
        """The penalty for a fit that starts at `coef`.

        Components need steep slopes, which a plain lasso would flatten. So their L1 weights fall
        as the slopes grow: the tangent to a penalty of ``log(1 + |slope|)``.
        """
        strength *= self.noise
        l1 = strength * structure.lasso / (1 + structure.several * np.abs(coef[:, 1:]))
        l2 = strength * structure.ridge * self._rarity + WEAK_RIDGE
        return Penalty.on_slopes(np.broadcast_to(self.usable, l1.shape), l1=l1, l2=l2)

    def price(self, structure: Structure, strength: float, coef: Array) -> float:
        """For several components, the penalty of which `penalty` is the tangent."""
        return float(strength * self.noise * structure.lasso * np.log1p(np.abs(coef[:, 1:])).sum())

    @cached_property
    def _rarity(self) -> Array:
        """The factor on each ridge weight that gives a rare 0/1 term the prior of a common one."""
        scaling = self.objective.scaling
        return np.where(scaling.binary, 0.25 / scaling.scale**2, 1.0)

    def start(self, count: int, seed: int) -> Array:
        """A start with `count` components, whose slopes are on each column's tamest term."""
        objective = self.objective
        members = np.broadcast_to(self.usable, (count, len(self.usable)))
        intercepts = null_intercepts(objective, count)
        coef = flat = flat_start(members, intercepts)
        if count > 1:
            first, rows = self.curves.tamest, objective.rows.collect()
            scaling = Scaling(objective.scaling.centre[first], objective.scaling.scale[first])
            clusters = EventClusters(replace(rows, x=rows.x[:, first]), scaling)
            coef = flat.copy()
            coef[:, np.append(0, first + 1)] = clusters.start(
                members[:, first], intercepts, np.random.default_rng(seed), _FIRST_SLOPES
            )
        return finite_start(objective, coef, flat)

    def fit(self, structure: Structure, strength: float, start: Array) -> tuple[Array, float]:
        """A rough optimum near `start`, less its dead components, and its loss."""
        penalty = self.penalty(structure, strength, start)
        tolerance = roughly(start) if structure.several else 0.05
        fit = minimise(
            self.objective, penalty, start, tolerance=tolerance, warm=True, max_iterations=30
        )
        events = self.shares(fit.coef) * self.objective.rows.totals.weight[1]
        return fit.coef[events >= min(0.5, events.max())], fit.value

    def event_scores(self, coef: Array) -> Array:
        return scores(self._events.x, self.objective.scaling.to_raw(coef))

    @cached_property
    def _events(self) -> Block:
        return Block.join(self.objective.rows.sum(lambda block: [block.take(block.event_rows)]))

    def shares(self, coef: Array) -> Array:
        attribution = loss_of(self.objective).model.attribution(self.event_scores(coef))
        return np.average(attribution, axis=0, weights=self._events.weight)

    def row_losses(self, coef: Array, block: Block) -> Array:
        """Each row's weighted loss. A bounded link can rule a row out, so the loss is capped."""
        z = scores(block.x, self.objective.scaling.to_raw(coef), block.offset)
        return (
            np.minimum(-self.objective.loss.log_likelihood(z, block, 0).value, 36.0) * block.weights
        )
