"""Fitting a detectable model to binary outcomes, with the care that rare events need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rareratio.base.checks import check_number, listing
from rareratio.base.errors import warn
from rareratio.base.findings import Finding
from rareratio.base.types import Array
from rareratio.fitting import covariance
from rareratio.fitting.components import best_start, polish
from rareratio.fitting.firth import Firth
from rareratio.fitting.separation import lone_separators, separating_terms
from rareratio.fitting.starts import flat_start
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.newton import Solution, Status
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.quadratic import invert
from rareratio.numerics.rows import Block, Rows, Totals
from rareratio.numerics.solver import minimise
from rareratio.theory.model import DetectableModel

UNIDENTIFIED = Finding(
    "unidentified",
    "The data cannot identify the coefficients: different values give the very same risks, as "
    "when groups hold only binary columns. The risks stand, but not the coefficients or shares.",
)


@dataclass(frozen=True, eq=False)
class Fit:
    """A solution, the penalty that it ended under, and the information if it is bias-reduced."""

    solution: Solution
    penalty: Penalty
    firth_information: Array | None = None
    warnings: tuple[Finding, ...] = ()

    @property
    def penalised(self) -> bool:
        return bool(self.penalty.l1.any() or self.penalty.l2.any())


def bernoulli_loss(model: DetectableModel, rows: Rows, prevalence: float | None) -> Bernoulli:
    """The loss of the sample, whose odds of an event differ from the population's by a factor."""
    if prevalence is None:
        return Bernoulli(model)
    population = special.logit(check_number("prevalence", prevalence, 0, 1, strict=True))
    return Bernoulli(model, float(rows.totals.log_odds - population))


def loss_of(objective: Objective) -> Bernoulli:
    assert isinstance(objective.loss, Bernoulli)
    return objective.loss


def flat_intercepts(objective: Objective, n_groups: int) -> Array:
    rows = objective.rows
    return null_intercepts(loss_of(objective), rows.totals, rows.preview(200).offset, n_groups)


def null_intercepts(loss: Bernoulli, totals: Totals, offset: Array | None, n_groups: int) -> Array:
    """Intercepts that share the overall risk equally among the groups."""
    rate = special.expit(totals.log_odds - loss.log_sampling_ratio) / n_groups
    intercepts = np.array([link.quantile(rate) for link in loss.model.group_links(n_groups)], float)
    return intercepts if offset is None or not len(offset) else intercepts - offset.mean()


def fit_one_score(
    objective: Objective,
    penalty: Penalty,
    columns: Sequence[str],
    bias_reduction: bool | str,
    start: Array | None = None,
) -> Fit:
    """Maximum likelihood, or Firth's estimates if asked for or if the events are separable."""
    flat = flat_start(penalty.free[:, 1:], flat_intercepts(objective, 1))
    if bias_reduction is True:
        return _bias_reduced(objective, penalty, flat)
    may_switch = bias_reduction == "auto" and not (penalty.l1.any() or penalty.l2.any())
    if not (may_switch and (terms := lone_separators(objective, penalty.free[0, 1:]))):
        fit = Fit(minimise(objective, penalty, flat if start is None else start), penalty)
        if fit.penalised or not (terms := separating_terms(objective, fit.solution)):
            return fit
    named = listing(dict.fromkeys(columns[j] for j in terms))
    message = f"Separation: {named} can tell some rows' outcomes with certainty, so maximum "
    if may_switch:
        fit = _bias_reduced(objective, penalty, flat)
        message += "likelihood has no finite answer. The estimates are bias-reduced (Firth)."
    else:
        message += "likelihood has no finite answer. These estimates and errors mean nothing."
    return replace(fit, warnings=(Finding("separation", message),))


def _bias_reduced(objective: Objective, penalty: Penalty, start: Array) -> Fit:
    solution = Firth(objective, penalty.free).fit(penalty, start)
    return Fit(solution, penalty, solution.hessian)


