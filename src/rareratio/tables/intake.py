"""The one way in for training data: checked, encoded and split into row blocks."""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rareratio.base.errors import InputError, held_back, warn
from rareratio.base.threads import thread_map
from rareratio.base.types import TableLike
from rareratio.numerics.partitions import PREVIEW_ROWS, DaskRows, Pieces, total, worker_rows
from rareratio.numerics.rows import Block, MemoryRows, Rows, Totals
from rareratio.tables.columns import Columns, Reader, Source, column_positions
from rareratio.tables.design import Design, kind_of_weights, settle
from rareratio.tables.encoder import Encoder
from rareratio.tables.outcome import Outcome, label_weights, read_labels
from rareratio.tables.people import Value, held_by_few
from rareratio.tables.per_row import PerRow, read_per_row, with_trials
from rareratio.tables.profile import Profile
from rareratio.tables.reference import named_references, with_references
from rareratio.tables.schema import Column, Term
from rareratio.tables.special import Cleaning, inspected, is_customary, sampled_rows
from rareratio.tables.stacking import Stacked

#: One pass: the sum of a function over the table's blocks of read columns.
Pass: TypeAlias = Callable[[Callable[[Block], Any]], Any]


@dataclass(frozen=True, eq=False)
class Data:
    """Encoded training rows. Rows of zero weight are not among them."""

    encoder: Encoder
    outcome: Outcome
    rows: Rows
    design: Design = field(default_factory=Design)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.encoder.terms

    def without(self, reasons: Mapping[int, str]) -> "Data":
        """The same rows, less the terms at these positions."""
        if not reasons:
            return self
        kept = np.setdiff1d(np.arange(len(self.encoder.terms)), list(reasons))
        rows = self.rows.map(
            lambda block: replace(block, x=block.x[:, kept]), keep=True, same_totals=True
        )
        return replace(self, encoder=self.encoder.without(reasons), rows=rows)


@dataclass(frozen=True, eq=False)
class _Seen:
    """The kind of weights, the profile behind the encoder, and a way to read the table again."""

    weights: str | None
    profile: Profile
    each: Pass


def load(
    X: TableLike,
    y: Any,
    resolve: Callable[[dict[Any, float]], Outcome],
    *,
    categorical: Any = None,
    every_level: bool = False,
    pooled: bool = False,
    allow_sparse: bool = False,
    most_dense_levels: float = np.inf,
    weight_type: str = "auto",
    by_side: bool = False,
    reference: Any = None,
    **per_row: Any,
) -> Data:
    """Check and encode a training table. `resolve` picks the event from the labels' weights.

    With `every_level` each category gets an indicator, and none serves as the reference.
    With `pooled`, levels of very few people become one, and their names are forgotten.
    Without `allow_sparse`, only a category of over `most_dense_levels` can make the terms sparse.
    With `by_side`, events and other rows are two samples, whose weights each have their own unit.
    With a `reference`, even an empty one, ordered categories keep their order.
    """
    table, given = with_trials(X, {"y": y, **per_row})
    if table.is_sparse and not allow_sparse:
        raise InputError("This estimator does not take sparse input; pass X.toarray().")
    names = table.named.names
    references = {} if reference is None else named_references(reference, names)
    listed = column_positions(categorical, names, "categorical")
    declared = {*references, *(names[j] for j in listed)}
    reader = table.reader(list(declared))

    def encoder_of(
        few: Mapping[Value, int], profile: Profile, some: Block, each: Pass
    ) -> tuple[Encoder, _Seen]:
        """From the profile and some of the rows, which also tell what the weights are."""
        kind = kind_of_weights(weight_type, some, profile.n_rows)
        known = reader.known
        if not table.is_sparse:
            profile, known = _cleaned(reader, profile, some, each, few, counts=kind == "counts")
        profile = (profile.of_counts() if kind == "counts" else profile).of_people(few)
        encoder = profile.encoder(
            known, by_name=reader.by_name, declared=declared, every_level=every_level, pooled=pooled
        )
        if reference is not None and any(column.levels for column in encoder.columns):
            encoder = with_references(encoder, table.named, references)
        width = len(encoder.terms)
        mostly_indicators = width > 8 * len(reader.names) and width * profile.n_rows > 2_000_000
        wide = any(len(column.levels) > most_dense_levels for column in encoder.columns)
        if table.is_sparse or (mostly_indicators and (allow_sparse or wide)):
            encoder = replace(encoder, sparse=True)
        return encoder, _Seen(kind, profile, each)

    def settled(few: Mapping[Value, int]) -> tuple[Data, _Seen]:
        read = _load_lazily if table.is_lazy else _load
        data, seen = read(table, reader, given, resolve, partial(encoder_of, few))
        rows, design = settle(data.rows, data.encoder, seen.weights, by_side=by_side)
        return replace(data, rows=rows, design=design), seen

    return _hiding_people(settled) if pooled else settled({})[0]


