"""Bootstrap intervals for a fitted classifier."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rareratio.base.checks import check_count, check_number
from rareratio.base.display import Summary, Table
from rareratio.base.types import Array, Matrix, TableLike
from rareratio.fitting.components import WEAK_RIDGE, prior_unit
from rareratio.fitting.intervals import resampled
from rareratio.fitting.ridge_fit import RidgeFit
from rareratio.numerics.objective import Objective
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.regression.likelihood import fit_one_score
from rareratio.regression.record import Record
from rareratio.terms.basis import Basis
from rareratio.theory.model import DetectableModel


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """Coefficients of shape (resamples, K, 1 + terms), in the terms' units, intercepts first."""

    record: Record
    coef: Array
    models: tuple[DetectableModel, ...]

    def summary(self, level: float = 0.95) -> Summary:
        """Percentile intervals, and how often each term was kept."""
        estimates = self.record.estimates
        draws = self.coef[:, estimates.estimated]
        low, high = np.quantile(draws, _tails(level), axis=0)
        columns = {
            **estimates.labels(estimates.estimated),
            "estimate": estimates.raw[estimates.estimated],
            "bootstrap sd": draws.std(axis=0, ddof=1),
            "low": low,
            "high": high,
            "share not zero": (draws != 0).mean(axis=0),
        }
        note = (
            "The terms, the components and the penalty were held as chosen. The intervals show "
            "how the estimates vary, not how far a penalty or a search has biased them."
        )
        table = Table(f"Coefficients, with {level:.0%} bootstrap percentile intervals", columns)
        notes = (note,) if estimates.covariance is None else ()
        return Summary("Bootstrap", {"resamples": len(draws)}, {"coefficients": table}, notes=notes)

    def risk_interval(self, X: TableLike, offset: Any = None, *, level: float = 0.95) -> Array:
        """Percentile intervals for each row's risk, of shape (rows, 2)."""
        record = self.record
        record.check_given(offset=offset)

        def ends(x: Matrix, offset: Array | None) -> Array:
            draws = zip(self.models, self.coef, strict=True)
            risks = [model.prob(record.scores(x, raw, offset)) for model, raw in draws]
            return np.quantile(risks, _tails(level), axis=0).T

        return record.encoder.apply(X, ends, offset)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _tails(level: float) -> list[float]:
    tail = (1 - check_number("level", level, 0, 1, strict=True)) / 2
    return [tail, 1 - tail]


def bootstrap(record: Record, block: Block, count: int, seed: int) -> Bootstrap:
    estimates, models = record.estimates, []
    unit = prior_unit(MemoryRows(block))

    if isinstance(basis := record.curves, Basis):
        ridge = np.where(record.penalty.free, record.penalty.l2, np.inf)[:, np.cumsum(basis.sizes)]
        tuned, identity = RidgeFit(basis, estimates.coef, ridge), Scaling.identity(basis.n_terms)

    def refit(drawn: Block) -> Array:
        objective = Objective(MemoryRows(drawn), record.loss, estimates.scaling)
        if record.tuned is not None:
            models.append(record.loss.model)
            return tuned.optimum(replace(objective, scaling=identity), 1e-3, record.tuned.monotone)
        guarded = record.penalty.with_ridge(WEAK_RIDGE * unit)
        if record.shape is not None and record.shape.estimated:
            solution, model = record.shape.refit(objective, guarded, estimates.coef)
            models.append(model)
            return solution.coef
        models.append(record.loss.model)
        if len(estimates.coef) > 1 or estimates.covariance is None:
            return minimise(
                objective, guarded, estimates.coef, tolerance=1e-3 * unit, warm=True
            ).coef
        mode = record.bias_reduced or "auto"
        fit = fit_one_score(objective, record.penalty, estimates.term_names, mode, estimates.coef)
        return fit.solution.coef

    count = check_count("n_resamples", count, 2)
    draws = resampled(block, refit, count, seed, counts=record.weights_are_counts)
    return Bootstrap(record, estimates.scaling.to_raw(draws), tuple(models))
