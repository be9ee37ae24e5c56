"""The one way in for training data: checked, encoded and split into row blocks."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rareratio.base.checks import check_row_values, check_weights
from rareratio.base.errors import InputError
from rareratio.base.threads import thread_map
from rareratio.base.types import Indices, TableLike
from rareratio.features.columns import Columns, Reader, Source, column_positions
from rareratio.features.encoder import Encoder
from rareratio.features.outcome import Outcome, label_weights, read_labels
from rareratio.features.profile import Profile
from rareratio.features.stacking import Stacked
from rareratio.features.values import Labels
from rareratio.numerics.partitions import PREVIEW_ROWS, DaskRows, Pieces, total, worker_rows
from rareratio.numerics.rows import Block, MemoryRows, Rows, Totals

_PER_ROW = ("y", "sample_weight", "offset", "cluster")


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
        rows = self.rows.map(
            lambda block: replace(block, x=block.x[:, kept]), keep=True, same_totals=True
        )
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
    table, per_row = Stacked.alone(X), (y, sample_weight, offset, cluster)
    if table.is_sparse and not allow_sparse:
        raise InputError("This estimator does not take sparse input; pass X.toarray().")
    reader = table.reader(categorical)
    declared = {reader.names[j] for j in column_positions(categorical, reader.names, "categorical")}

    def encoder_of(profile: Profile) -> Encoder:
        encoder = profile.encoder(
            by_name=reader.by_name, declared=declared, every_level=every_level
        )
        width = len(encoder.terms)
        mostly_indicators = width > 8 * len(reader.names) and width * profile.n_rows > 2_000_000
        stays_sparse = allow_sparse and (table.is_sparse or mostly_indicators)
        return replace(encoder, sparse=True) if stays_sparse else encoder

    if table.is_lazy:
        return _load_lazily(table, reader, per_row, resolve, encoder_of)
    columns = table.read(reader)
    block = read_per_row(columns, columns.n_rows, *per_row)
    outcome = resolve(label_weights(block.event, block.weight))
    encoder = encoder_of(Profile.of(columns, block.weight))
    block = _marked(outcome, block)
    return Data(encoder, outcome, MemoryRows(*_encoded(encoder, block)))


def encoded_rows(
    encoder: Encoder, outcome: Outcome, X: TableLike, y: Any, weight: Any = None, offset: Any = None
) -> Rows:
    """Other labelled rows, in memory or on Dask, encoded as the training rows were."""
    table, per_row = Stacked.alone(X), (y, weight, offset, None)
    if table.is_lazy:
        encode = partial(_encode_partition, encoder, outcome, False)
        return DaskRows(table.partitions.each(encode, *_split(table, per_row)))
    columns = table.read(encoder.reader)
    block = read_per_row(columns, columns.n_rows, *per_row)
    block = replace(block, event=outcome.marks(block.event))
    return MemoryRows(*_encoded(encoder, block, profiled=False))


def read_per_row(
    x: Any, n_rows: int, y: Any, weight: Any, offset: Any, cluster: Any = None
) -> Block:
    """Check what comes with each row. In the block, `event` still holds the labels."""
    labels = read_labels(y, n_rows)
    weight = None if weight is None else check_weights("sample_weight", weight, n_rows)
    offset = None if offset is None else check_row_values("offset", offset, n_rows)
    if cluster is not None:
        cluster = _cluster_labels(cluster, n_rows).codes
    return Block(x, labels, weight, offset, cluster)


def _cluster_labels(cluster: Any, n_rows: int) -> Labels:
    values = np.asarray(cluster)
    if values.shape != (n_rows,):
        raise InputError(
            f"cluster must have one label for each of {n_rows:,} rows; its shape is {values.shape}."
        )
    labels = Labels.join([Labels.of(values)])
    if None in labels.levels:
        row = int(np.argmax(labels.codes == labels.levels.index(None)))
        raise InputError(f"cluster is missing in row {row}. Give such rows labels of their own.")
    return labels


def _encoded(encoder: Encoder, block: Block, *, profiled: bool = True) -> list[Block]:
    """Encode a block of read columns, and drop its rows of zero weight.

    Columns that are `profiled` went into the encoder, so they hold nothing that it has not seen.
    """
    columns: Columns = block.x
    plain = not columns.labels and len(encoder.terms) == len(columns.types)
    if profiled and plain and (block.weight is None or block.weight.all()):
        return [replace(block, x=columns.matrix())]
    encoder.check_size(columns.n_rows)
    assembly, rest = encoder.assembly(columns), replace(block, x=None)

    def encode(rows: slice) -> Block:
        part = replace(rest.take(rows), x=assembly.terms(rows), key=(*block.key, rows.start))
        return part if part.weight is None or part.weight.all() else part.take(part.weight > 0)

    blocks = thread_map(encode, encoder.slices(columns))
    if not profiled:
        assembly.warn_of_novelties()
    return [part for part in blocks if len(part)] or blocks[:1]


def _split(table: Stacked, per_row: tuple[Any, ...]) -> list[Pieces]:
    if per_row[0] is None or isinstance(per_row[0], str):
        read_labels(per_row[0])  # says what is wrong before any partition is read
    return list(map(table.partitions.split, _PER_ROW, per_row))


def _load_lazily(
    table: Stacked,
    reader: Reader,
    per_row: tuple[Any, ...],
    resolve: Callable[[dict[Any, float]], Outcome],
    encoder_of: Callable[[Profile], Encoder],
) -> Data:
    """One pass gives the encoder, the totals and the preview."""
    partitions, pieces = table.partitions, _split(table, per_row)
    survey = partial(_survey, reader, -(-PREVIEW_ROWS // len(partitions.parts)))
    found = total(partitions.each(survey, *pieces))
    if found is None:
        raise InputError("The table is empty: none of its partitions has a row.")
    profile, tallies, glimpses = found
    sums: dict[Any, Any] = defaultdict(lambda: np.zeros(2))
    for label, *count_and_weight in tallies:
        sums[label] += count_and_weight
    outcome = resolve({label: weight for label, (_, weight) in sums.items()})
    encoder = encoder_of(profile)
    few = [part for block in glimpses for part in _encoded(encoder, _marked(outcome, block))]
    parts = partitions.each(partial(_encode_partition, encoder, outcome, True), *pieces)
    rows = DaskRows(parts, MemoryRows(Block.join(few)))
    labels = outcome.classes[[1 - outcome.position, outcome.position]]
    count, weight = np.array([sums[label] for label in labels]).T
    rows.totals = Totals(count.astype(int), weight)
    return Data(encoder, outcome, rows.kept())


def _marked(outcome: Outcome, block: Block) -> Block:
    return replace(block, event=block.event == outcome.classes[outcome.position])


def _read_partition(reader: Reader, position: int, table: TableLike, *per_row: Any) -> Block:
    y, weight, offset, cluster = per_row
    columns = reader.read(Source.of(table, fewest_rows=0))
    block = read_per_row(columns, columns.n_rows, y, weight, offset)
    clusters = None if cluster is None else _hashed(_cluster_labels(cluster, columns.n_rows))
    return replace(block, cluster=clusters, key=(position,))


def _hashed(labels: Labels) -> Indices:
    """Codes that are the same in every partition."""
    from pandas.util import hash_array

    return hash_array(np.array(labels.levels, object), categorize=False)[labels.codes]


def _survey(reader: Reader, size: int, *partition: Any) -> tuple[Profile, list[Any], list[Block]]:
    """A partition's profile, each label's count and weight, and about `size` of its rows."""
    block = _read_partition(reader, *partition)
    columns, few = Columns.join([block.x]), slice(None, None, max(1, len(block) // size))
    weights = label_weights(block.event, block.weight)
    counts = (
        weights if block.weight is None else label_weights(block.event, 1.0 * (block.weight > 0))
    )
    tallies = [(label, counts[label], weight) for label, weight in weights.items()]
    glimpse = replace(block, x=None).take(np.arange(len(block))[few])
    return Profile.of(columns, block.weight), tallies, [replace(glimpse, x=columns.take(few))]


def _encode_partition(
    encoder: Encoder, outcome: Outcome, profiled: bool, *partition: Any
) -> MemoryRows | None:
    block = _read_partition(encoder.reader, *partition)
    block = (
        _marked(outcome, block) if profiled else replace(block, event=outcome.marks(block.event))
    )
    blocks = _encoded(encoder, block, profiled=profiled)
    return worker_rows(*blocks) if len(blocks[0]) else None
