"""A classifier's fit with its combiner's parameter estimated, and what the data say of it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rareratio.base.findings import Finding
from rareratio.base.types import Array
from rareratio.fitting import covariance
from rareratio.fitting.components import polish
from rareratio.fitting.shape import (
    ProfileLikelihood,
    ShapeAsScore,
    ShapeEstimate,
    critical_rise,
    position_of,
)
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.regression.likelihood import Fit, coefficient_covariance, loss_of
from rareratio.theory import copulas
from rareratio.theory.combiner import Shape

_MOST_ROUNDS = 3
#: A standardised coefficient with this variance could be anything.
_UNDETERMINED = 1e3


def fit_shape(
    objective: Objective, solve: Callable[[Objective], Fit], shape: Shape, *, counts: bool
) -> tuple[Objective, Fit, ShapeEstimate]:
    """The objective and the fit at the best value. `solve` fits from scratch at a fixed value."""
    given = objective, solve(objective)
    value = getattr(loss_of(objective).model.combine, shape.name)
    estimate = ShapeEstimate(shape, value, -np.inf, np.inf, np.empty(0), np.empty(0))
    fit = given[1]
    if fit.penalty.free[:, 0].sum() < 2:
        return *given, _remarked(estimate, objective, fit)
    rise = critical_rise(_inflation(objective, fit, counts=counts))
    for _ in range(_MOST_ROUNDS):
        profile = ProfileLikelihood(objective, fit.penalty, fit.solution.coef, shape)
        best = profile.best(rise)
        objective, warm = profile.objective(best), profile.fit(best)
        # Other components may suit the new value better; if they do, profile those instead.
        fresh = solve(objective)
        gain = warm.penalised - fresh.solution.value - fit.penalty(fresh.solution.coef)
        if gain < -0.01 * rise:
            solution, used = polish(
                objective, fit.penalty, warm.coef, loss_of(objective).model.attribution
            )
            fresh = Fit(solution, used, warnings=fit.warnings)
        fit = fresh
        if gain < 0.01 * rise:
            break
    estimate = ShapeEstimate(shape, shape.value(best), *profile.interval(rise), *profile.curve())
    if not estimate.estimated:
        (objective, fit), estimate = given, replace(estimate, value=value)
    return objective, fit, _remarked(estimate, objective, fit)


def _inflation(objective: Objective, fit: Fit, *, counts: bool) -> float:
    """The mean factor by which sampling weights or clusters raise the variance of the score."""
    some, at = objective.rows.preview(1), (objective, fit.solution.coef, fit.penalty.free)
    if some.cluster is not None:
        actual = covariance.cluster_variance(*at)[0]
    elif some.weight is not None and not counts:
        actual = covariance.score_variance(*at, counts=False)
    else:
        return 1.0
    return float(np.trace(actual) / np.trace(covariance.score_variance(*at, counts=True)))


def _remarked(estimate: ShapeEstimate, objective: Objective, fit: Fit) -> ShapeEstimate:
    """Add the warning that the data do not pin the parameter down, with the likely cause."""
    if estimate.identified:
        return estimate
    shape, combine = estimate.shape, loss_of(objective).model.combine
    if not estimate.estimated:
        finding = f"The data cannot identify {shape.name}, so it stays at {estimate.value:.4g}."
    else:
        side, end = ("above", shape.high) if estimate.high == np.inf else ("below", shape.low)
        finding = (
            f"The data cannot identify {shape.name} from {side}: {end:g}, where the search ends, "
            "fits about as well."
        )
    if fit.penalty.free[:, 0].sum() < 2:
        cause = "With one active component it has no effect."
    elif isinstance(combine, copulas.Copula) and combine.attractor == copulas.Independence():
        cause = "This copula tends to independence as events get rare. Fix its parameter."
    elif shape.name == "tau" and estimate.high < np.inf:
        cause = "As tau falls to 0 the model becomes one linear score, which groups=1 fits."
    else:
        cause = "It shows only where the scores are close in some rows and far apart in others."
    return replace(estimate, warning=Finding("unidentified", f"{finding} {cause}"))


def joint_covariance(
    objective: Objective, fit: Fit, estimate: ShapeEstimate, kind: str, *, counts: bool
) -> tuple[Array, str, ShapeEstimate]:
    """The coefficients' covariance, allowing for the parameter unless it is at an end."""
    shape, loss, coef = estimate.shape, loss_of(objective), fit.solution.coef
    margins = [abs(position_of(loss.model, shape) - end) for end in shape.ends]
    if not estimate.estimated or min(margins) < 0.01:
        matrix, name = coefficient_covariance(objective, fit, kind, counts=counts)
        return matrix, f"{name}, with {shape.name} taken as known", estimate
    joint = replace(objective, loss=ShapeAsScore(loss.model, loss.log_sampling_ratio, shape=shape))
    wider = np.vstack([coef, np.zeros(coef.shape[1])])
    free = np.vstack([fit.penalty.free, np.arange(coef.shape[1]) == 0])
    expansion = joint.expand(wider, covariance.with_intercepts(free)[0])
    extended = Fit(
        replace(fit.solution, coef=wider, expansion=expansion), Penalty(0 * wider, 0 * wider, free)
    )
    matrix, name = coefficient_covariance(joint, extended, kind, counts=counts)
    if estimate.warning is None and matrix.diagonal().max() > _UNDETERMINED:
        warning = Finding(
            "unidentified",
            f"The data cannot identify {shape.name} and the coefficients together: very different "
            "values fit equally well, as when each group has just one binary column.",
        )
        estimate = replace(estimate, warning=warning)
    drift = np.zeros(coef.shape)
    drift[fit.penalty.free] = matrix[-1, :-1] / matrix[-1, -1]
    estimate = replace(
        estimate, variance=float(matrix[-1, -1]), drift=objective.scaling.to_raw(drift)
    )
    return matrix[:-1, :-1], f"{name}, allowing for {shape.name}", estimate
