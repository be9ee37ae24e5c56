"""A sum of Gaussian kernels as a fitted function. On long tables it takes linear time."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Array
from rareratio.numerics.kernel_grid import Grid, GridTable, column_range
from rareratio.numerics.kernel_sums import kernel_sum, log_kernel_sum
from rareratio.numerics.rows import thin

#: Nodes are this many bandwidths apart, so a gridded sum errs by at most d / 64 of a kernel's peak.
GRID_STEP = 0.25
_MOST_NODES = 2**20
_MOST_NODES_IN_A_ROW = 2048
#: The grid reaches this many bandwidths past the rows.
_MARGIN = 3.0


@dataclass(frozen=True, eq=False)
class KernelSum:
    """``log_peak + log(max(level + sum(value * kernel(x @ unmixing - point)), floor))``.

    With no level and no floor it stays exact far from all points. Where there is a `table` of the
    sums, the points serve only outside it.

    Examples
    --------
    >>> density = KernelSum.density(np.zeros((1, 1)), np.ones(1), np.eye(1))
    >>> np.exp(density(np.zeros((1, 1)))).round(4)
    array([0.3989])
    """

    unmixing: Array
    points: Array
    values: Array
    level: float = 0.0
    floor: float = 0.0
    log_peak: float = 0.0
    table: GridTable | None = None

    @staticmethod
    def density(x: Array, weight: Array, root: Array, max_rows: int | None = None) -> "KernelSum":
        """The log density estimate whose kernel has a covariance with the Cholesky factor `root`.

        Up to `max_rows` rows it is exact. Longer tables are binned if a fine grid is small enough,
        and a sample of that many rows serves wherever there is no grid.
        """
        unmixing = np.linalg.inv(root).T
        points, shares = x @ unmixing, weight / weight.sum()
        log_peak = float(np.log(np.abs(np.diag(unmixing)) / np.sqrt(2 * np.pi)).sum())
        rows, kept = thin(shares, max_rows or len(shares))
        table = _binned(points, shares) if max_rows and len(shares) > max_rows else None
        return KernelSum(unmixing, points[rows], kept, log_peak=log_peak, table=table)

    def __call__(self, x: Array) -> Array:
        queries = x @ self.unmixing
        if self.table is None:
            return self.log_peak + self._exact(queries)
        logs = np.log(np.maximum(self.table(queries), 1e-300) + self.level)
        if not (inside := self.table.grid.holds(queries)).all():
            logs[~inside] = self._exact(queries[~inside])
        return self.log_peak + logs

    def _exact(self, queries: Array) -> Array:
        if not self.level and not self.floor:
            return log_kernel_sum(queries, self.points, self.values)
        sums = kernel_sum(queries, self.points, self.values)
        return np.log(np.maximum(self.level + sums, self.floor))


def _binned(points: Array, shares: Array) -> GridTable | None:
    low, high = column_range(points)
    nodes = np.ceil((high - low + 2 * _MARGIN) / GRID_STEP) + 1
    if nodes.max() > _MOST_NODES_IN_A_ROW or np.log(nodes).sum() > np.log(_MOST_NODES):
        return None
    grid = Grid(low - _MARGIN, np.full(len(low), GRID_STEP), tuple(map(int, nodes)))
    return GridTable(np.arange(len(low)), grid, grid.smooth(grid.bin(points, shares), 1.0)[0])
