"""Ratios of two kernel sums in a few columns, with the bandwidth chosen by leaving draws out.

Given the odds so far, each row carries the chance that it belongs to the other sample. The ratio
of the target's kernel sum of these masses to the source's is the factor by which the odds are still
wrong. With constant odds it is the ratio of two kernel density estimates. A pseudo-count joins both
sums, so the factor returns to 1 where rows are few.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices
from rareratio.numerics.functions import Function, Sum
from rareratio.numerics.kernel_density import KernelSum
from rareratio.numerics.kernel_grid import Grid, GridTable
from rareratio.numerics.kernel_sums import kernel_sum
from rareratio.ratio.kernels.draws import Draws

_NAME = "ratio of kernel sums"
#: Nodes in each coordinate of a grid, by the number of columns.
_NODES = {1: 128, 2: 64, 3: 32}
#: In more columns the sums are exact, over at most so many rows of each sample.
_CENTRES = 4096
_CHECKED_ROWS = 1024
_BANDWIDTHS = 3.0 / 1.5 ** np.arange(11)
_PSEUDO_COUNTS = (0.1, 0.5, 2.0, 8.0)


@dataclass(frozen=True, eq=False)
class Factor:
    """A factor of a ratio: ``exp(power * function)``, which reads only some `columns`."""

    name: str
    columns: Indices
    bandwidth: float | None
    function: Function
    #: The rise in held-out log likelihood, beyond what chance would give.
    gain: float = 0.0
    power: float = 1.0


@dataclass(frozen=True, eq=False)
class Residuals:
    """Draws, and the log odds of the target that the fit so far gives them."""

    draws: Draws
    log_odds: Array

    def correction(self, columns: Sequence[int], rivals: int = 1) -> Factor:
        """The best correction in these columns, one of so many `rivals` that are being tried."""
        chance = 1.5 + np.log(rivals)
        fit = _on_grid if len(columns) in _NODES else _on_centres
        return fit(self, np.sort(columns), chance)

    def corrections(self, subsets: Sequence[Sequence[int]]) -> list[Factor]:
        """The correction in each set of columns, the best first."""
        fitted = thread_map(lambda columns: self.correction(columns, self.rivals(subsets)), subsets)
        return sorted(fitted, key=lambda correction: -round(correction.gain, 6))

    def rivals(self, subsets: Sequence[Sequence[int]]) -> int:
        """Sets of columns were picked from all of them, which leaves that much room for luck."""
        return max(len(subsets), self.draws.x.shape[1])

    def masses(self) -> tuple[Array, Array]:
        """Each row's mass, and the part of it that belongs to one draw."""
        other = expit(np.where(self.draws.in_target, -self.log_odds, self.log_odds))
        return other * self.draws.weight, other * self.draws.own


def held_out_gain(mass: Array, right: Array, wrong: Array) -> float:
    """The rise in log likelihood if the odds of each row's own sample grow by right / wrong."""
    return float(2 * mass @ np.log(2 * right / (right + wrong)))


def _tune(
    sums_at: Callable[[float], tuple[Array, Array]],
    bandwidths: Iterable[float],
    mass: Array,
    own: Array,
) -> tuple[float, float, float]:
    """The best gain, with its bandwidth and pseudo-count. Bandwidths come widest first.

    `sums_at` gives the kernel sums, at the rows to be checked, of their own and the other sample.
    """
    best, worse = (-np.inf, 0.0, 0.0), 0
    for bandwidth in bandwidths:
        same, other = sums_at(bandwidth)
        same = np.maximum(same - own, 0.0)
        tried = max((held_out_gain(mass, same + c, other + c), c) for c in _PSEUDO_COUNTS)
        worse = 0 if tried[0] > best[0] - 1 else worse + 1
        if tried[0] > best[0] + 1e-6:
            best = (tried[0], float(bandwidth), tried[1])
        if worse == 2:
            break
    return best


def _bandwidths(x: Array, least: float) -> Array:
    """Candidates that reach from one value to the next, even in rounded columns."""
    gaps = [np.diff(np.unique(column[:: 1 + len(x) // 2000])) for column in x.T]
    resolution = min((np.median(gap) for gap in gaps if len(gap)), default=0.0)
    return _BANDWIDTHS[: max(1, (max(least, resolution / 4) <= _BANDWIDTHS).sum())]


def _on_grid(residuals: Residuals, columns: Indices, chance: float) -> Factor:
    draws, (mass, own) = residuals.draws, residuals.masses()
    x = draws.x.T[columns].T
    # Bandwidths shrink as samples grow, and the nodes must stay closer than that.
    finer = np.clip((draws.sizes.min() / 10_000) ** (1 / (3 + len(columns))), 1, 2.5)
    grid = Grid.over(x, int(_NODES[len(columns)] * finer))
    binned = np.array([grid.bin(x[s], mass[s], mass[s] * own[s]) for s in draws.sides])
    tables = binned[:, 0]
    side, node = np.nonzero(tables)

    def sums_at(bandwidth: float) -> tuple[Array, Array]:
        sums = grid.smooth(tables, bandwidth)
        return sums[side, node], sums[1 - side, node]

    node_mass = tables[side, node]
    candidates = _bandwidths(x, grid.step.max())
    gain, bandwidth, count = _tune(
        sums_at, candidates, node_mass, binned[side, 1, node] / node_mass
    )
    target, source = grid.smooth(tables, bandwidth) + count
    function = GridTable(columns, grid, np.log(target / source))
    return Factor(_NAME, columns, bandwidth, function, gain - chance)


def _on_centres(residuals: Residuals, columns: Indices, chance: float) -> Factor:
    rows, draws = residuals.draws.pick(_CENTRES)
    prior = draws.log_odds - residuals.draws.log_odds
    mass, own = Residuals(draws, residuals.log_odds[rows] + prior).masses()
    x = draws.x[:, columns]
    values = mass[:, None] * np.column_stack([draws.in_target, ~draws.in_target])
    checked, sample = draws.pick(_CHECKED_ROWS)
    in_target = sample.in_target
    checked_mass = (
        (mass / draws.weight)[checked] * sample.shares * np.where(in_target, *draws.sizes)
    )

    def sums_at(bandwidth: float) -> tuple[Array, Array]:
        target, source = kernel_sum(x[checked] / bandwidth, x / bandwidth, values).T
        return np.where(in_target, target, source), np.where(in_target, source, target)

    gain, bandwidth, count = _tune(sums_at, _bandwidths(x, 0.2), checked_mass, own[checked])
    # A gain that is measured on some of the rows is noisier.
    chance *= len(x) / len(checked)
    unmixing = np.eye(draws.x.shape[1])[:, columns] / bandwidth
    sums = tuple(
        KernelSum(unmixing, x[side] / bandwidth, mass[side], count) for side in draws.sides
    )
    return Factor(_NAME, columns, bandwidth, Sum(sums, (1.0, -1.0)), gain - chance)
