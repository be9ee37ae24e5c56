"""Where the rows of ``rareratio presence`` lie: on rasters, or by two columns of its tables."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Mask
from rareratio.cli.inputs import read_columns
from rareratio.cli.options.presence import Places
from rareratio.cli.options.shared import Columns
from rareratio.cli.output import Log
from rareratio.files.tables import TableFile
from rareratio.maps.coordinates import coordinate_columns, flattened, named_as_coordinates
from rareratio.maps.layers import Layers
from rareratio.maps.records import Records, absences, pooled, species_in
from rareratio.maps.sampling import sample_sites
from rareratio.maps.sites import Sites


def open_layers(places: Places, columns: Columns, records: TableFile, log: Log) -> Layers:
    """The layers that the options choose. Those that tell where people looked are none of them."""
    layers = Layers(places.rasters, categorical=columns.categorical)
    ignored = {
        layers.find(n)
        for n in columns.ignore
        if layers.spelling_of(n) or not records.spelling_of(n)
    }
    names = [
        name for name in map(layers.find, columns.columns or layers.names) if name not in ignored
    ]
    searched = {path.expanduser().resolve() for path in places.files}
    if reserved := [name for name in names if layers.bands[name].path.resolve() in searched]:
        log.note(f"Left out {listing(reserved)}, which tells where people looked.")
    return layers.select(name for name in names if name not in reserved)


def on_rasters(
    files: Sequence[TableFile], chosen: Mask, layers: Layers, places: Places, seed: int, log: Log
) -> Sites:
    """The last file has the records, and any other the records of similar species."""
    records = _records(files[-1], places.xy, log, strict=True).take(chosen)
    similar = _records(files[0], places.xy, log, strict=False) if len(files) > 1 else None
    shared = ("crs", "region", "effort", "background_size", "all_records")
    options = {name: getattr(places, name) for name in shared}
    options["use_coordinates"] = places.use_coordinates and (not places.show_rows or "exact")
    with log.stage("Reading the layers"):
        sites = sample_sites(records, layers, background=similar, random_state=seed, **options)
    if not places.all_records and len(sites.presences) < len(records.points):
        more = ", or more where people looked harder" * bool(similar or places.effort)
        log.note(
            f"The {len(records.points):,} records give {len(sites.presences):,} presences, one for "
            f"each cell{more}. --all-records keeps all that share a cell."
        )
    return sites


def _records(file: TableFile, xy: Sequence[str] | None, log: Log, *, strict: bool) -> Records:
    records = Records.of_file(file, xy, strict=strict)
    if not xy or not all(map(file.spelling_of, xy)):
        log.note("Took {!r} and {!r} of {} for the coordinates.".format(*records.xy, file.label))
    log.note(*file.notes)
    return records


def present(file: TableFile, chosen: Mask, log: Log) -> Mask:
    """The chosen rows of a table of presences, less those that are marked as absences."""
    absent = chosen & absences(file.layout.cells)
    if absent.any() and file.on_disk:
        raise InputError(f"{file.label} has rows that are marked as absences. Remove them.")
    if absent.any():
        text = f"Left out {absent.sum():,} rows of {file.label} that are marked as absences."
        log.caution(Finding("records left out", text))
    log.caution(*pooled(species_in(file.layout.cells).filter(chosen & ~absent)))
    return chosen & ~absent


def coordinates_of(files: Sequence[TableFile], places: Places) -> list[tuple[str, str]]:
    """The pairs of columns that are coordinates in both tables. The first pair makes the blocks."""
    background, presences = files
    pairs = named_as_coordinates(background.columns)
    if places.xy:
        both = [[file.find(name) for name in places.xy] for file in files]
        pairs.insert(0, coordinate_columns(background.columns, both[0]))
    return [pair for pair in dict.fromkeys(pairs) if all(map(presences.spelling_of, pair))]


def unwanted_coordinates(
    file: TableFile, pairs: list[tuple[str, str]], places: Places, columns: Columns, log: Log
) -> list[str]:
    """Coordinates are predictors only when they are asked for, or when there is nothing else."""
    ignored = set(map(file.spelling_of, columns.ignore))
    names = [name for name in dict.fromkeys(chain(*pairs)) if name not in ignored]
    if places.use_coordinates or columns.columns or set(file.columns) <= {*names, *ignored}:
        return []
    if names:
        log.note(
            f"Took {listing(names)} for coordinates, which are no predictors unless you pass "
            "--use-coordinates."
        )
    return names


def placed(
    sites: Sites,
    files: Sequence[TableFile],
    chosen: Mask,
    xy: tuple[str, str],
    crs: str | None,
    log: Log,
) -> Sites:
    """The sites with their points, if every row has two numbers."""
    frames = [read_columns(file, xy, (), log) for file in files[::-1]]
    frames[0] = frames[0].filter(chosen)
    if not all(c.dtype.is_numeric() and not c.has_nulls() for frame in frames for c in frame):
        log.note(f"Some rows have no numbers in {listing(xy)}, so there are no spatial blocks.")
        return sites
    points: Array = np.vstack([frame.to_numpy().astype(float) for frame in frames])
    points, unit = flattened(points, crs, xy)
    return replace(sites, points=points, unit=unit)
