"""Unconstrained least-squares importance fitting, and its relative form."""

from typing import Any

import numpy as np

from rareratio.base.checks import check_choice, check_number, is_auto
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.numerics.functions import Function
from rareratio.ratio.kernels.base import BaseBasisRatio, KernelFit, fit_of
from rareratio.ratio.kernels.basis import TUNING_ROWS, KernelBasis
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.least_squares import PENALTIES, LeastSquares
from rareratio.tables.intake import Data

#: Where the fitted function falls below this, the ratio is this.
_FLOOR = 1e-3


class ULSIF(BaseBasisRatio):
    """The sum of kernels that is closest to the ratio in squared error: uLSIF and RuLSIF.

    The fit and its leave-one-out values have closed forms, so tuning is quick. By default the
    ratio is 1 plus a sum of kernels, penalised by the kernel's own norm, so that the penalty pulls
    towards no shift.

    Parameters
    ----------
    relative
        Estimate ``target / (relative * target + (1 - relative) * source)``, which never exceeds
        ``1 / relative``. Pass ``normalize=False`` to keep that scale.
    alpha
        The weight of the ridge penalty, or "auto".
    nonnegative
        Fit the published form: kernels on the target alone, no constant, a plain ridge penalty,
        and negative coefficients set to zero afterwards.
    bandwidth
        The standard deviation of the kernels, in the units of the columns: a number, or one for
        each. "auto" works on normal scores, and chooses the columns and the bandwidth that do best
        on rows that are left out. If none beats chance, the ratio is 1.
    centres
        How many rows to put kernels on, or the centres themselves.
    normalize, categorical, target_label, weight_type
        As for `DensityRatio`.

    Attributes
    ----------
    alpha_
        The penalty that was used, or None if the ratio is 1.

    References
    ----------
    Kanamori, Hido and Sugiyama (2009), JMLR 10; Yamada et al. (2013), Neural Computation 25.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> target, source = rng.normal(0, 0.5, (1000, 1)), rng.normal(0, 1, (1000, 1))
    >>> ULSIF().fit_samples(target=target, source=source).predict([[0.0], [2.0]]).round()
    array([2., 0.])
    """

    def __init__(
        self,
        *,
        relative: float = 0.0,
        alpha: float | str = "auto",
        nonnegative: bool = False,
        bandwidth: Any = "auto",
        centres: Any = 100,
        normalize: bool = True,
        categorical: Any = None,
        target_label: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.relative = relative
        self.alpha = alpha
        self.nonnegative = nonnegative
        self.bandwidth = bandwidth
        self.centres = centres
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label
        self.weight_type = weight_type

    def _fit_draws(self, draws: Draws, data: Data) -> KernelFit | None:
        problem, alphas = self._problem(), self._alphas()

        def mixing(basis: KernelBasis) -> Array:
            return np.eye(len(basis.centres)) if self.nonnegative else basis.mixing()

        def gains(basis: KernelBasis, few: Draws) -> Array:
            return problem.gains(basis.matrix(few.x) @ mixing(basis), few, alphas)

        scores, draws, basis = self._choose_basis(
            draws, lambda *pair: gains(*pair).max(), pooled=not self.nonnegative
        )
        self.alpha_: float | None = None
        if basis is None:
            return None
        best = gains(basis, draws.thinned(TUNING_ROWS)).argmax() if len(alphas) > 1 else 0
        self.alpha_ = float(alphas[best])
        function = self._solve(basis, mixing(basis), draws, self.alpha_)
        return fit_of(scores, [basis.factor(function)], function)

    def _solve(self, basis: KernelBasis, mixing: Array, draws: Draws, alpha: float) -> Function:
        problem = self._problem()
        coef = mixing @ problem.solve(lambda x: basis.matrix(x) @ mixing, draws, alpha)
        floor = 1e-300 if self.nonnegative else _FLOOR
        return basis.log_ratio(draws.x.shape[1], coef, problem.level, floor)

    def _problem(self) -> LeastSquares:
        relative = check_number("relative", self.relative, 0, 1)
        if relative == 1:
            raise InputError("relative must be below 1; at 1 the ratio is 1 everywhere.")
        return LeastSquares(relative, check_choice("nonnegative", self.nonnegative, (False, True)))

    def _alphas(self) -> Array:
        if is_auto("alpha", self.alpha):
            return PENALTIES
        return np.array([check_number("alpha", self.alpha, 0, strict=True)])
