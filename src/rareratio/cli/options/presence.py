"""The options of ``rareratio presence``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter, validators

from rareratio.cli.options.shared import (
    MODEL,
    FoldCount,
    Names,
    Seed,
    Switch,
)


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class PresenceModel:
    """The model of the presences.

    Parameters
    ----------
    only
        Use only some of the presences, such as species=kiwi.
    method
        A tuned point process, or Maxent with its usual features.
    groups
        The point process's components: a number, or lists like soil=ph,clay climate=rain,frost.
    weights
        A column of the background that gives the area or effort that each row stands for.
    cluster
        A column of the presences that marks related records, such as those of one site.
    folds
        The folds for the held-out figures; 0 skips them.
    seed
        Seeds the folds and the fit.
    """

    only: str | None = None
    method: Literal["point-process", "maxent"] = "point-process"
    groups: Names = ()
    weights: str | None = None
    cluster: str | None = None
    folds: FoldCount = 5
    seed: Seed = 0


@Parameter(name="*", group=Group("Places", sort_key=-1))
@dataclass(frozen=True, kw_only=True)
class Places:
    """Where the records lie, and where people looked.

    Parameters
    ----------
    rasters
        The layers: a folder of GeoTIFFs, files, or NAME=FILE. They need the geo extra.
    xy
        The columns of the coordinates, east and then north. Usual names are found without it.
    crs
        Their system, such as EPSG:32610. By default they are degrees, or else like the layers'.
    region
        Where people looked: GeoJSON, a shapefile, a raster, or west,south,east,north.
    effort
        A raster of the search effort. The background is drawn in proportion to it.
    background_size
        The most cells to draw as the background.
    all_records
        Keep every record. Otherwise a cell keeps one, or more if it was searched harder.
    use_coordinates
        Let the model use the coordinates as predictors. On rasters they are blurred to 10 km.
    block_size
        The side of the blocks that are held out, in km if the system is known. 0 is for no blocks.
    show_rows
        Show the exact places of the records in the report, and do not blur the coordinates.
    """

    rasters: Annotated[tuple[Path, ...], Parameter(consume_multiple=True, show_default=False)] = ()
    xy: tuple[str, str] | None = None
    crs: str | None = None
    region: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    effort: Path | None = None
    background_size: Annotated[int, Parameter(validator=validators.Number(gt=0))] = 10_000
    all_records: Switch = False
    use_coordinates: Switch = False
    block_size: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None
    show_rows: Switch = False

    @property
    def files(self) -> list[Path]:
        """Those that tell where people looked."""
        return [Path(name) for name in (self.region, self.effort) if name]


POINT_PROCESS, AS_NAMED = PresenceModel(), Places()
