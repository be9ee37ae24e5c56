"""What the kernel estimators share: merged draws going in, a fitted function coming out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.checks import check_count, is_auto, listing
from rareratio.base.display import Summary, Table
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.types import Array
from rareratio.numerics.functions import Function, Sum, chain
from rareratio.numerics.rows import thin
from rareratio.ratio.base import TITLE, BaseRatio
from rareratio.ratio.kernels.basis import TUNING_ROWS, KernelBasis, search_basis
from rareratio.ratio.kernels.corrections import Factor
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.margins import normal_scores
from rareratio.tables.intake import Data


@dataclass(frozen=True, eq=False)
class KernelFit:
    """A log ratio, and for the summary the factors that a self-tuned one chose."""

    function: Function
    factors: Sequence[Factor] = ()
    warnings: tuple[Finding, ...] = ()


class BaseKernelRatio(BaseRatio):
    """A subclass writes `_fit_draws`, which returns None for a ratio of 1."""

    bandwidth: Any
    holds_rows_ = True

    def _fit_draws(self, draws: Draws, data: Data) -> KernelFit | None:
        raise NotImplementedError

    def _fit(self, data: Data) -> Summary:
        fit = self._fit_draws(Draws.of(data), data) if data.terms else None
        self._keep(Sum() if fit is None else fit.function, data)
        return self._details(fit)

    def _details(self, fit: KernelFit | None) -> Summary:
        title, names = TITLE.format(type(self).__name__), [t.name for t in self.encoder_.terms]
        if fit is None:
            return Summary(title, {}, notes=("No shift beat chance, so the ratio is 1.",))
        table = {
            "part": [factor.name for factor in fit.factors],
            "terms": [listing((names[j] for j in f.columns), most=4) for f in fit.factors],
            "bandwidth": [factor.bandwidth for factor in fit.factors],
            "power": [factor.power for factor in fit.factors],
        }
        tables = {"parts": Table("Factors of the ratio", table)} if fit.factors else {}
        return Summary(title, {}, tables, fit.warnings)


def fit_of(scores: Function, factors: Sequence[Factor], function: Function) -> KernelFit | None:
    """The fit that applies `function`, a product of these factors, to the `scores`."""
    return KernelFit(chain(scores, function), factors) if factors else None


class BaseBasisRatio(BaseKernelRatio):
    """A ratio that is a sum of kernels at centres."""

    centres: Any

    def _choose_basis(
        self, draws: Draws, gain_of: Callable[[KernelBasis, Draws], float], pooled: bool
    ) -> tuple[Function, Draws, KernelBasis | None]:
        """The map to the basis's coordinates, the draws in them, and the basis."""
        width = draws.x.shape[1]
        scores: Function = chain()
        given = None if np.ndim(self.centres) == 0 else check_points("centres", self.centres, width)
        if tuned := is_auto("bandwidth", self.bandwidth):
            scores, _ = normal_scores(draws)
            draws, given = draws.at(scores(draws.x)), None if given is None else scores(given)
        if given is None:
            rows = slice(None) if pooled else draws.sides[0]
            count = check_count("centres", self.centres)
            given = draws.x[rows][thin(draws.shares[rows], count)[0]]
        if not tuned:
            bandwidth = check_widths("bandwidth", self.bandwidth, width)
            return scores, draws, KernelBasis(np.arange(width), given, bandwidth)
        few = draws.thinned(TUNING_ROWS)
        return scores, draws, search_basis(few, given, lambda basis: gain_of(basis, few))


def _floats(value: Any) -> Array:
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        return np.array(np.nan)


def check_widths(name: str, value: Any, width: int) -> Array:
    """A positive number for each term; one number stands for all of them."""
    widths = _floats(value)
    if widths.shape not in ((), (width,)) or not ((widths > 0) & (widths < np.inf)).all():
        raise InputError(
            f"{name} must be a positive number, or one for each of the {width} terms that are "
            f"neither constant nor redundant; got {value!r}."
        )
    return np.full(width, widths)


def check_points(name: str, value: Any, width: int) -> Array:
    """At least one row of finite numbers, with one for each term."""
    points = _floats(value)
    if points.shape[1:] != (width,) or not points.size or not np.isfinite(points).all():
        raise InputError(
            f"{name} must be finite, with a column for each of the {width} terms that are neither "
            f"constant nor redundant; its shape is {points.shape}."
        )
    return points


def check_root(name: str, value: Any, width: int) -> Array:
    """The Cholesky factor of a kernel's covariance, which is given whole or as its widths."""
    if _floats(value).ndim < 2:
        return np.diag(check_widths(name, value, width))
    matrix = check_points(name, value, width)
    if len(matrix) != width or not np.allclose(matrix, matrix.T, atol=0):
        raise InputError(f"A matrix for {name} must be symmetric, and {width} by {width}.")
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise InputError(f"A matrix for {name} must be positive definite.") from None


def check_max_rows(value: Any) -> int | None:
    return None if value is None else check_count("max_rows", value)


def spread(x: Array, weight: Array) -> Array:
    """Weighted standard deviations of the columns."""
    centred = x - np.average(x, axis=0, weights=weight)
    return np.sqrt(np.average(centred**2, axis=0, weights=weight))


def scott_widths(x: Array, weight: Array, fallback: Array | float) -> Array:
    """Scott's rule for weights that sum to the effective size; `fallback` replaces a zero sd."""
    sd = spread(x, weight)
    return np.where(sd > 1e-9 * fallback, sd, fallback) * weight.sum() ** (-1 / (x.shape[1] + 4))
