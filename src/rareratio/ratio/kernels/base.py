"""What the kernel estimators share: merged draws going in, a chain of fitted steps coming out."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rareratio.base.checks import check_count, is_auto
from rareratio.base.display import Summary
from rareratio.base.errors import InputError
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array, Matrix
from rareratio.ratio.base import BaseRatio, Samples
from rareratio.ratio.kernels.basis import TUNING_ROWS, KernelBasis, search_basis, spread_centres
from rareratio.ratio.kernels.describe import describe_parts
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.margins import Margins

#: Fitted functions that are applied in turn. The last returns the log ratio; none means 0.
Steps: TypeAlias = tuple[Callable[[Array], Array], ...]


class BaseKernelRatio(BaseRatio):
    """A subclass writes `_fit_steps`."""

    bandwidth: Any

    def _fit_steps(self, draws: Draws, samples: Samples) -> Steps:
        raise NotImplementedError

    def _fit(self, samples: Samples) -> None:
        with single_threaded_blas():
            weights = samples.target_weight, samples.source_weight
            draws = Draws.merge(samples.target, samples.source, *weights)
            self.steps_ = self._fit_steps(draws, samples) if samples.terms else ()

    def _log_ratio(self, x: Matrix) -> Array:
        for step in self.steps_:
            x = step(x)
        return x if self.steps_ else np.zeros(len(x))

    def _details(self) -> Summary:
        title, names = super()._details().title, [term.name for term in self.encoder_.terms]
        if not self.steps_ or getattr(self.steps_[-1], "parts", None) == ():
            return Summary(title, {}, notes=("No shift beat chance, so the ratio is 1.",))
        return Summary(title, {}, describe_parts(self.steps_[-1], names))


class BaseBasisRatio(BaseKernelRatio):
    """A ratio that is a sum of kernels at centres."""

    centres: Any

    def _choose_basis(
        self, draws: Draws, gain_of: Callable[[KernelBasis, Draws], float], pooled: bool
    ) -> tuple[Steps, Draws, KernelBasis | None]:
        """The steps that lead to the basis's coordinates, the draws in them, and the basis."""
        width = draws.x.shape[1]
        steps: Steps = ()
        given = None if np.ndim(self.centres) == 0 else check_points("centres", self.centres, width)
        if is_auto("bandwidth", self.bandwidth):
            steps = (margins := Margins.fit(draws),)
            draws, given = draws.at(margins(draws.x)), None if given is None else margins(given)
        if given is None:
            rows = slice(None) if pooled else draws.sides[0]
            count = check_count("centres", self.centres)
            given = spread_centres(draws.x[rows], draws.shares[rows], count)
        if not steps:
            bandwidth = check_widths("bandwidth", self.bandwidth, width)
            return steps, draws, KernelBasis(np.arange(width), given, bandwidth)
        few = draws.thinned(TUNING_ROWS)
        return steps, draws, search_basis(few, given, lambda basis: gain_of(basis, few))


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
