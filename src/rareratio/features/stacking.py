"""Two samples as one table, with their columns matched by name."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from rareratio.base.checks import check_column
from rareratio.base.errors import InputError
from rareratio.base.types import Indices, TableLike
from rareratio.features.columns import Source


def concatenate(*, target: TableLike, source: TableLike) -> TableLike:
    """The target's rows and then the source's. Extra columns of a target frame are ignored."""
    first, second = Source.of(_as_table(target)), Source.of(_as_table(source))
    if first.is_frame and second.is_frame:
        return _concatenate_frames(first, second)
    if first.shape[1] != second.shape[1]:
        raise InputError(
            f"The target has {first.shape[1]} columns and the source has {second.shape[1]}. "
            "Pass the same columns, or pass two frames to match them by name."
        )
    if first.is_frame or second.is_frame:
        frame = first if first.is_frame else second
        return _concatenate_frames(_like(first, frame), _like(second, frame))
    if sparse.issparse(first.table) or sparse.issparse(second.table):
        return sparse.vstack([first.table, second.table], format="csr")
    return np.concatenate([first.table, second.table])


def stack(*, target: TableLike, source: TableLike) -> tuple[TableLike, Indices]:
    """Two samples as ``X, y`` for pipelines and model selection; y is 1 on the target's rows.

    The rows are interleaved, so that unshuffled folds hold both samples.

    Examples
    --------
    >>> X, y = stack(target=[[1.0], [2.0]], source=[[5.0], [6.0], [7.0], [8.0]])
    >>> y.tolist()
    [0, 1, 0, 0, 1, 0]
    """
    table = Source.of(concatenate(target=target, source=source))
    n_target = row_count(target)
    places = [(np.arange(size) + 0.5) / size for size in (n_target, table.shape[0] - n_target)]
    order = np.argsort(np.concatenate(places), kind="stable")
    mixed = table.table[order]
    if table.is_frame:
        mixed = nw.maybe_reset_index(mixed).to_native()
    return mixed, (order < n_target).astype(int)


def row_count(table: TableLike) -> int:
    return table.shape[0] if hasattr(table, "shape") else len(table)


def _as_table(sample: TableLike) -> TableLike:
    """A sample of single values is one column."""
    series = nw.from_native(sample, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return series.to_frame().to_native()
    flat = not hasattr(sample, "columns") and np.ndim(sample) == 1
    return np.asarray(sample)[:, None] if flat else sample


def _like(sample: Source, frame: Source) -> Source:
    """An array as a frame with the other sample's names."""
    if sample.is_frame:
        return sample
    columns = dict(zip(frame.names, sample.table.T, strict=True))
    return Source(nw.from_dict(columns, backend=frame.table.implementation), frame.names)


def _concatenate_frames(target: Source, source: Source) -> TableLike:
    types = target.types(), source.types()
    columns: dict[str, Any] = {}
    for position, name in enumerate(source.names):
        places = target.names.index(check_column(name, target.names, "the target")), position
        kinds = {types[0][name], types[1][name]}
        kind = "category" if "category" in kinds else "date" if "date" in kinds else "number"
        parts = [s.read({name: kind}, [j]) for s, j in zip((target, source), places, strict=True)]
        if kind == "category":
            labels = [part.labels[name] for part in parts]
            values = np.concatenate([np.array(c.levels, object)[c.codes] for c in labels])
            if len(kinds) > 1:
                _check_same_kind(name, types[0][name], [set(c.levels) - {None} for c in labels])
            columns[name] = values.tolist()
            continue
        values = np.concatenate([part.numbers[:, 0] for part in parts])
        if kind == "date":
            values = (values * 86_400e6).round().astype("datetime64[us]")
        columns[name] = values > 0 if kinds == {"boolean"} and np.isfinite(values).all() else values
    return nw.from_dict(columns, backend=source.table.implementation).to_native()


def _check_same_kind(name: str, target_type: str, levels: list[set[Any]]) -> None:
    """Numbers may meet text only if they are codes, so that the text holds numbers too."""
    text, numbers = levels if target_type == "category" else levels[::-1]
    words = sorted(level for level in text if not level.lstrip("-").isdigit())
    if words and numbers:
        sides = ("target", "source")[:: 1 if target_type == "category" else -1]
        raise InputError(
            f"Column {name!r} holds text in the {sides[0]}, such as {words[0]!r}, but not in the "
            f"{sides[1]}. Give it the same type in both."
        )
