"""Presences and a background, with the place of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from rareratio.base.checks import check_weights
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, Mask, TableLike
from rareratio.maps.coordinates import coordinate_columns, flattened, read_points
from rareratio.presence.point_process import PointProcess
from rareratio.presence.scales import AREA, MEAN_EFFORT
from rareratio.tables.columns import Source
from rareratio.tables.stacking import concatenate


@dataclass(frozen=True, eq=False)
class Sites:
    """The rows that a presence-only model is fitted to, and where they lie.

    `sample_sites` takes them from rasters, and `Sites.of` from two tables.

    Attributes
    ----------
    presences, background : frames
        The conditions at each site.
    weight : array or None
        The area or effort that each background row stands for, unless they are all alike.
    area : float or None
        The square km that the background was drawn from.
    effort : float or None
        The mean effort over that area, if a raster gave it.
    """

    presences: Any
    background: Any
    weight: Array | None = None
    area: float | None = None
    #: The presences and then the background, on a plane whose `unit` is "km" or unknown.
    points: Array | None = field(default=None, repr=False)
    unit: str = ""
    #: For each presence: a label that related ones share, its cell, and its row of the records.
    cluster: Indices | None = field(default=None, repr=False)
    cells: Indices | None = field(default=None, repr=False)
    rows: Indices | None = field(default=None, repr=False)
    effort: float | None = None
    #: The side of a raster's cell, in the `unit`.
    cell_size: float = field(default=0.0, repr=False)

    @staticmethod
    def of(
        *,
        presences: TableLike,
        background: TableLike,
        xy: Sequence[str] | None = None,
        crs: Any = None,
        weight: Any = None,
        use_coordinates: bool = False,
    ) -> "Sites":
        """From two frames that both have coordinates. The parameters are as for `sample_sites`."""
        tables = [Source.of(presences), Source.of(background)]
        names = coordinate_columns(tables[1].names, xy)
        points = np.vstack([read_points(table, names) for table in tables])
        frames = [table.native for table in tables]
        if not use_coordinates:
            frames = [own[[c for c in own.columns if c not in names]] for own in frames]
        if weight is not None:
            weight = check_weights("weight", weight, len(frames[1]))
        if np.isnan(points).any():
            raise InputError(f"Every row needs both coordinates, {names[0]!r} and {names[1]!r}.")
        return Sites(frames[0], frames[1], weight, None, *flattened(points, crs, names))

    @cached_property
    def table(self) -> pl.DataFrame:
        return concatenate(target=self.presences, source=self.background)

    @cached_property
    def event(self) -> Mask:
        return np.arange(len(self.table)) < len(self.presences)

    @cached_property
    def per_row(self) -> dict[str, Any]:
        """What a fit to `table` is told of its rows."""
        found: dict[str, Any] = {}
        if self.weight is not None:
            relative = self.weight / self.weight.mean()
            found["sample_weight"] = np.append(np.ones(len(self.presences)), relative)
        if self.cluster is not None:  # each background row is a cluster of its own
            others = self.cluster.max() + 1 + np.arange(len(self.background))
            found["cluster"] = np.append(self.cluster, others)
        return found

    def fit(self, estimator: Any = None) -> Any:
        """A fitted copy of an estimator: by default, of ``PointProcess()``.

        A point process gets the `area`, so that its intensity is in presences per square km, at
        the mean `effort`. Without an area, it is in presences per whole background.
        """
        model = PointProcess() if estimator is None else clone(estimator)
        area = {"exposure": self.area} if isinstance(model, PointProcess) else {}
        model.fit(self.table, self.event, **self.per_row, **area)
        if area and self.area:
            facts = {AREA: self.area} | ({MEAN_EFFORT: self.effort} if self.effort else {})
            own = {key: value for key, value in model.summary_.facts.items() if key != "exposure"}
            model.summary_ = replace(model.summary_, facts=own | facts)
        return model
