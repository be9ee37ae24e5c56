"""From what the search chose on a sample to the exact fit on all rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rareratio.base.findings import Finding
from rareratio.base.types import Array
from rareratio.fitting.components import event_shares
from rareratio.fitting.estimates import Estimates
from rareratio.numerics.objective import Objective
from rareratio.numerics.rows import Block, Rows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.regression.likelihood import Fit, loss_of, warn_about
from rareratio.regression.record import Record
from rareratio.regression.structures import Structure, Training, roughly
from rareratio.regression.summary import described
from rareratio.tables.intake import Data
from rareratio.terms.curves import Curves
from rareratio.terms.groups import component_names

#: A penalty lets a model have more coefficients than events, but not with fewer events than this.
_FEW_EVENTS = 10
#: Curved terms of a longer table are made anew in each pass, to save memory.
_MOST_KEPT_CELLS = 30_000_000
#: Beyond this cost of a Hessian, the last digits of a penalised fit are not worth their time.
_MOST_EXACT_WORK = 1e9


@dataclass(frozen=True, eq=False)
class Choice:
    """A structure, the strength of its penalty, and its rough fit to the `training` sample."""

    training: Training
    structure: Structure
    strength: float
    coef: Array

    def record(self, data: Data, rows: Rows, warnings: tuple[Finding, ...]) -> Record:
        """The optimum on all observations, in every plain term and the curved ones in use."""
        choice = self._without_idle_terms()
        objective, fit = choice._fit(rows, warnings)
        curves, coef, loss = choice.training.curves, fit.solution.coef, loss_of(objective)
        estimates = Estimates(
            component_names(len(coef)),
            curves.names(data.encoder.terms),
            objective.scaling,
            coef,
            fit.penalty.active(coef),
            event_shares(objective, coef, loss.model.attribution),
            -fit.solution.value * data.rows.totals.weight.sum() / rows.totals.weight.sum(),
        )
        needed = min(int(choice.training.usable.sum()) + 1, _FEW_EVENTS)
        record = Record(
            data.encoder,
            data.outcome,
            data.rows.totals,
            loss,
            fit.penalty,
            estimates,
            curves if curves.changed.any() else None,
        )
        facts = {"chosen by cross-validation": self.structure.name}
        return described(record.by_share(), facts, None, warn_about(fit, data.rows, needed))

    def _without_idle_terms(self) -> "Choice":
        """Only the terms that the model will have, with those of one column side by side."""
        training, scaling = self.training, self.training.objective.scaling
        kept = np.flatnonzero(self.coef[:, 1:].any(axis=0) | ~training.curves.changed)
        kept = kept[np.argsort(training.curves.columns[kept], kind="stable")]
        objective = replace(
            training.objective, scaling=Scaling(scaling.centre[kept], scaling.scale[kept])
        )
        fewer = Training(training.curves.take(kept), objective, training.usable[kept])
        return replace(self, training=fewer, coef=self.coef[:, np.append(0, kept + 1)])

    def _fit(self, rows: Rows, warnings: tuple[Finding, ...]) -> tuple[Objective, Fit]:
        training = self.training
        if training.curves.changed.any():
            keep = len(rows) * len(training.usable) <= _MOST_KEPT_CELLS
            rows = rows.map(partial(_curved, training.curves), keep=keep, same_totals=True)
        objective = replace(training.objective, rows=rows)
        penalty = training.penalty(self.structure, self.strength, self.coef)
        costly = len(rows) * np.count_nonzero(self.coef) ** 2 > _MOST_EXACT_WORK
        tolerance = roughly(self.coef) if costly else 1e-6
        solution = minimise(objective, penalty, self.coef, tolerance=tolerance, warm=True)
        return objective, Fit(solution, penalty, warnings=warnings)


def _curved(curves: Curves, block: Block) -> Block:
    return replace(block, x=curves(block.x))
