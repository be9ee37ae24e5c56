"""Why a row has its risk: each effect's part of the log-odds."""

from collections.abc import Iterator

import numpy as np

from rareratio.base.types import Array, Matrix
from rareratio.regression.record import Record
from rareratio.terms.added import AddedTerms
from rareratio.terms.basis import Basis
from rareratio.terms.names import OTHER_COLUMNS, columns_read
from rareratio.theory.model import DetectableModel

_PATH_POINTS = 16

#: A score, the columns of one of its effects, and that effect on each row less its mean.
Part = tuple[int, tuple[str, ...], Array]


def parts(record: Record, x: Matrix, raw: Array) -> Iterator[Part]:
    """The parts of the scores whose coefficients, in the terms' own units, are `raw`."""
    terms, basis = record.encoder.terms, record.curves
    if isinstance(basis, Basis):
        slopes = record.estimates.scaling.from_raw(raw)[:, 1:]
        means = basis.by_block(slopes * record.term_means)
        for k, b, values in basis.parts(x, slopes):
            yield k, columns_read(basis.blocks[b], terms), values - means[k, b]
        return
    if isinstance(basis, AddedTerms):
        for place, moved, values in basis.centred(x, record.term_means):
            columns = tuple(terms[j].column for j in sorted(moved))
            for k in np.flatnonzero(raw[:, 1 + place]).tolist():
                yield k, columns, values * raw[k, 1 + place]
        basis = None
    matrix, by_column = x if basis is None else basis(x), dict[str, list[int]]()
    read = range(len(terms)) if basis is None or basis.columns is None else basis.columns.tolist()
    for position, j in enumerate(read):
        by_column.setdefault(terms[j].column, []).append(position)
    for name, own in by_column.items():
        for k in np.flatnonzero(raw[:, 1:][:, own].any(axis=1)).tolist():
            slopes = raw[k, 1:][own]
            yield k, (name,), matrix[:, own] @ slopes - record.term_means[own] @ slopes


def path_slopes(model: DetectableModel, start: Array, z: Array) -> Array:
    """The mean slope of the log-odds in each score, on the straight path from `start` to `z`.

    A part of a score times this is its Aumann-Shapley value, and all those sum to the change.
    """
    places, weights = np.polynomial.legendre.leggauss(_PATH_POINTS)
    slopes = np.zeros(z.shape)
    for place, weight in zip((places + 1) / 2, weights / 2, strict=True):
        yes, no = (model.log_likelihood(start + place * (z - start), e, 1) for e in (True, False))
        slopes += weight * (yes.gradient - no.gradient)
    return slopes


def reason_names(record: Record) -> list[str]:
    """The baseline, each column, and then any offset."""
    names = list(record.encoder.names)
    for block in getattr(record.curves, "blocks", ()):
        if block.kind == "sparse":
            shared = {record.encoder.terms[j].column for j in block.columns}
            names = [*(name for name in names if name not in shared), OTHER_COLUMNS]

    def own(name: str) -> str:
        return own(f"({name})") if name in names else name

    return [own("baseline"), *names, *[own("offset")] * ("offset" in record.given)]


def reasons(record: Record, raw: Array, x: Matrix, offset: Array | None) -> Array:
    """A column for each of the `reason_names`. Two columns share the effect of their pair."""
    model, names, z = record.loss.model, reason_names(record), record.scores(x, raw, offset)
    place, start = {name: j for j, name in enumerate(names)}, record.mean_scores(raw)[None]
    slopes, found = path_slopes(model, start, z), np.zeros((len(names), len(z)))
    for k, columns, values in parts(record, x, raw):
        for name in columns:
            found[place[name]] += slopes[:, k] * values / len(columns)
    if record.tuned and (trees := record.tuned.trees):
        found *= 1 - trees.discount
        for j, values in zip(trees.columns, trees.by_column(x).T, strict=False):
            found[place[record.encoder.terms[j].column]] += slopes.sum(axis=1) * values
    if offset is not None:
        found[-1 if "offset" in record.given else 0] += slopes.sum(axis=1) * offset
    # The quadrature is not exact, so the parts share what is left over by their sizes.
    with np.errstate(invalid="ignore"):
        total, baseline = (
            model.log_odds(z),
            np.nan_to_num(model.log_odds(start), posinf=0, neginf=0),
        )
        sizes, left = (
            np.abs(found),
            np.nan_to_num(total - baseline - found.sum(axis=0), posinf=0, neginf=0),
        )
    found += sizes * (left / np.maximum(sizes.sum(axis=0), 1e-300))
    found[0] = total - found[1:].sum(axis=0)
    return found.T


def column_sizes(record: Record) -> Array:
    """See `feature_importances_` of the classifiers."""
    terms, basis = record.encoder.terms, record.curves
    if isinstance(basis, Basis):
        read = [columns_read(block, terms) for block in basis.blocks for _ in range(block.size)]
    else:
        read = [tuple(factor.column for factor in term) for term in record.term_factors]
    squares = dict.fromkeys((*record.encoder.names, OTHER_COLUMNS), 0.0)
    for columns, square in zip(read, (record.estimates.coef[:, 1:] ** 2).sum(axis=0), strict=True):
        for name in columns:
            squares[name] += square
    return np.sqrt([squares[name] for name in record.encoder.names])
