"""Exact sums of the Gaussian kernel ``exp(-|query - point|^2 / 2)``, in linear memory.

Divide the coordinates by the bandwidth first. The exponents of a cache-sized tile are one matrix
product, and NumPy's `exp` is vectorised, so nothing has to be compiled.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices

Result = TypeVar("Result")

_TILE_CELLS = 300_000
_TILE_POINTS = 504
#: `exp` is ten times slower where it underflows, so exponents stop here: at 1e-300.
_LOWEST_EXPONENT = -690.0
#: Entries of a matrix stop at 1e-100, so that their products are not subnormal, which is slow too.
_LOWEST_ENTRY = -231.0
#: Expanding the square loses ``eps * |query|^2``. Queries farther out use differences instead.
_EXPANSION_RADIUS = 200.0
#: Below this share of the total weight, a sum is taken again relative to its largest term.
_FAINT = 1e-200
#: Points this far away add under 3e-18 of the total weight. They are skipped for sums that hold
#: `_BAND_SHARE` of it, which changes a share by less than 3e-12.
_BAND = 9.0
_BAND_SHARE = 1e-6
_BAND_QUERIES = 594


def map_blocks(function: Callable[[slice], Result], n_rows: int, width: int) -> list[Result]:
    """Call `function` on slices of rows, on all cores. Each slice times `width` fits the cache."""
    step = max(1, _TILE_CELLS // max(1, width))
    blocks = [slice(start, start + step) for start in range(0, max(1, n_rows), step)]
    return thread_map(function, blocks)


class _Tiles:
    """Points, laid out so that the exponents between them and a block of queries come quickly."""

    def __init__(self, points: Array, width: int = _TILE_POINTS) -> None:
        self.width = min(width, len(points))
        self._points = points
        self._centre = np.median(points[:: 1 + len(points) // 64], axis=0)
        centred = points - self._centre
        squares = np.einsum("ij,ij->i", centred, centred)
        expanded = np.vstack([centred.T, np.ones(len(points)), -0.5 * squares])
        parts = [slice(start, start + width) for start in range(0, len(points), width)]
        self._tiles = [(p, expanded[:, p].copy(), np.sqrt(squares[p].max())) for p in parts]

    def exponents(self, queries: Array) -> Iterator[tuple[slice, Array, float]]:
        """For each tile: its points, the exponents, and a lower bound on them."""
        centred = queries - self._centre
        squares = np.einsum("ij,ij->i", centred, centred)
        expanded = np.column_stack([centred, -0.5 * squares, np.ones(len(queries))])
        radius = np.sqrt(squares.max(initial=0.0))
        far = np.flatnonzero(squares > _EXPANSION_RADIUS**2)
        # Vector stores are quicker in memory that starts on a cache line.
        buffer = np.empty(len(queries) * self.width + 8)
        buffer = buffer[-buffer.ctypes.data % 64 // 8 :]
        for part, tile, tile_radius in self._tiles:
            out = buffer[: len(queries) * tile.shape[1]].reshape(len(queries), tile.shape[1])
            exponents = np.matmul(expanded, tile, out=out)
            if len(far):
                from scipy.spatial.distance import cdist

                exponents[far] = -0.5 * cdist(queries[far], self._points[part], "sqeuclidean")
            yield part, exponents, -0.5 * (radius + tile_radius) ** 2

    def kernels(self, queries: Array, shift: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """For each tile: its points and the kernel values, which the next tile overwrites."""
        for part, exponents, lowest in self.exponents(queries):
            if shift is not None:
                exponents -= shift[:, None]
            if lowest < _LOWEST_EXPONENT and exponents.min(initial=0.0) < _LOWEST_EXPONENT:
                np.clip(exponents, _LOWEST_EXPONENT, 0.0, out=exponents)
            yield part, np.exp(exponents, out=exponents)

    def largest_exponent(self, queries: Array) -> Array:
        return np.max([tile.max(axis=1) for _, tile, _ in self.exponents(queries)], axis=0)

    def sum(self, queries: Array, values: Array, shift: Array | None = None) -> Array:
        total = np.zeros((len(queries), *values.shape[1:]))
        for part, kernels in self.kernels(queries, shift):
            total += kernels @ values[part]
        return total


def kernel_matrix(queries: Array, points: Array) -> Array:
    """The kernel between every query and every point, for bases with few points.

    >>> kernel_matrix(np.array([[0.0], [1.0]]), np.array([[1.0]])).round(4)
    array([[0.6065],
           [1.    ]])
    """
    tiles = _Tiles(points, width=len(points))
    matrix = np.empty((len(queries), len(points)))

    def fill(rows: slice) -> None:
        _, exponents, lowest = next(tiles.exponents(queries[rows]))
        if lowest < _LOWEST_ENTRY:
            np.clip(exponents, _LOWEST_ENTRY, 0.0, out=exponents)
        np.exp(exponents, out=matrix[rows])

    map_blocks(fill, len(queries), len(points))
    return matrix


def nystrom_mixing(points: Array) -> Array:
    """Turns `kernel_matrix` at these points into features whose products approximate the kernel."""
    values, axes = np.linalg.eigh(kernel_matrix(points, points))
    # A smooth cut-off, so that rounding cannot decide whether a direction is kept.
    kept = values > 1e-10 * values[-1]
    return axes[:, kept] * np.sqrt(values[kept]) / (values[kept] + 1e-8 * values[-1])


def kernel_sum(queries: Array, points: Array, values: Array) -> Array:
    """For each query, the sum over the points of kernel times value.

    `values` has one number, or one row of numbers, for each point. Each term is right to a
    relative 1e-10 or an absolute 1e-299.

    >>> kernel_sum(np.array([[0.0]]), np.array([[0.0], [1.0]]), np.array([1.0, 2.0])).round(4)
    array([2.2131])
    """
    tiles = _Tiles(points)
    sums = map_blocks(lambda rows: tiles.sum(queries[rows], values), len(queries), tiles.width)
    return np.concatenate(sums)


def log_kernel_sum(queries: Array, points: Array, weights: Array) -> Array:
    """The log of `kernel_sum` for positive weights. It stays exact far from all points.

    >>> log_kernel_sum(np.array([[100.0]]), np.array([[0.0]]), np.ones(1))
    array([-5000.])
    """
    tiles = _Tiles(points)
    faint_below = _FAINT * weights.sum()

    def block(rows: slice) -> Array:
        sums = tiles.sum(queries[rows], weights)
        shift = np.zeros(len(sums))
        if (faint := sums < faint_below).any():
            shift[faint] = tiles.largest_exponent(queries[rows][faint])
            sums[faint] = tiles.sum(queries[rows][faint], weights, shift[faint])
        return np.log(sums) + shift

    return np.concatenate(map_blocks(block, len(queries), tiles.width))


def kernel_share(queries: Array, points: Array, weights: Array, counts: Indices) -> Array:
    """For query i, the share of its weighted kernel sum that the first ``counts[i]`` points give.

    With the points sorted by a response, this is the Nadaraya-Watson distribution function.

    >>> kernel_share(np.zeros((1, 1)), np.zeros((4, 1)), np.ones(4), np.array([1]))
    array([0.25])
    """
    order, shares = np.argsort(queries[:, 0]), np.empty(len(queries))

    def fill(rows: Indices) -> None:
        """Neighbouring queries need only the points in a band around them."""
        low, high = queries[rows[[0, -1]], 0]
        near = (low - _BAND < points[:, 0]) & (points[:, 0] < high + _BAND)
        if near.any():
            stops = np.append(0, np.cumsum(near))[counts[rows]]
            first, total = _split_sums(queries[rows], points[near], weights[near], stops)
            shares[rows] = first / total
            rows = rows[total < _BAND_SHARE * weights.sum()]
        if len(rows):
            first, total = _split_sums(queries[rows], points, weights, counts[rows], shifted=True)
            shares[rows] = first / total

    thread_map(fill, [order[i : i + _BAND_QUERIES] for i in range(0, len(order), _BAND_QUERIES)])
    return shares


def _split_sums(
    queries: Array, points: Array, weights: Array, counts: Indices, shifted: bool = False
) -> Array:
    """The sums over the first points and over all; if `shifted`, relative to the largest kernel."""
    tiles, positions = _Tiles(points), np.arange(len(points))
    # Queries with like counts share a block, so that few tiles are cut.
    order, result = np.argsort(counts), np.empty((2, len(queries)))

    def fill(block: slice) -> None:
        rows = order[block]
        (first, total), stops = np.zeros((2, len(rows))), counts[rows]
        shift = tiles.largest_exponent(queries[rows]) if shifted else None
        for part, kernels in tiles.kernels(queries[rows], shift):
            sums = kernels @ weights[part]
            total += sums
            begun, whole = np.searchsorted(stops, [part.start + 1, part.stop])
            cut = slice(begun, whole)
            first[cut] += (kernels[cut] * (positions[part] < stops[cut, None])) @ weights[part]
            first[whole:] += sums[whole:]
        result[:, rows] = first, total

    map_blocks(fill, len(order), tiles.width)
    return result
