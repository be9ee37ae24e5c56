"""Blocks of terms, which share a ridge weight. The variances in a block sum to about 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Matrix
from rareratio.numerics.gram import dense
from rareratio.numerics.kernel_sums import kernel_matrix, nystrom_mixing
from rareratio.terms.inputs import Inputs
from rareratio.terms.warps import blurred

#: The indicators of a category with more levels than this stay sparse.
MOST_DENSE_LEVELS = 100
_KNOTS = 25
_SMOOTH_TERMS, _ROUGH_TERMS = 4, 8


@dataclass(frozen=True, eq=False)
class Product:
    """One term: a standard column, its square, or the product of two, centred and scaled.

    Its `kind` is linear, square or pair.
    """

    kind: str
    columns: tuple[int, ...]
    centre: float = 0.0
    scale: float = 1.0

    @staticmethod
    def fit(z: Inputs, weights: Array, first: int, second: int) -> "Product":
        values = z.column(first) * z.column(second)
        centre = float(weights @ values)
        scale = max(float(np.sqrt(weights @ (values - centre) ** 2)), 1.0)
        return Product("square" if first == second else "pair", (first, second), centre, scale)

    @property
    def size(self) -> int:
        return 1

    def terms(self, z: Inputs) -> Array:
        values = z.column(self.columns[0])
        if len(self.columns) > 1:
            values = (values * z.column(self.columns[1]) - self.centre) / self.scale
        return values[:, None]

    def score(self, z: Inputs, coef: Array) -> Array:
        return self.terms(z)[:, 0] * coef[0]


@dataclass(frozen=True, eq=False)
class Curve:
    """Splines in one column: straight between the `knots`, where they take `values`, flat beyond.

    The terms of two kinds are the leading principal components of a Gaussian process, less its
    straight part: smooth has a Gaussian kernel, and rough is a random walk over the column's ranks.
    Fine has the rest of that walk. A step is one term, which rises between two close knots.
    """

    kind: str
    columns: tuple[int, ...]
    knots: Array
    values: Array

    @staticmethod
    def fit(knots: Array, mass: Array, column: int) -> list["Curve"]:
        """Rough and smooth, or just rough for a column of few values."""
        if len(knots) < 3:
            return []
        processes = {"rough": (_random_walk(knots, mass), _ROUGH_TERMS)}
        if len(knots) > 4:
            processes["smooth"] = np.exp(-0.6 * (knots[:, None] - knots) ** 2), _SMOOTH_TERMS
        return [
            Curve(kind, (column,), knots, _components(covariance, knots, mass, size))
            for kind, (covariance, size) in processes.items()
        ]

    @staticmethod
    def detail(knots: Array, mass: Array, column: int) -> list["Curve"]:
        """A fine curve, if the knots allow more than the rough one can show."""
        if len(knots) - 2 <= _ROUGH_TERMS:
            return []
        rest = _components(_random_walk(knots, mass), knots, mass, len(knots))[:, :-_ROUGH_TERMS]
        return [Curve("fine", (column,), knots, rest / np.sqrt((mass @ rest**2).sum()))]

    @property
    def size(self) -> int:
        return self.values.shape[1]

    def terms(self, z: Inputs) -> Array:
        left, share = z.between(self.columns[0], self.knots)
        result = np.diff(self.values.T).take(left, axis=1)
        result *= share
        result += self.values.T.take(left, axis=1)
        return result.T

    def score(self, z: Inputs, coef: Array) -> Array:
        return np.interp(z.column(self.columns[0]), self.knots, self.values @ coef)


def place_knots(values: Array, weights: Array) -> tuple[Array, Array]:
    """Knots at quantiles, closer in the tails, and the share of the weight nearest to each."""
    distinct, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    reach = np.cumsum(np.bincount(position, weights))
    chosen = np.arange(len(distinct))
    if len(distinct) > _KNOTS:
        # Half of the measure counts distinct values, so one huge tie cannot take every knot.
        measure = (reach / reach[-1] + (chosen + 1) / len(chosen)) / 2
        even = np.linspace(0, 1, _KNOTS)
        levels = (even + np.sin(even * np.pi / 2) ** 2) / 2
        chosen = np.unique(np.searchsorted(measure, levels - 1e-9))
    knots = blurred(distinct, counts)[chosen]
    knots[[0, -1]] = distinct[[0, -1]]  # the column was clipped to these
    knots = np.unique(knots)
    edges = np.searchsorted(distinct, (knots[1:] + knots[:-1]) / 2, side="right") - 1
    return knots, np.maximum(np.diff(reach[edges] / reach[-1], prepend=0, append=1), 1e-6)


def _random_walk(knots: Array, mass: Array) -> Array:
    ranks = np.cumsum(mass) - mass / 2
    return -np.abs(ranks[:, None] - ranks) - np.abs(knots[:, None] - knots) / 10


def _components(covariance: Array, knots: Array, mass: Array, size: int) -> Array:
    root = np.sqrt(mass)[:, None]
    straight = np.linalg.qr(root * np.column_stack([np.ones(len(knots)), knots]))[0]
    rest = np.eye(len(knots)) - straight @ straight.T
    variances, shapes = np.linalg.eigh(rest @ (root * covariance * root.T) @ rest)
    size = min(size, len(knots) - 2)
    variances = np.maximum(variances[-size:], 1e-300)
    return shapes[:, -size:] * np.sqrt(variances / variances.sum()) / root


@dataclass(frozen=True, eq=False)
class Levels:
    """The indicators of a category, times `values` if there are any. They shrink as one block.

    If the category has a `reference` level, its indicator is made here, and comes last. A level
    unseen in training is the mean of the indicators, and so gets the mean effect. The kind is
    levels, or sparse for a table's many columns that are mostly zero, which are treated alike.
    """

    kind: str
    columns: tuple[int, ...]
    reference: bool
    values: Any = None

    @property
    def size(self) -> int:
        return len(self.columns) + self.reference if self.values is None else self.values.shape[1]

    def terms(self, z: Inputs) -> Matrix:
        """They are sparse if there are more than `MOST_DENSE_LEVELS`."""
        own = z.x[:, list(self.columns)]
        own = sparse.csr_array(own) if len(self.columns) > MOST_DENSE_LEVELS else dense(own)
        if self.reference:
            rest = 1.0 - own.sum(axis=1)[:, None]
            own = sparse.hstack([own, rest], "csr") if sparse.issparse(own) else np.c_[own, rest]
        return own if self.values is None else own @ self.values

    def score(self, z: Inputs, coef: Array) -> Array:
        effects = coef if self.values is None else self.values @ coef
        last = effects[-1] * self.reference
        return z.x[:, list(self.columns)] @ (effects[: len(self.columns)] - last) + last


@dataclass(frozen=True, eq=False)
class Surface:
    """An effect of two columns: products of the terms of `first` and `second`.

    `mixing` has a row for each term of the first, a column for each of the second, and along its
    last axis the weight of that product in each term of the surface.
    """

    kind: str
    first: Curve | Levels
    second: Curve | Levels
    mixing: Array

    @property
    def columns(self) -> tuple[int, ...]:
        return self.first.columns + self.second.columns

    @property
    def size(self) -> int:
        return self.mixing.shape[2]

    def terms(self, z: Inputs) -> Array:
        left, right = np.nonzero(self.mixing.any(axis=2))
        products = self.first.terms(z).T[left]
        products *= self.second.terms(z).T[right]
        return (self.mixing[left, right].T @ products).T

    def score(self, z: Inputs, coef: Array) -> Array:
        mixed = (self.mixing @ coef).T @ self.first.terms(z).T
        return np.einsum("ji,ji->i", mixed, self.second.terms(z).T)


@dataclass(frozen=True, eq=False)
class Bumps:
    """Nystrom features: Gaussian bumps at `points`, combined by `mixing`, less their means.

    Distances are measured in the standard columns times `stretch`.
    """

    kind: str
    columns: tuple[int, ...]
    stretch: Array
    points: Array
    mixing: Array
    centre: Array

    @staticmethod
    def fit(z: Array, columns: Sequence[int], stretch: Array, size: int, seed: int = 0) -> "Bumps":
        """The leading principal components of the kernel over `z`, some rows of the `columns`.

        The points are drawn from a normal law like that of the rows, so none of them is a row.
        """
        placed = z * stretch
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(placed.T, bias=True)))
        draws = np.random.default_rng([seed, size]).normal(size=(2 * size, len(columns)))
        # Each column gets its draws by its own shape, so that the columns' order does not matter.
        draws[:, np.argsort((placed**3).mean(axis=0).round(6), kind="stable")] = draws.copy()
        points = placed.mean(axis=0) + draws @ (axes * np.sqrt(np.abs(variances))) @ axes.T
        mixing = nystrom_mixing(points)
        terms = kernel_matrix(placed, points) @ mixing
        variances, shapes = np.linalg.eigh(np.atleast_2d(np.cov(terms.T, bias=True)))
        kept = np.flatnonzero(variances >= 1e-4 * variances[-1])[-size:]
        scale = max(float(np.sqrt(variances[kept].sum())), 1e-3)
        mixing, centre = mixing @ shapes[:, kept], terms.mean(axis=0) @ shapes[:, kept] / scale
        return Bumps("kernel", tuple(columns), stretch, points, mixing / scale, centre)

    @property
    def size(self) -> int:
        return self.mixing.shape[1]

    def terms(self, z: Inputs) -> Array:
        return self.at(z.columns(self.columns))

    def at(self, z: Array) -> Array:
        """The terms at these values of the `columns`."""
        bumps = kernel_matrix(z * self.stretch, self.points)
        return (self.mixing.T @ bumps.T).T - self.centre

    def score(self, z: Inputs, coef: Array) -> Array:
        single = replace(self, mixing=self.mixing @ coef[:, None], centre=self.centre @ coef)
        return single.terms(z)[:, 0]


TermBlock: TypeAlias = Product | Curve | Levels | Surface | Bumps


def is_sparse(block: TermBlock) -> bool:
    return isinstance(block, Levels) and len(block.columns) > MOST_DENSE_LEVELS


def sides(block: TermBlock) -> list[tuple[int, ...]]:
    """For each number or category that a block reads, its positions in the encoded matrix."""
    if isinstance(block, Surface):
        return [block.first.columns, block.second.columns]
    if isinstance(block, Levels):
        return [block.columns]
    return [(j,) for j in dict.fromkeys(block.columns)]
