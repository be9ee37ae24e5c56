"""A Gaussian kernel density estimate that takes linear time on long tables."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Array, Indices
from rareratio.numerics.kernel_grid import Grid, column_range
from rareratio.numerics.kernel_sums import log_kernel_sum

#: Nodes are this many bandwidths apart, so a gridded sum errs by at most d / 64 of a kernel's peak.
GRID_STEP = 0.25
_MOST_NODES = 2**20
_MOST_NODES_IN_A_ROW = 2048
#: The grid reaches this many bandwidths past the rows.
_MARGIN = 3.0


@dataclass(frozen=True, eq=False)
class KernelDensity:
    """Weighted points, in units of the bandwidth, and perhaps their sums on a grid.

    Examples
    --------
    >>> density = KernelDensity.fit(np.zeros((1, 1)), np.ones(1), np.eye(1))
    >>> np.exp(density.log_density(np.zeros((1, 1)))).round(4)
    array([0.3989])
    """

    unmixing: Array
    points: Array
    shares: Array
    grid: Grid | None = None
    table: Array | None = None

    @classmethod
    def fit(
        cls, x: Array, weight: Array, root: Array, max_rows: int | None = None
    ) -> "KernelDensity":
        """The estimate whose kernel has a covariance with the Cholesky factor `root`.

        Up to `max_rows` rows it is exact. Longer tables are binned if a fine grid is small enough,
        and a sample of that many rows serves wherever there is no grid.
        """
        unmixing = np.linalg.inv(root).T
        points, shares = x @ unmixing, weight / weight.sum()
        if max_rows is None or len(points) <= max_rows:
            return cls(unmixing, points, shares)
        rows, kept = thin(shares, max_rows)
        low, high = column_range(points)
        nodes = np.ceil((high - low + 2 * _MARGIN) / GRID_STEP) + 1
        if nodes.max() > _MOST_NODES_IN_A_ROW or np.log(nodes).sum() > np.log(_MOST_NODES):
            return cls(unmixing, points[rows], kept)
        grid = Grid(low - _MARGIN, np.full(len(low), GRID_STEP), tuple(map(int, nodes)))
        return cls(
            unmixing, points[rows], kept, grid, grid.smooth(grid.bin(points, shares), 1.0)[0]
        )

    @property
    def log_peak(self) -> float:
        """The log of the kernel's density at its centre."""
        return float(np.log(np.abs(np.diag(self.unmixing)) / np.sqrt(2 * np.pi)).sum())

    def log_density(self, x: Array) -> Array:
        queries = x @ self.unmixing
        if self.grid is None or self.table is None:
            return self.log_peak + log_kernel_sum(queries, self.points, self.shares)
        logs = np.log(np.maximum(self.grid.interpolate(self.table, queries), 1e-300))
        if not (inside := self.grid.holds(queries)).all():
            logs[~inside] = log_kernel_sum(queries[~inside], self.points, self.shares)
        return self.log_peak + logs


def thin(weight: Array, most: int) -> tuple[Indices, Array]:
    """At most so many rows, one from each equal share of the weight, and their new weights."""
    if len(weight) <= most:
        return np.arange(len(weight)), weight
    # A fixed stride could fall in step with a pattern in rows that were not sorted.
    within = np.random.default_rng(0).random(most) if len(weight) > 4 * most else 0.5**0.5
    running = np.cumsum(weight)
    picks = np.searchsorted(running, (np.arange(most) + within) * (running[-1] / most))
    rows, counts = np.unique(picks, return_counts=True)
    return rows, counts * (running[-1] / most)
