"""Which of the shifted columns an outcome depends on."""

import numpy as np

from rareratio.base.checks import listing
from rareratio.base.display import Table
from rareratio.base.findings import Text
from rareratio.numerics.gram import dense
from rareratio.shift.projection import Projection

_ROWS, _MOST_COLUMNS = 500, 8
#: A column matters if its effect is this many times what noise gives one fitted coefficient.
_CLEAR = 3.5


def shifted_columns(projection: Projection) -> Table:
    """The most shifted columns, each judged by the model's predictions for source rows.

    `effect` is the spread that the column gives them, and `moves_mean_by` their change if only
    that column took the target's values.
    """
    diagnosis, model = projection.diagnosis, projection.model
    source, target = (
        dense(side.sample.x[:_ROWS]) for side in (diagnosis.pair.source, diagnosis.pair.target)
    )
    rows, columns = np.arange(len(source)), diagnosis.shifted[:_MOST_COLUMNS]
    predicted, effects, moves = projection.predict(source), [], []
    for _, own in columns:
        shuffled, moved = source.copy(), source.copy()
        shuffled[:, own] = source[(rows + len(rows) // 2) % len(rows)][:, own]
        moved[:, own] = target[rows % len(target)][:, own]
        base = projection.predict(shuffled)
        effects.append(float(np.sqrt(np.mean((base - predicted) ** 2) / 2)))
        moves.append(float(np.mean(projection.predict(moved) - base)))
    least = _CLEAR * projection.unit * model.noise
    order = np.argsort(effects)[::-1]
    return Table(
        "The shifted columns, and whether the values depend on them",
        {
            "column": [columns[k][0].name for k in order],
            "matters": [bool(effects[k] > least) for k in order],
            "effect": [effects[k] for k in order],
            "moves_mean_by": [moves[k] for k in order],
        },
    )


def relevance_notes(projection: Projection, table: Table) -> tuple[str, ...]:
    """The table in words, with advice if a column that does not matter spoils the overlap."""
    matters, idle = ([r["column"] for r in table.to_dict() if r["matters"] == v] for v in (1, 0))
    notes: list[str] = [f"Of the shifted columns, it depends on {listing(matters)}."] * bool(
        matters
    )
    if idle:
        notes.append(f"In the source it shows no clear relation to {listing(idle)}, which shifted.")
    overlap = projection.diagnosis.overlap
    apart = [name for name in idle if any(name in region.columns for region in overlap.regions)]
    if apart and overlap.warning:
        notes.append(
            "The interval is wide because the source does not cover the target's "
            f"{listing(apart)}. If that cannot matter in the target either, "
            + Text("compare again without it.", "leave it out with --ignore.")
        )
    return tuple(notes)
