"""Apply a saved model to rasters, and write a map."""

import json
from collections.abc import Sequence
from pathlib import Path

from rareratio.base.display import printable
from rareratio.base.errors import InputError
from rareratio.cli.output import Log
from rareratio.maps.extra import holds_rasters


def is_asked_for(paths: Sequence[Path], out: Path) -> bool:
    """Whether the paths are rasters. Only they give a map, and only they come in numbers."""
    if holds_rasters(paths[0].expanduser()):
        return True
    if len(paths) > 1:
        raise InputError("predict takes one table, or rasters.")
    if out.suffix.lower() in (".tif", ".tiff"):
        cause = "is no raster, nor a folder of them" if paths[0].exists() else "does not exist"
        raise InputError(f"A map needs layers, but {paths[0]} {cause}.")
    return False


def run(
    model_path: Path,
    paths: Sequence[Path],
    out: Path,
    scale: str | None,
    *,
    as_json: bool,
    exposure: str | None = None,
) -> None:
    """Carry out ``rareratio predict`` on rasters."""
    from rareratio.files.models import load
    from rareratio.maps.layers import Layers
    from rareratio.maps.mapping import predict_map

    if exposure:
        raise InputError("--exposure is for a table.")
    log, layers = Log(), Layers(paths)
    with log.stage("Mapping"):
        done = predict_map(load(model_path), layers, out, scale=scale)
    if as_json:
        files = {"map": str(done.path), "extrapolation": str(done.extrapolation)}
        facts = {"cells": done.cells, "scale": done.scale, "unit": done.unit}
        facts |= {"outside": done.outside, "files": files}
        print(json.dumps({**facts, "warnings": log.cautions, "notes": log.notes}, indent=2))
    else:
        scale = f"{done.scale} scale" + f" ({done.unit})" * bool(done.unit)
        print(printable(f"Wrote {done.path}: {done.cells:,} cells, on the {scale}."))
        outside = f"{sum(done.outside.values()):.1%} of them lie outside the training range"
        print(printable(f"Wrote {done.extrapolation}: {outside}."), flush=True)
    log.say_cautions()
