"""Refits with some coefficients held: profile intervals, and joint tests of terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from rareratio.base.checks import check_column
from rareratio.base.display import Table
from rareratio.base.errors import InputError
from rareratio.base.progress import progress
from rareratio.base.types import Array, Mask
from rareratio.fitting.estimates import normal_quantile
from rareratio.fitting.firth import Firth
from rareratio.fitting.intervals import profile_end
from rareratio.numerics.objective import Objective
from rareratio.numerics.rows import Rows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.regression.record import Record
from rareratio.terms.formula import contains
from rareratio.theory import links

#: A Firth fit gets profile intervals unasked up to so many coefficients, and so many cells.
_QUICK_COEFFICIENTS, _QUICK_CELLS = 15, 100_000


@dataclass(frozen=True, eq=False)
class _Constrained:
    """Refits with some coefficients held. Firth's logit fit adds Jeffreys' penalty to the loss."""

    record: Record
    objective: Objective

    def __call__(self, start: Array, positions: Any) -> tuple[Array, float]:
        whole = self.record.penalty
        held = replace(whole, free=whole.free.copy())
        held.free[positions] = False
        if self.record.shape is not None and self.record.shape.estimated:
            fit, _ = self.record.shape.refit(self.objective, held, start)
            return fit.coef, fit.value
        if not self.record.bias_reduced:
            fit = minimise(self.objective, held, start, tolerance=1e-9, warm=True)
            return fit.coef, fit.value
        fit = self._firth.solve(start, held.free)
        return fit.coef, fit.penalised

    @cached_property
    def _firth(self) -> Firth:
        return Firth(self.objective, self.record.penalty.free)

    def statistic(self, coef: Array, dropped: Mask, lowest: float) -> float:
        """Twice the rise in the loss from its `lowest`, at `coef`, when some coefficients are 0."""
        start = coef * ~dropped
        if len(coef) == 1:  # slopes that balanced the dropped ones can be far out
            start = min(start, 0 * start, key=self.objective.value)
        return max(2 * (self(start, dropped)[1] - lowest), 0.0)


def _why_no_likelihood(record: Record) -> str | None:
    """Why differences of this fit's log-likelihood say nothing, if that is so."""
    if record.estimates.covariance is None:
        return "after a penalty or a search"
    if record.robust:
        return "with sampling weights, clusters or sandwich errors"
    if record.bias_reduced and record.loss.model.link != links.Logit():
        return "for bias-reduced fits under links other than the logit"
    return None


def profile(record: Record, rows: Rows, terms: Sequence[str] | None, level: float) -> Table:
    """`rows` hold the terms of the scores."""
    if reason := _why_no_likelihood(record):
        raise InputError(f"Profile intervals are not valid {reason}. Use bootstrap(X, y) instead.")
    estimates, quantile = record.estimates, normal_quantile(level)
    names = ("(intercept)", *estimates.term_names)
    wanted = [check_column(name, names, "the model's terms") for name in terms or names]
    shown = estimates.estimated & np.isin(names, wanted)
    errors, ends = estimates.standard_errors, []
    with progress("Profiling", int(shown.sum())) as advance:
        for k, j in zip(*shown.nonzero(), strict=True):
            refit, best, unit = _refit_for(record, rows, j)
            walds = np.array([-1, 1]) * quantile * errors[k, j] * unit
            ends.append([profile_end(refit, best, (k, j), wald, quantile) / unit for wald in walds])
            advance()
    low, high = np.reshape(ends, (-1, 2)).T
    columns = {"estimate": estimates.raw[shown], "low": low, "high": high}
    kind = "penalised profile" if record.bias_reduced else "profile"
    title = f"Coefficients, with {level:.0%} {kind}-likelihood intervals"
    return Table(title, estimates.labels(shown) | columns)


def _refit_for(record: Record, rows: Rows, j: int) -> tuple[_Constrained, Array, float]:
    """Also the estimates, and the unit of the j-th. An intercept is profiled uncentred."""
    own = record.estimates.scaling
    scaling = Scaling(own.centre * (j > 0), own.scale)
    refit = _Constrained(record, Objective(rows, record.loss, scaling))
    return refit, scaling.from_raw(record.estimates.raw), own.scale[j - 1] if j else 1.0


def can_profile_quickly(record: Record, rows: Rows) -> bool:
    """Whether this is a Firth fit that should get profile intervals unasked."""
    count = record.estimates.estimated.sum()
    if not record.bias_reduced or _why_no_likelihood(record) or rows.passes_are_costly:
        return False
    return bool(count <= _QUICK_COEFFICIENTS and count * len(rows) <= _QUICK_CELLS)


def firth_table(record: Record, rows: Rows, wald: Table) -> Table:
    """The table of coefficients, with profile intervals and the tests that agree with them."""
    found, statistics = profile(record, rows, None, 0.95), []
    for j in np.flatnonzero(record.estimates.estimated).tolist():
        refit, best, _ = _refit_for(record, rows, j)
        dropped = np.arange(best.size)[None] == j
        statistics.append(refit.statistic(best, dropped, refit(best, dropped)[1]))
    new = {"low": found["low"], "high": found["high"], "p-value": special.chdtrc(1, statistics)}
    for end in ("low", "high"):
        ratios = np.exp(found[end].clip(max=700))
        new[f"ratio {end}"] = np.where(np.isnan(wald[f"ratio {end}"]), np.nan, ratios)
    return Table(f"{found.title} and tests", wald.columns | new)


def joint_tests(record: Record, rows: Rows) -> Table:
    """Each column or added term is tested together with the added terms that contain it."""
    estimates, factors = record.estimates, record.term_factors
    if estimates.covariance is None:
        raise InputError(
            "Tests are not valid after a penalty or a search, or for coefficients that the data "
            "cannot identify. Fit a DetectableClassifier without alpha."
        )
    hypotheses = {}
    for term in dict.fromkeys(factors):
        dropped = estimates.estimated & [False, *(contains(own, term) for own in factors)]
        if dropped.any():
            hypotheses[":".join(map(str, term))] = dropped
    if _why_no_likelihood(record):
        kind, statistics = "Wald", [_wald(record, own) for own in hypotheses.values()]
    else:
        kind = "Penalised likelihood-ratio" if record.bias_reduced else "Likelihood-ratio"
        refit, statistics = (
            _Constrained(record, Objective(rows, record.loss, estimates.scaling)),
            [],
        )
        lowest = refit(estimates.coef, np.zeros(estimates.coef.shape, bool))[1]
        with progress("Testing terms", len(hypotheses)) as advance:
            for dropped in hypotheses.values():
                statistics.append(refit.statistic(estimates.coef, dropped, lowest))
                advance()
    df = [int(dropped.sum()) for dropped in hypotheses.values()]
    columns = {"term": list(hypotheses), "df": df, "statistic": statistics}
    return Table(f"{kind} tests", columns | {"p-value": special.chdtrc(df, statistics)})


def _wald(record: Record, dropped: Mask) -> float:
    """NaN if the covariance is singular, as with fewer clusters than coefficients."""
    estimates, at = record.estimates, dropped[record.estimates.estimated]
    assert estimates.covariance is not None
    block, coef = estimates.covariance[np.ix_(at, at)], estimates.coef[dropped]
    solved, _, rank, _ = np.linalg.lstsq(block, coef, rcond=1e-12)
    return float(coef @ solved) if rank == len(coef) else np.nan
