"""Held-out figures that allow for records near each other resembling each other.

Points are rows of two coordinates on a plane.
"""

import numpy as np

from rareratio.base.types import Array, Indices, Mask
from rareratio.fitting.folds import Folds, draw_folds

#: The records span about so many blocks each way: enough to deal into five folds.
_BLOCKS_ACROSS = 3
#: The width of the gap around held-out blocks, as a share of a block's side. A narrower gap lets
#: a clump that straddles an edge predict its own other half.
_GAP = 0.25
#: A block is at least so many cells wide, so that its gap holds the cells that touch it.
_LEAST_CELLS = 6
#: Records are confined if they span less than this share of the background each way.
_CONFINED = 0.2


def block_side(records: Array, everywhere: Array, cell_size: float = 0) -> float:
    """A round size for blocks, from the box that holds the central 90% of the recorded places.

    Records within a gap's width are one place, so that a well searched spot cannot shrink the box.
    """
    first = _reach(records) or _reach(everywhere) or 1.0
    places = np.unique(squares(records, _GAP * first / _BLOCKS_ACROSS), return_index=True)[1]
    side = max(first, _reach(records[places])) / _BLOCKS_ACROSS
    return float(f"{max(side, _LEAST_CELLS * cell_size):.2g}")


def is_confined(records: Array, background: Array) -> bool:
    """Whether the records lie in one small part of the land, so no fold tests another part."""
    return bool(_reach(records) < _CONFINED * _reach(background))


def _reach(points: Array) -> float:
    spans = np.ptp(np.quantile(points, [0.05, 0.95], axis=0), axis=0)
    # Records along a coast or a river span a box with hardly any area.
    return max(np.sqrt(spans.prod()), spans.max() / _BLOCKS_ACROSS)


def squares(points: Array, side: float) -> Indices:
    """For each point, the number of its square on a grid.

    >>> squares(np.array([[0.5, 0.5], [3.5, 0.5], [1.5, 1.0]]), 2).tolist()
    [0, 1, 0]
    """
    east, north = np.floor(points / side).T
    return np.unique(east + 1j * north, return_inverse=True)[1]


def spatial_folds(
    points: Array, event: Mask, side: float, count: int, seed: int, cluster: Indices | None = None
) -> Folds:
    """Folds of whole blocks, each with events and other rows on both sides.

    No fold trains on a row near those that it holds out, nor on one in a `cluster` with them.
    """
    from scipy.spatial import KDTree

    folds = []
    for train, test in draw_folds(event, count, seed, cluster=squares(points, side)):
        near = KDTree(points[test]).query(points[train], distance_upper_bound=_GAP * side)[0]
        train = train[np.isinf(near)]
        if cluster is not None:
            train = train[~np.isin(cluster[train], cluster[test])]
        if all(0 < event[rows].sum() < len(rows) for rows in (train, test)):
            folds.append((train, test))
    return folds


def levelled(values: Array, background: Array, fold: Indices) -> Array:
    """Predictions, rescaled within each fold so that all folds' backgrounds are spread alike.

    A model that lacks a region with many records rates everything else higher, so comparing rows
    across folds would count against any model. `background` is each row's weight in it.
    """
    ranks = np.empty(len(values))
    for own in (fold == k for k in np.unique(fold)):
        ranks[own] = shares_below(values[own], background[own])
    distinct, first = np.unique(values[background > 0], return_index=True)
    return np.interp(ranks, shares_below(values, background)[background > 0][first], distinct)


def shares_below(values: Array, weight: Array) -> Array:
    """For each value, the share of the weight on lower values. Equal ones count half.

    >>> shares_below(np.array([5.0, 1.0, 3.0]), np.array([1.0, 1.0, 0.0])).tolist()
    [0.75, 0.25, 0.5]
    """
    place = np.unique(values, return_inverse=True)[1]
    mass = np.bincount(place, weight)
    return (mass.cumsum() - mass / 2)[place] / mass.sum()
