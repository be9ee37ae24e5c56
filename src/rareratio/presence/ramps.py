"""Maxent's features. Each is a ramp from 0 to 1 along a column, or along a product of two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.rows import map_rows

#: The number of gaps between a column's equally spaced knots.
GAPS = 49
_NONE = -1
_KNOTS = np.arange(GAPS + 1)
#: The knots at which each hinge of a column starts and ends: rising to the top, then from the foot.
_STARTS, _ENDS = np.append(_KNOTS[:-1], [0] * GAPS), np.append([GAPS] * GAPS, _KNOTS[1:])
_AT_KNOTS = ((_KNOTS - _STARTS[:, None]) / (_ENDS - _STARTS)[:, None]).clip(0, 1)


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
            products = x.T[partners]
            products *= x[:, j]
            parts.append((np.full(len(partners), j), partners, products.min(1), products.max(1)))
        n_plain = sum(len(part[0]) for part in parts)
        for j in curved if "h" in classes else ():
            knots = np.linspace(low[j], high[j], GAPS + 1)
            start, end = knots[_STARTS], knots[_ENDS]
            parts.append((np.full(2 * GAPS, j), np.full(2 * GAPS, _NONE), start, end))
        first, second, start, end = map(np.concatenate, zip(*parts, strict=True))
        hinge = np.arange(len(first)) >= n_plain
        return Ramps(first, second, start, end, hinge).take(hinge | (end > start))

    def __len__(self) -> int:
        return len(self.first)

    size = property(__len__)

    def take(self, kept: Indices | Mask | slice) -> "Ramps":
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
    """Products with ``ramps.terms(x)`` for all candidates, without that matrix.

    The plain features make up a quadratic form, and a column's hinges a line that bends at knots.
    """

    def __init__(self, ramps: Ramps, x: Array) -> None:
        self._plain, self._x = ramps.take(~ramps.hinge), x
        whole = ramps.take(np.flatnonzero(ramps.hinge)[:: 2 * GAPS])  # each spans its column
        places = (x[:, whole.first] - whole.start) * (GAPS / (whole.end - whole.start))
        left = np.minimum(places.astype(np.int32), GAPS - 1)
        shares = np.stack([1 - (places - left), places - left], axis=2)
        left += np.arange(len(whole), dtype=np.int32) * (GAPS + 1)
        parts = shares.ravel(), np.stack([left, left + 1], axis=2).ravel()
        starts = np.arange(len(x) + 1) * 2 * len(whole)
        #: Each row's share in the two knots around it, in every column.
        self._near = sparse.csr_array((*parts, starts), (len(x), len(whole) * (GAPS + 1)))
        paired = self._plain.second != _NONE
        factors = np.array([self._plain.first[paired], self._plain.second[paired]])
        used, place = np.unique(factors, return_inverse=True)
        self._paired, self._pairs, self._factors = paired, tuple(place.reshape(2, -1)), x[:, used]

    def __call__(self, weights: Array) -> Array:
        """``weights @ terms``"""
        plain, factors = self._plain, self._factors
        sums = (weights @ self._x)[plain.first]
        sums[self._paired] = ((factors.T * weights) @ factors)[self._pairs]
        sums = (sums - plain.start * weights.sum()) / (plain.end - plain.start)
        return np.append(sums, (self._near.T @ weights).reshape(-1, GAPS + 1) @ _AT_KNOTS.T)

    def score(self, coef: Array) -> Array:
        """``terms @ coef``"""
        plain, factors, paired = self._plain, self._factors, self._paired
        slopes, form = (
            coef[: len(plain)] / (plain.end - plain.start),
            np.zeros((factors.shape[1],) * 2),
        )
        form[self._pairs] = slopes[paired]
        linear = self._x @ np.bincount(plain.first[~paired], slopes[~paired], self._x.shape[1])
        bent = self._near @ (coef[len(plain) :].reshape(-1, 2 * GAPS) @ _AT_KNOTS).ravel()
        return (
            linear
            + np.einsum("ji,ji->i", form @ factors.T, factors.T)
            + bent
            - slopes @ plain.start
        )
