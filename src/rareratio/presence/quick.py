"""A fitted score, rearranged to be quick on the millions of cells of a map.

Its products become one quadratic form, and the curves of a column become one curve. Its kernels,
which take most of the time, are summed in single precision, in which a map is stored anyway.
"""

import copy
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.types import Array
from rareratio.numerics.functions import BrokenLine, Function, Quadratic
from rareratio.presence.intensity import Intensity
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import Bumps, Curve, Product

#: So many kernel values in single precision stay in a core's own cache.
_TILE_CELLS = 60_000
#: `exp` is slow where it underflows single precision, so exponents stop here.
_LOWEST_EXPONENT = -80.0
#: Kernels whose weights could magnify rounding to more than this in a log ratio stay in double.
_MOST_ERROR = 1e-4


def for_maps(model: Any) -> Any:
    """A copy of a point process that predicts more quickly. Any other model stays as it is."""
    fitted = getattr(model, "function_", None)
    if (
        not isinstance(fitted, Intensity)
        or not isinstance(fitted.basis, Basis)
        or not fitted.basis.blocks
    ):
        return model
    parts = tuple(_score(fitted.basis, row[1:]) for row in fitted.estimates.coef)
    quick = copy.copy(model)
    quick.function_ = _QuickIntensity(**vars(fitted), parts=parts)
    return quick


@dataclass(frozen=True, eq=False)
class _QuickIntensity(Intensity):
    """Each score is its intercept plus one of the `parts`."""

    parts: tuple[Function, ...] = ()

    def scores(self, x: Array) -> Array:
        return np.array([part(x) for part in self.parts]).T + self.estimates.coef[:, 0]


def _score(basis: Basis, slopes: Array) -> Function:
    products, curves, quick = [], defaultdict(list), list[Function]()
    others, rest = [], list[Array]([np.empty(0)])
    for block, span in zip(basis.blocks, basis.spans, strict=True):
        coef = slopes[span]
        if isinstance(block, Product):
            products.append((block, coef[0]))
        elif isinstance(block, Curve):
            curves[block.columns[0]].append(BrokenLine(block.knots, block.values @ coef))
        elif isinstance(block, Bumps) and (single := _SingleBumps.of(block, coef)):
            quick.append(single)
        else:
            others.append(block)
            rest.append(coef)
    quick += [_one_curve(column, lines) for column, lines in curves.items()]
    quick += [_quadratic(products)] if products else []
    usual, joined = replace(basis, blocks=tuple(others)), np.concatenate(rest)

    def score(x: Array) -> Array:
        if sparse.issparse(x):  # as for a layer with hundreds of classes
            return basis.score(x, slopes)
        z = basis.standard(x)
        return sum((part(z) for part in quick), usual.score(x, joined) if others else 0 * z[:, 0])

    return score


def _quadratic(products: list[tuple[Product, float]]) -> Quadratic:
    used = np.unique([j for block, _ in products for j in block.columns])
    constant, linear, quadratic = 0.0, np.zeros(len(used)), np.zeros((len(used), len(used)))
    for block, slope in products:
        place = tuple(np.searchsorted(used, block.columns))
        (linear if len(place) == 1 else quadratic)[place] += slope / block.scale
        constant -= slope * block.centre / block.scale
    return Quadratic(used, constant, linear, quadratic)


def _one_curve(column: int, lines: list[BrokenLine]) -> Function:
    knots = np.unique(np.concatenate([line.knots for line in lines]))
    total = BrokenLine(knots, np.sum([line(knots) for line in lines], axis=0))
    return lambda z: total(z[:, column])


@dataclass(frozen=True, eq=False)
class _SingleBumps:
    """``weights @ exp(points @ [u, |u|^2, 1]) - centre``, where u is a row as `block` places it."""

    block: Bumps
    points: Array
    weights: Array
    centre: float

    @staticmethod
    def of(block: Bumps, coef: Array) -> "_SingleBumps | None":
        weights, squares = block.mixing @ coef, (block.points**2).sum(axis=1)
        if np.finfo(np.float32).eps * np.linalg.norm(weights * (1 + squares)) > _MOST_ERROR:
            return None
        points = np.column_stack([block.points, np.full(len(squares), -0.5), -squares / 2])
        single = points.astype(np.float32), weights.astype(np.float32)
        return _SingleBumps(block, *single, float(block.centre @ coef))

    def __call__(self, z: Array) -> Array:
        rows = np.ones((self.points.shape[1], len(z)), np.float32)
        for row, column, stretch in zip(rows, self.block.columns, self.block.stretch, strict=False):
            np.multiply(z[:, column], stretch, out=row)
        rows[-2] = np.einsum("ji,ji->i", rows[:-2], rows[:-2])
        reach = np.sqrt(rows[-2].max()) + np.sqrt(-2 * self.points[:, -1].min())
        result, step = np.empty(len(z)), _TILE_CELLS // len(self.points)
        for start in range(0, len(z), step):
            tile = self.points @ rows[:, start : start + step]
            if -(reach**2) / 2 < _LOWEST_EXPONENT:
                np.maximum(tile, _LOWEST_EXPONENT, out=tile)
            result[start : start + step] = self.weights @ np.exp(tile, out=tile)
        return result - self.centre
