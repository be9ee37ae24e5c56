"""The max-stable copulas that are smooth maxima of the log hazards."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from rareratio.base.checks import check_count, check_number
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.theory.combiner import Combiner, Shape
from rareratio.theory.copulas.base import MaxStable, PlainCopula, product_of_margins
from rareratio.theory.derivatives import Derivatives, outer_plus_diagonal
from rareratio.theory.logscale import log_sum_exp
from rareratio.theory.predictors import LogSumExp, check_sharpness


class _Norm(MaxStable):
    """The hazard is a norm of the groups' hazards."""

    @property
    @abstractmethod
    def _power(self) -> float: ...

    def pool(self, values: Array, order: int) -> Derivatives:
        return self._pool(values, order)  # which needs no rescaling

    def _pool(self, s: Array, order: int) -> Derivatives:
        return log_sum_exp(s, self._power, order)

    def is_true(self, n_groups: int = 2) -> bool:
        return self._power >= 1 or n_groups == 1

    def log_term(self, values: Array) -> Array | None:
        return self._power * values if self._power < np.inf else None


@dataclass(frozen=True)
class Independence(_Norm, PlainCopula):
    """``C = prod(u)``: each group triggers the event by itself, as in the noisy-OR model.

    >>> Independence()([[0.5, 0.4]])
    array([0.2])
    """

    _power = 1.0

    def log_cdf(self, log_u: Array, order: int) -> Derivatives:
        return product_of_margins(log_u, order)


@dataclass(frozen=True)
class Comonotone(_Norm):
    """``C = min(u)``: only the riskiest group counts, and ``Q = max(z)`` under every link.

    >>> Comonotone()([[0.5, 0.4]])
    array([0.4])
    """

    _power = np.inf

    def under(self, link: object) -> Combiner:
        return self if isinstance(link, tuple) else LogSumExp(np.inf)


@dataclass(frozen=True)
class Gumbel(_Norm):
    """The Gumbel-Hougaard copula, ``ell = sum(x ** theta) ** (1 / theta)``.

    Parameters
    ----------
    theta : float
        Above 0. One is independence, infinity is `Comonotone`, and below 1 it is only signed.

    Examples
    --------
    >>> Gumbel(2).tail_dependence([[3.0, 4.0]])
    array([5.])
    """

    theta: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", check_sharpness("theta", self.theta))

    @property
    def _power(self) -> float:
        return self.theta

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        return (Shape("theta", 0.05, 50.0),)


@dataclass(frozen=True)
class NestedGumbel(MaxStable):
    """Groups join within blocks by ``Gumbel(inner)``, and the blocks by ``Gumbel(outer)``.

    Parameters
    ----------
    outer, inner : float
        Above 0. The copula is a true one if ``1 <= outer <= inner``.
    blocks : sequence of sequences of int, default [[0, 1]]
        The positions of the groups in each block. Any other group stands alone.

    Examples
    --------
    >>> NestedGumbel(outer=1, inner=2).tail_dependence([[3.0, 4.0, 1.0]])
    array([6.])
    """

    outer: float
    inner: float
    blocks: Any = ((0, 1),)

    def __post_init__(self) -> None:
        for name in ("outer", "inner"):
            object.__setattr__(self, name, check_number(name, getattr(self, name), 0, strict=True))
        try:
            blocks = tuple(tuple(check_count("A position", k, 0) for k in b) for b in self.blocks)
        except TypeError:
            blocks = ()
        positions = list(chain(*blocks))
        if not (blocks and all(blocks)) or len(set(positions)) < len(positions):
            raise InputError(
                "blocks must be lists of group positions that do not overlap, such as "
                f"[[0, 1], [2, 3]]; got {self.blocks!r}."
            )
        object.__setattr__(self, "blocks", blocks)

    def check_groups(self, n_groups: int) -> None:
        last = max(chain(*self.blocks))
        if n_groups <= last:
            raise InputError(f"{self!r} needs at least {last + 1} groups; got {n_groups}.")

    def exchangeable(self, n_groups: int) -> bool:
        return self.outer == self.inner or len(self._partition(n_groups)) in (1, n_groups)

    def is_true(self, n_groups: int = 3) -> bool:
        n_blocks = len(self._partition(n_groups))
        if n_blocks == 1:
            return self.inner >= 1 or n_groups == 1
        return self.outer >= 1 and (self.inner >= self.outer or n_blocks == n_groups)

    def log_term(self, values: Array) -> Array | None:
        return self.outer * values if self.outer == self.inner else None

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        return Shape("inner", 0.05, 50.0), Shape("outer", 0.05, 50.0)

    def _partition(self, n_groups: int) -> list[list[int]]:
        if n_groups == 1:
            return [[0]]
        self.check_groups(n_groups)
        alone = sorted(set(range(n_groups)).difference(*self.blocks))
        return [*map(list, self.blocks), *([k] for k in alone)]

    def _pool(self, s: Array, order: int) -> Derivatives:
        partition = self._partition(len(s))
        within = np.ones(s.shape)
        pooled = s[[block[0] for block in partition]]
        block_of = np.empty(len(s), dtype=int)
        for b, block in enumerate(partition):
            block_of[block] = b
            if len(block) > 1:
                part = log_sum_exp(s[block], self.inner, 1)
                pooled[b], within[block] = part.value, part.gradient
        joint = log_sum_exp(pooled, self.outer, min(order, 1))
        if order == 0:
            return joint
        shares = within * joint.gradient[block_of]
        if order == 1:
            return Derivatives(joint.value, shares)
        hessian = outer_plus_diagonal(-self.outer * shares, shares, self.inner * shares)
        for j, k in np.argwhere(block_of[:, None] == block_of):
            hessian[j, k] += (self.outer - self.inner) * shares[j] * within[k]
        return Derivatives(joint.value, shares, hessian)
