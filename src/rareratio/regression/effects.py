"""What one column, or a pair of them, adds to each score: as a table, with its band."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_column, check_row_values, listing
from rareratio.base.display import Table
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, Matrix
from rareratio.fitting.estimates import normal_quantile
from rareratio.numerics.gram import dense
from rareratio.regression.record import Record
from rareratio.tables.encoder import Encoder
from rareratio.terms.basis import Basis
from rareratio.terms.names import columns_read

_CURVE_POINTS, _PAIR_POINTS = 101, 25
_MOST_DENSE_TERMS = 500


def effect_table(record: Record, column: Any, values: Any, level: float | None) -> Table:
    """See `effect_curve` of the classifiers. Without a `level` there is no band."""
    is_pair = isinstance(column, tuple | list)
    names, given = (column, values or (None, None)) if is_pair else ([column], [values])
    if is_pair and not len(set(names)) == len(given) == 2:
        raise InputError("A pair is two different columns, and its values are two lists.")
    known = dict.fromkeys(term.column for term in record.encoder.terms)
    names = [check_column(name, known, "the model's columns") for name in names]
    points = _PAIR_POINTS if is_pair else _CURVE_POINTS
    axes = [_axis(record, *own, points) for own in zip(names, given, strict=True)]
    places = np.indices([len(shown) for shown, _ in axes]).reshape(len(axes), -1)
    x = axes[0][1]
    if is_pair:
        x = sum(rows[np.append(0, 1 + at)] for (_, rows), at in zip(axes, places, strict=True))
    effects, errors = _effects(record, names, x)
    table = {
        heading: [shown[i] for i in at] if isinstance(shown, list) else shown[at]
        for heading, (shown, _), at in zip(("value", "second value"), axes, places, strict=False)
    }
    components = record.estimates.component_names
    table |= dict(zip(components, effects, strict=True))
    if level is not None:
        for name, effect, error in zip(components, effects, errors, strict=False):
            margin, prefix = normal_quantile(level) * error, f"{name} " * (len(components) > 1)
            table |= {f"{prefix}low": effect - margin, f"{prefix}high": effect + margin}
    return Table(f"Effect of {' and '.join(names)} on each score", table)


def has_values(encoder: Encoder, name: str) -> bool:
    """Whether a model reads more of a column than its gaps."""
    is_number = any(term.column == name and not term.is_indicator for term in encoder.terms)
    return is_number or bool(encoder.columns[encoder.names.index(name)].levels)


def _axis(record: Record, name: str, values: Any, points: int) -> tuple[Any, Matrix]:
    """A column's values, and its encoded rows: first for its mean, and then for each value."""
    encoder = record.encoder
    own = [j for j, term in enumerate(encoder.terms) if term.column == name]
    terms, levels = (
        [encoder.terms[j] for j in own],
        encoder.columns[encoder.names.index(name)].levels,
    )
    if levels:
        values = list(levels if values is None else values)
        if unknown := set(values) - set(levels):
            raise InputError(f"{name!r} has no level {listing(unknown)}, only {listing(levels)}.")
        position = {term.level: j for j, term in zip(own, terms, strict=True)}
        cells = [(0, j, term.mean) for j, term in zip(own, terms, strict=True)]
        cells += [(1 + i, position[v], 1.0) for i, v in enumerate(values) if v in position]
    elif not has_values(encoder, name):
        raise InputError(f"The model knows only whether {name!r} is missing.")
    else:
        ends = terms[0].mean + np.array([-2, 2]) * terms[0].sd
        low, high = ends if record.ranges is None else record.ranges[own[0]]
        if values is None:
            values = [0, 1] if encoder.types[name] == "boolean" else np.linspace(low, high, points)
        values = check_row_values("values", values, np.size(values))
        cells = [(i, own[0], value) for i, value in enumerate([terms[0].mean, *values])]
    rows, columns, entries = zip(*cells, strict=True)
    x = sparse.coo_array((entries, (rows, columns)), (1 + len(values), len(encoder.terms)), float)
    return values, x.tocsr() if len(encoder.terms) > _MOST_DENSE_TERMS else x.toarray()


def _effects(record: Record, names: Sequence[str], x: Matrix) -> tuple[Array, Iterable[Array]]:
    """What these columns add to each score in the later rows of `x`, over the first row.

    Also returns the posterior standard deviations, if the model has them.
    """
    basis, estimates = record.curves, record.estimates
    if not isinstance(basis, Basis):
        if basis is not None:  # other columns stay at their means
            x = dense(x) + [term.mean * (term.column not in names) for term in record.encoder.terms]
        z = record.terms(x) @ estimates.raw[:, 1:].T
        return (z[1:] - z[0]).T, []
    read = (set(columns_read(block, record.encoder.terms)) for block in basis.blocks)
    own = np.array([columns <= set(names) for columns in read], bool)
    terms, at = basis.keeping(own)(x), 1 + np.flatnonzero(own.repeat(basis.sizes))
    z = terms @ estimates.coef[:, at].T
    return (z[1:] - z[0]).T, _errors(record, terms, at)


def _errors(record: Record, terms: Matrix, at: Indices) -> Iterator[Array]:
    """For each score, of its later rows less its first. These are the `terms` `at` some places."""
    assert record.tuned is not None
    estimates, terms = record.estimates, sparse.csr_array(terms)
    for k, place in enumerate(np.cumsum(estimates.estimated).reshape(estimates.coef.shape) - 1):
        used = estimates.estimated[k, at]
        block = record.tuned.covariance[np.ix_(place[at[used]], place[at[used]])]
        spread = terms[:, used] @ sparse.csr_array(block, dtype=float)
        squares, with_first = (
            (spread * terms[:, used]).sum(axis=1),
            dense(spread @ terms[:1, used].T)[:, 0],
        )
        yield np.sqrt(np.maximum(squares[1:] - 2 * with_first[1:] + squares[0], 0.0))
