"""What a self-tuned kernel ratio chose, for its summary."""

from collections.abc import Sequence

from rareratio.base.checks import listing
from rareratio.base.display import Table
from rareratio.base.types import Indices
from rareratio.ratio.kernels.basis import BasisRatio
from rareratio.ratio.kernels.corrections import Correction
from rareratio.ratio.kernels.smoothed import SmoothedRatio

_Row = tuple[str, Indices, float | None, float]


def describe_parts(last_step: object, names: Sequence[str]) -> dict[str, Table]:
    """A table of the parts of the fit, if it has any to choose."""
    rows: list[_Row] = []
    if isinstance(last_step, BasisRatio):
        basis = last_step.basis
        rows = [(f"{len(basis.centres)} kernels", basis.columns, basis.bandwidth.mean(), 1.0)]
    elif isinstance(last_step, SmoothedRatio):
        rows = [
            ("ratio of kernel sums", part.columns, part.bandwidth, weight)
            if isinstance(part, Correction)
            else ("ratio of normal laws", part.columns, None, weight * part.power)
            for part, weight in zip(last_step.parts, last_step.weights, strict=True)
        ]
    if not rows:
        return {}
    parts, columns, bandwidths, powers = zip(*rows, strict=True)
    terms = [listing((names[j] for j in used), most=4) for used in columns]
    table = {"part": parts, "terms": terms, "bandwidth": bandwidths, "power": powers}
    return {"parts": Table("Factors of the ratio", table)}
