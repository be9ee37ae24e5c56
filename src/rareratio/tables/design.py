"""What the rows of a training table stand for. It is settled once, at intake, for all to read."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rareratio.base.checks import check_choice, listing
from rareratio.base.findings import Finding, Text
from rareratio.base.types import Array
from rareratio.numerics.hashing import RowKeys
from rareratio.numerics.rows import Block, Rows, Totals
from rareratio.tables.columns import Columns
from rareratio.tables.copies import Copies, find_copies
from rareratio.tables.encoder import Encoder

#: A longer table is not taken for a frequency table unasked.
_MOST_CELLS = 200_000
#: From this share of either side, copies make plain standard errors clearly too small.
_MANY_COPIES = 0.2
_NAMED_AS_WEIGHT = re.compile(
    r"(?i)((p|ip|samp|sample|sampling|survey|design|final|fnl|per|hh)[\W_]?)?(weight|wgt|wt)s?"
    r"|i?pw|wt(mec|int)\w*"
)
_NAMED_AS_COUNT = re.compile(r"(?i)freq|frequency|count|n")


@dataclass(frozen=True, eq=False)
class Design:
    """`weights` is None, "sampling" or "counts". `given` names what else came with the rows.

    Sampling weights are rescaled, so their unit cannot matter. Clusters that were given are in
    the rows' blocks, and take the place of `copies`.
    """

    weights: str | None = None
    copies: Copies | None = None
    given: tuple[str, ...] = ()

    @property
    def counts(self) -> bool:
        return self.weights == "counts"

    def share_of_copies(self, totals: Totals) -> float:
        """On the side that has more of them."""
        sizes = totals.weight if self.counts else totals.count
        return 0.0 if self.copies is None else float((self.copies.count / sizes).max())

    def unless_few_copies(self, totals: Totals) -> "Design":
        """For a fit that agrees with R, which counts every copy, as long as that does no harm."""
        return self if self.share_of_copies(totals) >= _MANY_COPIES else replace(self, copies=None)

    def facts(self) -> dict[str, Any]:
        """For a summary."""
        facts = {
            "weights": {"counts": "counts", "sampling": "sampling weights"}.get(self.weights or ""),
            "copies of other rows": self.copies and int(self.copies.count.sum()),
            "offset": "needed to predict" if "offset" in self.given else None,
        }
        return {name: value for name, value in facts.items() if value}

    def ignored_copies(self, totals: Totals) -> tuple[Finding, ...]:
        """The warning of a fit that does not allow for them. Counts were put there on purpose."""
        if self.copies is None or self.counts or self.share_of_copies(totals) < _MANY_COPIES:
            return ()
        text = (
            f"{self.copies.count.sum():,.0f} rows are copies of others, beyond chance. This fit "
            "counts each as new evidence, so its standard errors are too small. Remove them, or "
            "mark related rows with "
        )
        return (Finding("copies", text + Text("cluster=.", "--cluster.")),)

    def notes(self, encoder: Encoder) -> tuple[str, ...]:
        """On predictors that are named like weights or counts."""
        numbers = [name for name, kind in encoder.types.items() if kind == "number"]
        kinds = [
            (_NAMED_AS_WEIGHT, "sampling weights", "--weights"),
            (_NAMED_AS_COUNT, "the counts of a frequency table", "--counts"),
        ]
        return tuple(
            f"{listing(names)} is used as a predictor. If it holds {what}, pass it as "
            + Text("the rows' weights.", f"{flag}.")
            for pattern, what, flag in kinds
            if not self.weights and (names := list(filter(pattern.fullmatch, numbers)))
        )


def kind_of_weights(weight_type: str, table: Block, n_rows: int) -> str | None:
    """Whether weights are counts. `table` has the read columns and labels of some of the rows."""
    kind = check_choice("weight_type", weight_type, ("auto", "sampling", "counts"))
    if table.weight is None or "trials" in table.values:
        return None if table.weight is None else "counts"
    if kind != "auto":
        return kind
    is_whole = n_rows <= min(len(table), _MOST_CELLS)
    return "counts" if is_whole and _is_frequency_table(table, table.weight) else "sampling"


def _is_frequency_table(table: Block, weight: Array) -> bool:
    """Whole weights that vary, on rows that mostly occur with both labels, and once with each.

    If columns were left out of a complete table, each occurs equally often with both. One of two
    samples may also be plain rows, each of weight 1.
    """
    columns: Columns = table.x
    numbers = columns.matrix()
    if (weight % 1).any() or not np.ptp(weight) or not isinstance(numbers, np.ndarray):
        return False
    codes = (labels.codes for labels in columns.labels.values())
    x = np.column_stack([np.nan_to_num(numbers), np.isnan(numbers), *codes]).astype(float)
    cell = np.unique(RowKeys.over(x)(x), return_inverse=True)[1]
    sides = table.event == table.event[0], table.event != table.event[0]
    held = np.array([np.bincount(cell[side], minlength=cell.max() + 1) for side in sides])
    tabulated = held[[(weight[side] != 1).any() for side in sides]]
    once = tabulated.max() == 1 or np.array_equal(*held)
    return bool(once and 2 * held.all(axis=0).sum() > (tabulated > 0).sum(axis=1).min())


def settle(rows: Rows, encoder: Encoder, kind: str | None, *, by_side: bool) -> tuple[Rows, Design]:
    """The rows and their design. Sampling weights average 1 on the lighter side, or `by_side`."""
    some, totals = rows.preview(1), rows.totals
    if kind == "sampling":
        means = totals.weight / totals.count
        rows = rows.scaled(1 / (means if by_side else np.full(2, means.min())))
    held = {"sample_weight": some.weight, "offset": some.offset, "cluster": some.cluster}
    held["cause"] = some.values.get("cause")
    given = tuple(name for name, values in held.items() if values is not None)
    copies = None if "cluster" in given else find_copies(rows, encoder, counts=kind == "counts")
    return rows, Design(kind, copies, given)
