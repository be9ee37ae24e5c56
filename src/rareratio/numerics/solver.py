"""The one solver: Newton's method, with sampled Hessians on long tables and none on wide ones."""

from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array
from rareratio.numerics.limited_memory import limited_memory
from rareratio.numerics.newton import MOST_NEWTON_COEFFICIENTS, Newton, Solution, Status
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.sampled_hessian import SampledNewton, hessian_rows
from rareratio.numerics.steps import support

#: On fewer rows a Hessian costs too little to be worth sampling.
_SHORT_TABLE = 1_000


def minimise(
    objective: Objective,
    penalty: Penalty,
    start: Array | Solution,
    *,
    tolerance: float | None = None,
    max_iterations: int = 200,
    warm: bool = False,
    sample: Objective | None = None,
) -> Solution:
    """Minimise the objective plus the penalty.

    Parameters
    ----------
    start
        Standardised coefficients of shape (K, 1 + terms), or a solution of the same objective
        under another penalty, whose last pass is then reused.
    tolerance
        Stop when a Newton step promises less than this, in log-likelihood units. By default the
        solver goes on until that step also moves no coefficient by more than 1e-5 (1e-4 on a
        million rows), takes it, and reports the Hessian of all rows.
    warm
        The start is close to the answer already, so a long table needs no fit to a sample.
    sample
        The objective on a sample of the rows, if a warm start was fitted to one.
    """
    with single_threaded_blas():
        if not isinstance(start, Solution):
            if support(start, penalty).sum() > MOST_NEWTON_COEFFICIENTS:
                return limited_memory(objective, penalty, start)
            if not warm and (sample := _pilot_sample(objective, penalty)) is not None:
                start = _pilot(sample, penalty, start)
        newton = Newton(objective, penalty, tolerance)
        if len(objective.rows) >= _SHORT_TABLE:
            newton = SampledNewton(objective, penalty, tolerance, sample)
        first = (
            start.expansion if isinstance(start, Solution) else newton.first_pass(start, warm=warm)
        )
        found = newton.descend(first, max_iterations)
        too_wide = found.status is Status.TOO_WIDE
        return limited_memory(objective, penalty, found.coef) if too_wide else found


def _pilot_sample(objective: Objective, penalty: Penalty) -> Objective | None:
    """The objective on a sample, if the table is long enough for that to pay."""
    rows = objective.rows
    size = hessian_rows(penalty.free) * (10 if rows.passes_are_costly else 1)
    if len(rows) < 10 * size and not rows.passes_are_costly:
        return None
    return objective.on(rows.sample(size, 3 * size))


def _pilot(sample: Objective, penalty: Penalty, start: Array) -> Array:
    """A fit to within the sample's own noise. Its slight ridge is for separable samples."""
    noise = sample.rows.mean_weight
    return minimise(
        sample, penalty.with_ridge(1e-3 * noise), start, tolerance=noise, warm=True
    ).coef
