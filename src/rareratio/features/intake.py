"""The one way in for training data: checked, encoded and split into row blocks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_row_values, check_weights
from rareratio.base.errors import InputError
from rareratio.base.types import TableLike
from rareratio.features.columns import Columns, Labels, Source
from rareratio.features.encoder import Encoder
from rareratio.features.outcome import Outcome, label_weights, read_labels
from rareratio.features.profile import Profile
from rareratio.numerics.rows import Block, MemoryRows, Rows


@dataclass(frozen=True, eq=False)
class Data:
    """Encoded training rows. Rows of zero weight are not among them."""

    encoder: Encoder
    outcome: Outcome
    rows: Rows

    def without(self, reasons: Mapping[int, str]) -> "Data":
        """The same rows, less the terms at these positions."""
        if not reasons:
            return self
        kept = np.setdiff1d(np.arange(len(self.encoder.terms)), list(reasons))
        rows = self.rows.map(lambda block: replace(block, x=block.x[:, kept]), keep=True)
        return Data(self.encoder.without(reasons), self.outcome, rows)

    def describe_input(self, estimator: Any) -> None:
        """Set the attributes by which scikit-learn knows what an estimator was fitted on."""
        estimator.n_features_in_ = len(self.encoder.columns)
        estimator.__dict__.pop("feature_names_in_", None)
        if self.encoder.by_name:
            estimator.feature_names_in_ = np.array(self.encoder.names, dtype=object)


def load(
    X: TableLike,
    y: Any,
    resolve: Callable[[dict[Any, float]], Outcome],
    *,
    sample_weight: Any = None,
    offset: Any = None,
    cluster: Any = None,
    categorical: Any = None,
    every_level: bool = False,
    allow_sparse: bool = False,
) -> Data:
    """Check and encode a training table. `resolve` picks the event from the labels' weights.

    With `every_level` each category gets an indicator, and none serves as the reference.
    """
    source = Source.of(X)
    if sparse.issparse(source.table) and not allow_sparse:
        raise InputError("This estimator does not take sparse input; pass X.toarray().")
    columns = source.read(source.types(categorical))
    block = read_per_row(columns, source.shape[0], y, sample_weight, offset, cluster)
    outcome = resolve(label_weights(block.event, block.weight))
    profile = Profile.of(block.x, block.weight)
    declared = [source.names[j] for j in source.positions(categorical, "categorical")]
    encoder = profile.encoder(by_name=source.is_frame, declared=declared, every_level=every_level)
    if allow_sparse and (sparse.issparse(source.table) or _mostly_indicators(encoder, profile)):
        encoder = replace(encoder, sparse=True)
    clean = not profile.moments.missing.any()
    return Data(encoder, outcome, MemoryRows(encode_part(encoder, outcome, block, clean=clean)))


def _mostly_indicators(encoder: Encoder, profile: Profile) -> bool:
    width = len(encoder.terms)
    return width > 8 * len(encoder.columns) and width * profile.n_rows > 2_000_000


def read_per_row(
    x: Any, n_rows: int, y: Any, weight: Any, offset: Any, cluster: Any = None
) -> Block:
    """Check what comes with each row. In the block, `event` still holds the labels."""
    labels = read_labels(y, n_rows)
    weight = None if weight is None else check_weights("sample_weight", weight, n_rows)
    offset = None if offset is None else check_row_values("offset", offset, n_rows)
    if cluster is not None:
        cluster = Labels.of(np.asarray(cluster)).codes
        check_row_values("cluster", cluster, n_rows)
    return Block(x, labels, weight, offset, cluster)


def encode_part(encoder: Encoder, outcome: Outcome, block: Block, *, clean: bool = False) -> Block:
    """Encode a block of read columns and labels. `clean` promises that no number is missing."""
    columns: Columns = block.x
    plain = clean and not columns.labels and len(encoder.terms) == len(encoder.columns)
    x = columns.numbers if plain else encoder.encode(columns)
    block = replace(block, x=x, event=block.event == outcome.classes[outcome.position])
    return block if block.weight is None or block.weight.all() else block.take(block.weight > 0)
