"""Columns that give the answer away, which are probably leaks or identifiers."""

import numpy as np
import polars as pl

from rareratio.base.checks import listing
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Indices, Mask
from rareratio.tables.special import rounded_twice, single
from rareratio.tables.stacking import concatenate

_NEARLY_PERFECT = 0.99
_FEWEST_ROWS = 10
_MOST_ROWS = 20_000  # of each kind
_MOST_LEVELS = 50
_FEWEST_IN_A_LEVEL = 20


def separating_columns(table: pl.DataFrame, marked: Mask) -> list[str]:
    """The columns that alone tell the marked rows from the others almost perfectly.

    A number is judged by its ranks, and a category by rates taken from the other half of the rows.
    """
    if min(marked.sum(), (~marked).sum()) < _FEWEST_ROWS:
        return []
    rng = np.random.default_rng(0)
    sides = [rng.permutation(np.flatnonzero(side))[:_MOST_ROWS] for side in (marked, ~marked)]
    rows = np.concatenate(sides)
    columns = map(_in_one_rounding, table[rows])
    return [own.name for own in columns if _best_auc(own, marked[rows]) >= _NEARLY_PERFECT]


def _in_one_rounding(column: pl.Series) -> pl.Series:
    if not column.dtype.is_float():
        return column
    x = column.cast(pl.Float64).to_numpy()
    is_mixed = rounded_twice(np.sort(x)[:, None])
    return pl.Series(column.name, single(x), nan_to_null=True) if is_mixed else column


def between_samples(first: pl.DataFrame, second: pl.DataFrame, samples: str) -> list[Finding]:
    """A warning, if a column alone tells two samples apart."""
    parts = [part.sample(min(part.height, _MOST_ROWS), seed=0) for part in (first, second)]
    table = concatenate(target=parts[0], source=parts[1])
    names = separating_columns(table, np.arange(table.height) < parts[0].height)
    text = (
        f"{listing(names)} alone tells {samples} apart almost perfectly. If it is an identifier, "
        "or a date or label of the file itself, leave it out with --ignore."
    )
    return [Finding("leak", text)] if names else []


def certain_levels(table: pl.DataFrame, event: Mask, cluster: Indices | None = None) -> list[str]:
    """Values like ``alarm = 1`` that mark a tenth or more of the events, and nothing else.

    The visits of a few people prove nothing, so the events must be in several clusters.
    """
    found, people = [], np.arange(len(event)) if cluster is None else cluster
    fewest = max(_FEWEST_IN_A_LEVEL, event.sum() / 10)
    for column in table if event.mean() < 0.5 else ():
        common = (
            column.filter(event).alias("level").value_counts().filter(pl.col("count") >= fewest)
        )
        for level, n_events in common.iter_rows():
            has = column.eq_missing(level).to_numpy()
            if n_events >= _NEARLY_PERFECT * has.sum() and len(set(people[has])) >= _FEWEST_ROWS:
                found.append(f"{column.name} = {'(empty)' if level is None else level}")
    return found


def _best_auc(column: pl.Series, marked: Mask) -> float:
    codes = column.to_physical().rank("dense").fill_null(0).to_numpy().astype(np.intp)
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    by_rank = 0.5 if is_text else _auc(codes, marked)
    if not is_text and codes.max() > _MOST_LEVELS:
        return max(by_rank, 1 - by_rank)
    rates = np.unique(_rates_from_other_half(codes, marked), return_inverse=True)[1]
    return max(by_rank, 1 - by_rank, _auc(rates, marked))


def _rates_from_other_half(codes: Indices, marked: Mask) -> Array:
    cell = 2 * codes + np.arange(len(codes)) % 2
    events, rows = (np.bincount(cell, x, 2 * codes.max() + 2)[cell ^ 1] for x in (marked, None))
    return (events + marked.mean()) / (rows + 1)


def _auc(ranks: Indices, marked: Mask) -> float:
    others = np.bincount(ranks[~marked], minlength=ranks.max() + 1)
    return float((np.cumsum(others) - others / 2)[ranks[marked]].mean() / others.sum())
