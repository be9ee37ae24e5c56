"""What predictors and copulas share: each pools K numbers into one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rareratio.base.types import Array
from rareratio.theory.derivatives import Derivatives, quiet

_SCALES = {
    "log": (np.log, np.exp),
    "asinh": (np.arcsinh, np.sinh),
    "atanh": (np.arctanh, np.tanh),
}


@dataclass(frozen=True)
class Shape:
    """A parameter that can be estimated: its field, where to search, and on which scale."""

    name: str
    low: float
    high: float
    scale: Literal["log", "asinh", "atanh"] = "log"

    @property
    def ends(self) -> tuple[float, float]:
        """The positions between which to search."""
        return self.position(self.low), self.position(self.high)

    def position(self, value: float) -> float:
        """The place of a value on the scale of the search."""
        return float(_SCALES[self.scale][0](value))

    def value(self, position: float) -> float:
        """The value at a place on the scale of the search."""
        return float(_SCALES[self.scale][1](position))


class Combiner(ABC):
    """A rule for joining the K groups of a model."""

    @abstractmethod
    def pool(self, values: Array, order: int) -> Derivatives:
        """Pool (K, n) values, with derivatives up to `order`. The caller silences NumPy."""

    def check_groups(self, n_groups: int) -> None:  # noqa: B027  (most rules take any number)
        """Raise an `InputError` unless this rule is defined for so many groups."""

    def exchangeable(self, n_groups: int) -> bool:
        """Whether it is known that reordering the groups changes nothing."""
        return True

    def under(self, link: object) -> "Combiner":
        """The simplest rule that gives the same model with this link."""
        return self

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        """The parameters that a fit can estimate."""
        return ()

    def log_term(self, values: Array) -> Array | None:
        """The logarithm of what each group adds, if the rule is a function of such a sum."""
        return None


@quiet
def shares(gradient: Array, scores: Array) -> Any:
    """Sizes of the (K, n) slopes as (n, K) shares. Failing that, the top scores share equally."""
    sizes = np.abs(gradient)
    sizes[np.isnan(sizes)] = 0.0
    total = sizes.sum(axis=0)
    undefined = ~((total > 0) & (total < np.inf))
    if undefined.any():
        scores = scores[:, undefined]
        sizes[:, undefined] = scores == scores.max(axis=0)
        total = sizes.sum(axis=0)
    sizes /= total
    return sizes.T
