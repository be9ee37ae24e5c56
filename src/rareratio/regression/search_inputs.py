"""What the default model reads off its table before any search."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Mask
from rareratio.fitting.folds import Folds
from rareratio.numerics.gram import dense
from rareratio.numerics.hashing import RowKeys
from rareratio.numerics.rows import Block
from rareratio.regression.likelihood import too_few_events
from rareratio.tables.columns import column_positions
from rareratio.tables.encoder import Encoder
from rareratio.tables.intake import Data
from rareratio.tables.redundancy import redundant_terms
from rareratio.tables.schema import level_groups
from rareratio.terms.blocks import MOST_DENSE_LEVELS
from rareratio.terms.variables import Variables
from rareratio.terms.warps import blurred_range

#: A penalty lets a model have more coefficients than events, but not with fewer events than this.
_FEW_EVENTS = 10


def without_redundant(data: Data) -> tuple[Data, Mask]:
    """Which terms to use. A category shrinks as a block, so it is left out only as a whole."""
    terms, among = data.terms, np.ones(len(data.terms), bool)
    groups = level_groups(terms)
    for group in groups:
        among[group] = len(group) <= MOST_DENSE_LEVELS
    reasons = redundant_terms(data.rows, terms, data.encoder.scaling, among, combinations=True)
    partly = {j for group in groups if set(group) - reasons.keys() for j in group}
    reasons = {j: reason for j, reason in reasons.items() if j not in partly}
    usable = ~np.isin(np.arange(len(terms)), list(reasons))
    return replace(data, encoder=data.encoder.noting(reasons)), usable


def monotone_signs(monotone: Any, encoder: Encoder) -> dict[int, int]:
    """The sign that each monotone column is held to, by the position of its term."""
    if not isinstance(monotone, Mapping | None):
        raise InputError(f"monotone must map columns to 1 or -1; got {monotone!r}.")
    numbers = {term.column: j for j, term in enumerate(encoder.terms) if not term.is_indicator}
    signs = {}
    for column, sign in (monotone or {}).items():
        name = encoder.names[column_positions([column], encoder.names, "monotone")[0]]
        if sign not in (1, 0, -1):
            raise InputError(f"monotone must give {name!r} a sign of 1 or -1; got {sign!r}.")
        if encoder.types.get(name, "category") == "category":
            raise InputError(f"monotone lists {name!r}, which holds no numbers or dates.")
        if sign and name in numbers:
            signs[numbers[name]] = int(sign)
    return signs


def in_order(sample: Block, usable: Mask) -> Block:
    """The rows sorted by what they hold, so that their order in the table cannot matter."""
    if not usable.any():
        return sample
    x = sample.x if usable.all() else sample.x[:, usable]
    spans = np.ravel(dense(x.max(axis=0)) - dense(x.min(axis=0)))
    direction = np.random.default_rng(0).uniform(1, 2, len(spans)) / np.where(spans > 0, spans, 1)
    place = x @ direction if sparse.issparse(x) else RowKeys(x.min(axis=0), direction)(x)
    return sample.take(
        np.lexsort((sample.values.get("cause", sample.event), sample.weights, place, sample.event))
    )


def table_cautions(data: Data, folds: Folds, n_terms: int) -> tuple[Finding, ...]:
    cautions = too_few_events(data.rows, min(n_terms + 1, _FEW_EVENTS))
    if not folds:
        text = "There are too few events to cross-validate, so this is a plain ridge fit."
        cautions.append(Finding("few events", text))
    if (width := len(data.encoder.terms)) >= max(len(data.rows), data.rows.totals.weight.sum()):
        text = (
            f"There are {width:,} columns for {len(data.rows):,} rows, so this fit rests on its "
            "penalty, and other columns might serve as well as those that it uses."
        )
        cautions.append(Finding("too many columns", text))
    return tuple(cautions)


def term_ranges(sample: Block, variables: Variables) -> Array:
    """Where the central 99% of each term's observed values lie."""
    ranges = np.tile([0.0, 1.0], (len(variables.terms), 1))
    for j in variables.numbers:
        values = dense(variables.z.x[:, j : j + 1])[variables.observed(j)][
            :: len(sample) // 4_000 + 1
        ]
        ranges[j] = blurred_range(np.clip(values, *np.quantile(values, [0.005, 0.995])))[:, 0]
    return ranges
