"""Blocks of terms, which share a ridge weight. The variances in a block sum to about 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from rareratio.base.types import Array
from rareratio.numerics.kernel_sums import kernel_matrix, nystrom_mixing
from rareratio.terms.warps import blurred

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
    def fit(z: Array, weights: Array, first: int, second: int) -> "Product":
        values = z[:, first] * z[:, second]
        centre = float(weights @ values)
        scale = max(float(np.sqrt(weights @ (values - centre) ** 2)), 1.0)
        return Product("square" if first == second else "pair", (first, second), centre, scale)

    @property
    def size(self) -> int:
        return 1

    def name(self, names: Sequence[str]) -> str:
        parts = [names[j] for j in self.columns]
        return f"{parts[0]}^2" if self.kind == "square" else " * ".join(parts)

    def terms(self, z: Array) -> Array:
        values = z[:, self.columns[0]]
        if len(self.columns) > 1:
            values = (values * z[:, self.columns[1]] - self.centre) / self.scale
        return values[:, None]

    def score(self, z: Array, coef: Array) -> Array:
        return self.terms(z)[:, 0] * coef[0]


@dataclass(frozen=True, eq=False)
class Curve:
    """Splines in one column: straight between the `knots`, where they take `values`, flat beyond.

    The terms are the leading principal components of a Gaussian process, less its straight part.
    Of the two kinds, smooth has a Gaussian kernel, and rough is a random walk over the column's
    ranks, which suits steps and spikes.
    """

    kind: str
    columns: tuple[int, ...]
    knots: Array
    values: Array

    @staticmethod
    def fit(z: Array, weights: Array, column: int) -> list["Curve"]:
        """Both kinds, or just one for a column of few values."""
        knots, mass = _knots(z[:, column], weights)
        if len(knots) < 3:
            return []
        ranks = np.cumsum(mass) - mass / 2
        distance = np.abs(knots[:, None] - knots)
        processes = {"rough": (-np.abs(ranks[:, None] - ranks) - distance / 10, _ROUGH_TERMS)}
        if len(knots) > 4:
            processes["smooth"] = np.exp(-0.6 * distance**2), _SMOOTH_TERMS
        return [
            Curve(kind, (column,), knots, _components(covariance, knots, mass, size))
            for kind, (covariance, size) in processes.items()
        ]

    @property
    def size(self) -> int:
        return self.values.shape[1]

    def name(self, names: Sequence[str]) -> str:
        return f"{self.kind}({names[self.columns[0]]})"

    def terms(self, z: Array) -> Array:
        place = np.interp(z[:, self.columns[0]], self.knots, np.arange(len(self.knots)))
        left = np.minimum(place.astype(np.intp), len(self.knots) - 2)
        result = np.diff(self.values.T).take(left, axis=1)
        result *= place - left
        result += self.values.T.take(left, axis=1)
        return result.T

    def score(self, z: Array, coef: Array) -> Array:
        return np.interp(z[:, self.columns[0]], self.knots, self.values @ coef)


def _knots(values: Array, weights: Array) -> tuple[Array, Array]:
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


def _components(covariance: Array, knots: Array, mass: Array, size: int) -> Array:
    root = np.sqrt(mass)[:, None]
    straight = np.linalg.qr(root * np.column_stack([np.ones(len(knots)), knots]))[0]
    rest = np.eye(len(knots)) - straight @ straight.T
    variances, shapes = np.linalg.eigh(rest @ (root * covariance * root.T) @ rest)
    size = min(size, len(knots) - 2)
    variances = np.maximum(variances[-size:], 1e-300)
    return shapes[:, -size:] * np.sqrt(variances / variances.sum()) / root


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
    def fit(z: Array, stretch: Array, size: int, seed: int = 0) -> "Bumps":
        """The leading principal components of the kernel over the rows `z`.

        The points are drawn from a normal law like that of the rows, so none of them is a row.
        """
        (columns,) = np.nonzero(stretch)
        placed = z[:, columns] * stretch[columns]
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
        indices = tuple(columns.tolist())
        return Bumps("kernel", indices, stretch[columns], points, mixing / scale, centre)

    @property
    def size(self) -> int:
        return self.mixing.shape[1]

    def name(self, names: Sequence[str]) -> str:
        return f"kernel(width {1 / np.linalg.norm(self.stretch):.2g})"

    def terms(self, z: Array) -> Array:
        bumps = kernel_matrix(z[:, self.columns] * self.stretch, self.points)
        return (self.mixing.T @ bumps.T).T - self.centre

    def score(self, z: Array, coef: Array) -> Array:
        single = replace(self, mixing=self.mixing @ coef[:, None], centre=self.centre @ coef)
        return single.terms(z)[:, 0]


TermBlock: TypeAlias = Product | Curve | Bumps