def _hiding_people(settled: Callable[[Mapping[Value, int]], tuple[Data, _Seen]]) -> Data:
    """Copies show only among encoded rows, so a table with a value of few people is read twice."""
    with held_back() as findings:
        data, seen = settled({})
    encode = partial(_marked_and_encoded, data.encoder, data.outcome)
    if few := held_by_few(seen.profile, data.encoder, data.design, seen.each, encode):
        return settled(few)[0]
    for finding in findings:
        warn(finding)
    return data


def _cleaned(
    reader: Reader,
    profile: Profile,
    some: Block,
    each: Pass,
    few: Container[Value],
    *,
    counts: bool,
) -> tuple[Profile, dict[str, Column]]:
    """Find special values and mixed roundings. If there are any, profile the table without them."""
    names = some.x.numeric_names
    found = inspected(
        lambda position: reader.column(names[position]),
        some.x.matrix()[sampled_rows(some.event, some.weight)],
        profile.moments.ends,
        lambda function: each(partial(_tallied, function, counts)),
    )
    for name, column in found.items():
        codes = (v for v in column.special if (name, v) not in few or is_customary(v))
        found[name] = replace(column, special=tuple(codes))
    if not found:
        return profile, reader.known
    cleaning = Cleaning([found.get(name) or reader.column(name) for name in names])
    return each(partial(Profile.of, cleaning=cleaning)), reader.known | found


def _tallied(function: Callable[[Any, Any], Any], counts: bool, block: Block) -> Any:
    times = block.weights if counts else 1.0 * (block.weights > 0)
    rows = MemoryRows(Block(block.x.matrix(), block.event, times))
    return rows.sum(lambda part: function(part.x, part.weight))


def _load(
    table: Stacked,
    reader: Reader,
    per_row: PerRow,
    resolve: Callable[[dict[Any, float]], Outcome],
    encoder_of: Callable[[Profile, Block, Pass], tuple[Encoder, _Seen]],
) -> tuple[Data, _Seen]:
    columns = table.read(reader)
    block = read_per_row(columns, columns.n_rows, **per_row)
    outcome = resolve(label_weights(block.event, block.weight))
    encoder, seen = encoder_of(Profile.of(block), block, lambda function: function(block))
    return Data(encoder, outcome, MemoryRows(*_marked_and_encoded(encoder, outcome, block))), seen


def encoded_rows(encoder: Encoder, outcome: Outcome, X: TableLike, **per_row: Any) -> Rows:
    """Other labelled rows, in memory or on Dask, encoded as the training rows were."""
    table, given = with_trials(X, per_row)
    if table.is_lazy:
        encode = partial(_encode_partition, encoder, outcome, False)
        return DaskRows(table.partitions.each(encode, _split(table, given)))
    columns = table.read(encoder.reader)
    block = read_per_row(columns, columns.n_rows, **given)
    block = replace(block, event=outcome.marks(block.event))
    return MemoryRows(*_encoded(encoder, block, profiled=False))


