"""L-BFGS, for problems so wide that the solver cannot form a Hessian."""

import numpy as np
from scipy import optimize

from rareratio.base.types import Array
from rareratio.numerics.newton import Solution, Status
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty

_MOST_ITERATIONS = 2_000
#: A fit has converged if no gradient is more than this share of its sampling noise.
_SETTLED = 0.02


def limited_memory(objective: Objective, penalty: Penalty, start: Array) -> Solution:
    """An L1 coefficient is split into its two signs."""
    free, split = penalty.free, penalty.free & (penalty.l1 > 0)
    n_free, nothing = int(free.sum()), np.zeros_like(free)

    def unpack(parts: Array) -> Array:
        coef = start.copy()
        coef[free] = parts[:n_free]
        coef[split] -= parts[n_free:]
        return coef

    l1 = np.append(penalty.l1[free], penalty.l1[split])

    def evaluate(parts: Array) -> tuple[float, Array]:
        coef = unpack(parts)
        here = objective.expand(coef, nothing, 0.0)
        slope = here.gradient + penalty.l2 * coef
        value = here.value + np.vdot(penalty.l2, coef * coef) / 2 + l1 @ parts
        return float(value), np.append(slope[free], -slope[split]) + l1

    lowest = np.where(l1 > 0, 0.0, -np.inf)
    result = optimize.minimize(
        evaluate,
        np.maximum(np.append(start[free], -start[split]), lowest),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(lowest, np.inf) if split.any() else None,
        options={"maxiter": _MOST_ITERATIONS, "ftol": 1e-12, "gtol": 0.0},
    )
    # SciPy reports success whenever the loss stops falling, so the gradient decides.
    slopes = np.where(result.x <= lowest, np.minimum(result.jac, 0.0), result.jac)
    noise = np.sqrt(objective.rows.totals.information * objective.rows.mean_weight)
    status = Status.ITERATION_LIMIT if result.status == 1 else Status.STALLED
    if np.isfinite(result.fun) and np.abs(slopes).max() <= _SETTLED * noise:
        status = Status.CONVERGED
    here = objective.expand(unpack(result.x), nothing, 0.0)
    return Solution(
        here.coef, here.value, here.value + penalty(here.coef), status, result.nit, here
    )
