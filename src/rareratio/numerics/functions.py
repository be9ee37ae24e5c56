"""Fitted functions of encoded rows, and the ways to put them together.

Each takes a matrix, and returns a number or a row of numbers for each of its rows. A fitted model
is a composition of such parts, which is also how it is saved.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Matrix
from rareratio.numerics.kernel_sums import map_blocks

Function: TypeAlias = Callable[[Array], Array]
_AVERAGED_LEVELS = 8


@dataclass(frozen=True, eq=False)
class Chain:
    """Functions that are applied in turn."""

    steps: tuple[Function, ...]

    def __call__(self, x: Array) -> Array:
        for step in self.steps:
            x = step(x)
        return x


def chain(*steps: Function) -> Chain:
    return Chain(steps)


@dataclass(frozen=True, eq=False)
class Sum:
    """``constant + clip(sum(weight * part), low, high)``. With no parts it is the constant.

    >>> Sum((np.ravel, np.ravel), (2.0, -0.5), constant=1.0, high=3.0)(np.array([[1.0], [9.0]]))
    array([2.5, 4. ])
    """

    parts: tuple[Function, ...] = ()
    weights: tuple[float, ...] = ()
    constant: float = 0.0
    low: float = -np.inf
    high: float = np.inf

    def __call__(self, x: Array) -> Array:
        total = np.zeros(x.shape[0])
        for part, weight in zip(self.parts, self.weights, strict=True):
            total += weight * part(x)
        return total.clip(self.low, self.high, out=total) + self.constant


def clipped(part: Function, low: float = -np.inf, high: float = np.inf) -> Sum:
    return Sum((part,), (1.0,), low=low, high=high)


@dataclass(frozen=True, eq=False)
class LevelAverage:
    """A function such as trees, for which the mean of two rows is not between them.

    A level unseen in training is encoded as the mean indicators of its category, each of the
    `groups`. Such a row gets the function's mean over the commonest levels instead.
    """

    function: Function
    groups: tuple[Indices, ...]

    def __call__(self, x: Array) -> Array:
        result = self.function(x)
        for group in self.groups:
            if len(rows := np.flatnonzero(x[:, group[0]] % 1)):
                part, values = x[rows], []
                shares = np.append(part[0, group], 1 - part[0, group].sum())
                for level in (common := np.argsort(-shares)[:_AVERAGED_LEVELS]):
                    part[:, group] = np.arange(len(group)) == level
                    values.append(self.function(part))
                result[rows] = np.average(values, axis=0, weights=shares[common])
        return result


@dataclass(frozen=True, eq=False)
class LinearScore:
    """``intercept + terms(x) @ slopes``, or several scores of x itself if `slopes` is a matrix."""

    intercept: Array | float
    slopes: Matrix
    terms: Any = None

    def __call__(self, x: Array) -> Array:
        linear = x @ self.slopes if self.terms is None else self.terms.score(x, self.slopes)
        if sparse.issparse(linear):
            ones = sparse.csr_array(np.ones((x.shape[0], 1)))
            return linear + ones @ sparse.csr_array(np.atleast_2d(self.intercept))
        return linear + self.intercept


@dataclass(frozen=True, eq=False)
class Quadratic:
    """``constant + u @ linear + u @ quadratic @ u``, where u is some of the `columns`."""

    columns: Indices
    constant: float
    linear: Array
    quadratic: Array

    @staticmethod
    def standard_normal(width: int) -> "Quadratic":
        """The log density of independent standard normal columns."""
        constant = float(-width * np.log(2 * np.pi) / 2)
        return Quadratic(np.arange(width), constant, np.zeros(width), -np.eye(width) / 2)

    def __call__(self, x: Array) -> Array:
        def block(rows: slice) -> Array:
            u = x[rows].T[self.columns]
            return np.einsum("ji,ji->i", self.quadratic @ u + self.linear[:, None], u)

        return np.concatenate(map_blocks(block, len(x), 2 * len(self.columns))) + self.constant


@dataclass(frozen=True, eq=False)
class BrokenLine:
    """Straight between `knots`, where it takes `values`. It applies to one column of numbers.

    Beyond the knots it is flat. With a `bound`, it goes on rising like a log, up to that size.
    """

    knots: Array
    values: Array
    bound: float | None = None

    def __call__(self, column: Array) -> Array:
        knots, values = self.knots, self.values
        if self.bound is None:
            return np.interp(column, knots, values)
        if len(knots) == 1:
            return np.sign(column - knots[0])
        slopes, inside = np.diff(values) / np.diff(knots), np.clip(column, knots[0], knots[-1])
        if len(slopes) == 1:
            result = (inside - knots[0]) * slopes[0] + values[0]
        else:
            result = np.interp(inside, knots, values)
        beyond = np.flatnonzero(inside != column)
        excess = column[beyond] - inside[beyond]
        growth = np.log1p(np.abs(excess) * np.where(excess < 0, slopes[0], slopes[-1]))
        result[beyond] = (result[beyond] + np.sign(excess) * growth).clip(-self.bound, self.bound)
        return result
