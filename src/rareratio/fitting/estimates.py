"""The record of a fit: coefficients, their uncertainty, and the tables that show them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from rareratio.base.checks import check_number
from rareratio.base.display import Table
from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.fitting.covariance import with_intercepts
from rareratio.numerics.gram import Selection
from rareratio.numerics.scaling import Scaling

_LEADING_TERMS = 3


def normal_quantile(level: float) -> float:
    """The multiple of a standard error that gives a two-sided interval of this level."""
    return float(special.ndtri((1 + check_number("level", level, 0, 1, strict=True)) / 2))


@dataclass(frozen=True, eq=False)
class Estimates:
    """Standardised coefficients of shape (K, 1 + terms), with the intercepts first.

    `covariance` is that of the `estimated` ones, in row-major order. It is None after a penalty
    or a search, which would invalidate it. `shares` are the components' shares of the events.
    """

    component_names: tuple[str, ...]
    term_names: tuple[str, ...]
    scaling: Scaling
    coef: Array
    estimated: Mask
    shares: Array
    log_likelihood: float
    covariance: Array | None = None

    @property
    def raw(self) -> Array:
        """The coefficients in the terms' own units."""
        return self.scaling.to_raw(self.coef)

    @property
    def standard_errors(self) -> Array:
        """In the terms' own units; NaN where there is none."""
        errors = np.full(self.coef.shape, np.nan)
        if self.covariance is not None:
            errors[self.estimated] = np.sqrt(np.abs(self.covariance.diagonal()))
            errors[:, 1:] /= self.scaling.scale
            origin = np.zeros((len(errors), len(self.term_names)))
            at_origin = np.sqrt(self.variance(origin, np.eye(len(errors))))
            errors[:, 0] = np.where(self.estimated[:, 0], at_origin, np.nan)
        return errors

    def variance(self, x: Matrix, slopes: Array) -> Array:
        """The delta method, for a function of each row's scores with these (n, K) slopes."""
        assert self.covariance is not None
        selected, _ = with_intercepts(self.estimated)
        rows = Selection(selected, self.scaling).gradients(x, slopes)[:, self.estimated[selected]]
        return np.abs(np.einsum("ij,ij->i", rows @ self.covariance, rows))

    def reordered(self, order: Indices) -> "Estimates":
        """The components in another order, under the same names."""
        covariance = self.covariance
        if covariance is not None:
            positions = (np.cumsum(self.estimated) - 1).reshape(self.coef.shape)
            moved = positions[order][self.estimated[order]]
            covariance = covariance[np.ix_(moved, moved)]
        return replace(
            self,
            coef=self.coef[order],
            estimated=self.estimated[order],
            shares=self.shares[order],
            covariance=covariance,
        )

    def labels(self, shown: Mask) -> dict[str, list[str]]:
        """The component and term of each of these coefficients, as columns of a table."""
        components, terms = shown.nonzero()
        names = ("(intercept)", *self.term_names)
        columns = {"term": [names[j] for j in terms]}
        if len(self.coef) > 1:
            columns = {"component": [self.component_names[k] for k in components], **columns}
        return columns

    def coefficient_table(self, level: float = 0.95, ratio: str | None = None) -> Table:
        """Estimates, with Wald intervals if they are valid. `ratio` names what exp(slope) is."""
        shown = self.estimated
        estimate, is_slope = self.raw[shown], shown.nonzero()[1] > 0
        columns: dict[str, Any] = {**self.labels(shown), "estimate": estimate}
        exponents = {ratio: estimate}
        if self.covariance is None:
            columns["per sd"] = np.where(is_slope, self.coef[shown], np.nan)
        else:
            error = self.standard_errors[shown]
            low, high = (estimate + side * normal_quantile(level) * error for side in (-1, 1))
            p_value = 2 * special.ndtr(-np.abs(estimate) / np.maximum(error, 1e-300))
            columns |= {"std error": error, "low": low, "high": high, "p-value": p_value}
            exponents |= {"ratio low": low, "ratio high": high}
        if ratio is not None:
            for name, values in exponents.items():
                columns[str(name)] = np.where(is_slope, np.exp(np.minimum(values, 700)), np.nan)
        interval = "" if self.covariance is None else f", with {level:.0%} Wald intervals"
        return Table(f"Coefficients{interval}", columns)

    def component_table(self) -> Table:
        """Each component's share of the events, and its strongest terms in their own units."""
        leading = []
        for coef, raw, live in zip(
            self.coef[:, 1:], self.raw[:, 1:], self.estimated[:, 0], strict=True
        ):
            strongest = [j for j in np.argsort(-np.abs(coef))[:_LEADING_TERMS] if coef[j]]
            parts = [f"{raw[j]:+.3g} {self.term_names[j]}" for j in strongest]
            leading.append(
                ", ".join(parts) or ("(a constant background)" if live else "(inactive)")
            )
        return Table(
            "Components",
            {
                "component": self.component_names,
                "share of events": self.shares,
                "leading terms": leading,
            },
        )


class HasEstimates:
    """The attributes that every fitted model with coefficients derives from its `estimates_`."""

    @property
    def estimates_(self) -> Estimates:
        raise NotImplementedError

    @property
    def term_names_(self) -> list[str]:
        """The name of each column of `coef_`."""
        return list(self.estimates_.term_names)

    @property
    def component_names_(self) -> list[str]:
        """The name of each row of `coef_`."""
        return list(self.estimates_.component_names)

    @property
    def shares_(self) -> Array:
        """Each component's share of the training events."""
        return self.estimates_.shares

    @property
    def coef_se_(self) -> Array:
        """Standard errors of `coef_`; NaN where a penalty or a search leaves none."""
        return self.estimates_.standard_errors[:, 1:]

    @property
    def intercept_se_(self) -> Array:
        """Standard errors of `intercept_`."""
        return self.estimates_.standard_errors[:, 0]