def _encoded(encoder: Encoder, block: Block, *, profiled: bool = True) -> list[Block]:
    """Encode a block of read columns, and drop its rows of zero weight.

    Columns that are `profiled` went into the encoder, so they hold nothing that it has not seen.
    """
    columns: Columns = block.x
    if profiled and encoder.leaves_as_is and (block.weight is None or block.weight.all()):
        return [replace(block, x=columns.matrix())]
    encoder.check_size(columns.n_rows)
    assembly, rest = encoder.assembly(columns, training=profiled), replace(block, x=None)

    def encode(rows: slice) -> Block:
        part = replace(rest.take(rows), x=assembly.terms(rows), key=(*block.key, rows.start))
        return part if part.weight is None or part.weight.all() else part.take(part.weight > 0)

    blocks = thread_map(encode, encoder.slices(columns))
    if not profiled:
        assembly.warn_of_novelties()
    return [part for part in blocks if len(part)] or blocks[:1]


def _split(table: Stacked, per_row: PerRow) -> Pieces:
    """For each partition, what comes with its rows."""
    if per_row["y"] is None or isinstance(per_row["y"], str):
        read_labels(per_row["y"])  # says what is wrong before any partition is read
    pieces = zip(*map(table.partitions.split, per_row, per_row.values()), strict=True)
    return Pieces(dict(zip(per_row, own, strict=True)) for own in pieces)


def _load_lazily(
    table: Stacked,
    reader: Reader,
    per_row: PerRow,
    resolve: Callable[[dict[Any, float]], Outcome],
    encoder_of: Callable[[Profile, Block, Pass], tuple[Encoder, _Seen]],
) -> tuple[Data, _Seen]:
    """One pass gives the encoder, the totals and the preview."""
    partitions, pieces = table.partitions, _split(table, per_row)
    survey = partial(_survey, reader, -(-PREVIEW_ROWS // len(partitions.parts)))
    found = total(partitions.each(survey, pieces))
    if found is None:
        raise InputError("The table is empty: none of its partitions has a row.")
    profile, tallies, glimpses = found
    sums: dict[Any, Any] = defaultdict(lambda: np.zeros(2))
    for label, *count_and_weight in tallies:
        sums[label] += count_and_weight
    outcome = resolve({label: weight for label, (_, weight) in sums.items()})
    some = Block.join([replace(block, x=np.empty((len(block), 0))) for block in glimpses])
    encoder, seen = encoder_of(
        profile,
        replace(some, x=Columns.join([block.x for block in glimpses])),
        lambda function: total(partitions.each(partial(_on_partition, function, reader), pieces)),
    )
    few = [part for block in glimpses for part in _marked_and_encoded(encoder, outcome, block)]
    parts = partitions.each(partial(_encode_partition, encoder, outcome, True), pieces)
    rows = DaskRows(parts, MemoryRows(Block.join(few)))
    labels = outcome.classes[[1 - outcome.position, outcome.position]]
    count, weight = np.array([sums[label] for label in labels]).T
    rows.totals = Totals(count.astype(int), weight)
    return Data(encoder, outcome, rows.kept()), seen


def _marked(outcome: Outcome, block: Block) -> Block:
    return replace(block, event=block.event == outcome.classes[outcome.position])


def _marked_and_encoded(encoder: Encoder, outcome: Outcome, block: Block) -> list[Block]:
    return _encoded(encoder, _marked(outcome, block))


def _read_partition(reader: Reader, position: int, table: TableLike, per_row: PerRow) -> Block:
    columns = reader.read(Source.of(table, fewest_rows=0))
    return replace(read_per_row(columns, columns.n_rows, **per_row), key=(position,))


def _on_partition(function: Callable[[Block], Any], reader: Reader, *partition: Any) -> Any:
    return function(_read_partition(reader, *partition))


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
    return (
        Profile.of(replace(block, x=columns)),
        tallies,
        [replace(glimpse, x=columns.take(few))],
    )


def _encode_partition(
    encoder: Encoder, outcome: Outcome, profiled: bool, *partition: Any
) -> MemoryRows | None:
    block = _read_partition(encoder.reader, *partition)
    block = (
        _marked(outcome, block) if profiled else replace(block, event=outcome.marks(block.event))
    )
    blocks = _encoded(encoder, block, profiled=profiled)
    return worker_rows(*blocks) if len(blocks[0]) else None
