"""Maxent's features. Each is a ramp from 0 to 1 along a column, or along a product of two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.rows import map_rows

#: The number of gaps between a column's equally spaced knots.
GAPS = 49
_NONE = -1


@dataclass(frozen=True, eq=False)
class Ramps:
    """``clip((z[first] * z[second] - start) / (end - start), 0, 1)`` for each feature.

    A `second` of -1 stands for a factor of 1. The features that are a `hinge` come last. Without
    `clamp`, only those level off.
    """

    first: Indices
    second: Indices
    start: Array
    end: Array
    hinge: Mask
    clamp: bool = True

    @staticmethod
    def candidates(x: Array, numeric: Mask, classes: str) -> "Ramps":
        """Every feature of the `classes` for the numeric columns, and one for each indicator."""
        low, high = x.min(axis=0), x.max(axis=0)
        (curved,), (plain,) = np.nonzero(numeric), np.nonzero(~numeric | ("l" in classes))
        parts = [(plain, np.full(len(plain), _NONE), low[plain], high[plain])]
        for j in curved:
            partners = curved[
                ((curved == j) & ("q" in classes)) | ((curved > j) & ("p" in classes))
            ]
            products = x[:, partners] * x[:, j, None]
            parts.append((np.full(len(partners), j), partners, products.min(0), products.max(0)))
        n_plain = sum(len(part[0]) for part in parts)
        for j in curved if "h" in classes else ():
            knots = np.linspace(low[j], high[j], GAPS + 1)
            start, end = (
                np.append(knots[:-1], [low[j]] * GAPS),
                np.append([high[j]] * GAPS, knots[1:]),
            )
            parts.append((np.full(2 * GAPS, j), np.full(2 * GAPS, _NONE), start, end))
        first, second, start, end = map(np.concatenate, zip(*parts, strict=True))
        hinge = np.arange(len(first)) >= n_plain
        return Ramps(first, second, start, end, hinge).take(hinge | (end > start))

    def __len__(self) -> int:
        return len(self.first)

    size = property(__len__)

    def take(self, kept: Indices | Mask) -> "Ramps":
        fields = (self.first, self.second, self.start, self.end, self.hinge)
        return Ramps(*(field[kept] for field in fields))  # type: ignore[arg-type]

    def terms(self, z: Array) -> Array:
        """The features, column-major."""
        columns = np.ascontiguousarray(np.asarray(z).T)
        values, paired = columns[self.first], self.second != _NONE
        values[paired] *= columns[self.second[paired]]
        values -= self.start[:, None]
        values *= 1 / (self.end - self.start)[:, None]
        bounded = values if self.clamp else values[np.count_nonzero(~self.hinge) :]
        np.clip(bounded, 0.0, 1.0, out=bounded)
        return values.T

    def score(self, z: Array, coef: Array) -> Array:
        """``terms(z) @ coef``, in blocks that stay in the cache."""
        z = np.asarray(z)
        return map_rows(lambda rows: self.terms(z[rows]) @ coef, z, max(len(self), z.shape[1]))

    def names(self, columns: Sequence[str]) -> list[str]:
        def name(first: int, second: int, start: float, end: float, hinge: bool) -> str:
            if hinge:
                return f"hinge({columns[first]}, {start:.6g}, {end:.6g})"
            partner = "^2" if first == second else f" * {columns[second]}"
            return columns[first] + ("" if second == _NONE else partner)

        return list(map(name, self.first, self.second, self.start, self.end, self.hinge))


class RampSums:
    """``weights @ ramps.terms(x)`` for all candidates, without their matrix."""

    def __init__(self, ramps: Ramps, x: Array) -> None:
        self._plain = ramps.take(~ramps.hinge)
        self._x = x
        whole = ramps.take(np.flatnonzero(ramps.hinge)[:: 2 * GAPS])  # each spans its column
        hinged, low, high = whole.first, whole.start[:, None], whole.end[:, None]
        self._places = (x.T[hinged] - low) * (GAPS / (high - low))
        self._gaps = np.minimum(self._places.astype(np.intp), GAPS)

    def __call__(self, weights: Array) -> Array:
        plain, x = self._plain, self._x
        sums, paired = (weights @ x)[plain.first], plain.second != _NONE
        if paired.any():
            sums[paired] = ((x.T * weights) @ x)[plain.first[paired], plain.second[paired]]
        sums = (sums - plain.start * weights.sum()) / (plain.end - plain.start)
        pairs = zip(self._places, self._gaps, strict=True)
        return np.concatenate([sums, *(_hinge_sums(*pair, weights) for pair in pairs)])


def _hinge_sums(places: Array, gaps: Indices, weights: Array) -> Array:
    """Each hinge is linear in the rows' excess over its knot, which is a cumulative sum."""
    knots = np.arange(GAPS + 1)
    mass, moment = (
        np.bincount(gaps, values, GAPS + 1)[::-1].cumsum()[::-1]
        for values in (weights, weights * places)
    )
    excess = moment - knots * mass
    return np.append(excess[:-1] / (GAPS - knots[:-1]), (moment[0] - excess[1:]) / knots[1:])
