"""Standardised columns without a standardised copy: the coefficients are converted instead."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rareratio.base.types import Array, Mask


@dataclass(frozen=True, eq=False)
class Scaling:
    """The solver's coefficients belong to the terms ``(x - centre) / scale``.

    Coefficients have shape (K, 1 + terms), with the intercepts first.
    """

    centre: Array
    scale: Array

    @staticmethod
    def identity(n_terms: int) -> "Scaling":
        return Scaling(np.zeros(n_terms), np.ones(n_terms))

    @cached_property
    def binary(self) -> Mask:
        """Which terms have the mean and variance of a 0/1 indicator."""
        return np.isclose(self.scale**2, self.centre * (1 - self.centre), atol=0)

    def to_raw(self, coef: Array) -> Array:
        """The same scores, as coefficients of the terms in their own units."""
        raw = np.empty_like(coef)
        np.divide(coef[..., 1:], self.scale, out=raw[..., 1:])
        raw[..., 0] = coef[..., 0] - raw[..., 1:] @ self.centre
        return raw

    def from_raw(self, raw: Array) -> Array:
        return np.column_stack([raw[:, 0] + raw[:, 1:] @ self.centre, raw[:, 1:] * self.scale])

    def gradient(self, raw: Array) -> Array:
        """A gradient in the raw coefficients, as one in the standardised coefficients."""
        result = raw.copy()
        result[..., 1:] = (raw[..., 1:] - raw[..., :1] * self.centre) / self.scale
        return result