def fit_components(
    objective: Objective, penalty: Penalty, columns: Sequence[str], n_starts: int, seed: int
) -> Fit:
    """The best of several starts. Separable events get a weak ridge, which keeps them finite."""
    intercepts = flat_intercepts(objective, len(penalty.free))
    if "cause" in objective.rows.preview(1).values:  # causes pull equal components apart
        start, sample = flat_start(penalty.free[:, 1:], intercepts), None
    else:
        start, sample = best_start(objective, penalty, intercepts, n_starts, seed)
    solution, used = polish(objective, penalty, start, loss_of(objective).model.attribution, sample)
    if penalty.l1.any() or penalty.l2.any() or not used.l2.any():
        return Fit(solution, used)
    sizes = np.abs(solution.coef[:, 1:]).max(axis=0)
    steepest = [columns[j] for j in np.argsort(-sizes) if sizes[j] > sizes.max() / 3]
    message = (
        f"Separation: a component grows without bound along {listing(dict.fromkeys(steepest))}, so "
        "maximum likelihood has no finite answer. A weak ridge penalty keeps the estimates finite."
    )
    return Fit(solution, used, warnings=(Finding("separation", message),))


def is_unidentified(objective: Objective, fit: Fit) -> bool:
    """Whether the information is singular, up to the solver's precision."""
    information = covariance.observed_information(objective, fit.solution, fit.penalty.free)
    unit = 1 / np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-100))
    return bool(np.linalg.eigvalsh(information * unit * unit[:, None])[0] < 1e-7)


def too_few_events(rows: Rows, n_coefficients: int) -> list[Finding]:
    rarer = int(max(rows.totals.count.min(), rows.totals.weight.min()))
    if rarer >= max(2, n_coefficients):
        return []
    kind = "event" if rows.totals.count.argmin() else "non-event"
    text = (
        f"The data cannot support {n_coefficients} coefficients with {rarer} {kind}"
        f"{'s' * (rarer != 1)}. The estimates are finite, but not reliable."
    )
    return [Finding("few events", text)]


def warn_about(fit: Fit, rows: Rows, n_coefficients: int) -> list[Finding]:
    """Raise the fit's warnings, and those about too few events or a failure to converge."""
    findings = [*fit.warnings, *too_few_events(rows, n_coefficients)]
    if fit.solution.status in (Status.STALLED, Status.ITERATION_LIMIT) and not fit.warnings:
        text = f"The fit did not converge: {fit.solution.status.value}."
        findings.append(Finding("not converged", text))
    return list(map(warn, findings))


def is_robust(rows: Rows, kind: str, *, counts: bool) -> bool:
    """Whether this kind of covariance is a sandwich for these rows."""
    some = rows.preview(1)
    sampled = kind == "auto" and some.weight is not None and not counts
    return kind == "sandwich" or sampled or some.cluster is not None


def coefficient_covariance(
    objective: Objective, fit: Fit, kind: str, *, counts: bool
) -> tuple[Array, str]:
    """The covariance of an unpenalised fit, and the name of its kind.

    As in R, one score takes expected information for the bread of a sandwich.
    """
    coef, estimated = fit.solution.coef, fit.penalty.free
    some: Block = objective.rows.preview(1)
    robust = is_robust(objective.rows, kind, counts=counts)
    if fit.firth_information is not None:
        information, name = fit.firth_information, "expected information"
    elif kind == "expected" or (robust and len(coef) == 1):
        information = covariance.expected_information(objective, coef, estimated)
        name = "expected information"
    else:
        information = covariance.observed_information(objective, fit.solution, estimated)
        name = "observed information"
    bread = invert(information)
    if not robust:
        return bread, name
    if some.cluster is None:
        meat = covariance.score_variance(objective, coef, estimated, counts=counts)
        name = "sandwich"
    else:
        meat, clusters = covariance.cluster_variance(objective, coef, estimated)
        name = f"sandwich, over {clusters:,} clusters"
    if fit.firth_information is not None:
        # Separated rows have next to no residuals, so a bare sandwich would claim precision.
        scale = np.trace(bread @ meat) / len(bread) if some.weight is not None else 1.0
        meat = covariance.at_least(meat, scale * information)
    return bread @ meat @ bread, name
