"""Everything that a fitted classifier knows. It holds no training rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rareratio.base.checks import check_column, check_row_values
from rareratio.base.display import Summary, Table
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Matrix, TableLike
from rareratio.fitting.estimates import Estimates
from rareratio.fitting.shape import ShapeEstimate
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Block, Totals
from rareratio.tables.encoder import Encoder
from rareratio.tables.intake import read_per_row
from rareratio.tables.outcome import Outcome
from rareratio.terms.standard import StandardColumns


@dataclass(frozen=True, eq=False)
class Record:
    """A fitted classifier.

    `curves`, if any, turn the encoder's terms into the terms of the scores. `ranges` are where
    nearly all values of each encoded term lay, if known. Standard errors are `robust` if they
    come from a sandwich. The `summary` may lack the tables that follow from the rest.
    """

    encoder: Encoder
    outcome: Outcome
    totals: Totals
    loss: Bernoulli
    penalty: Penalty
    estimates: Estimates
    curves: StandardColumns | None = None
    ranges: Array | None = None
    robust: bool = False
    bias_reduced: bool = False
    weights_are_counts: bool = False
    shape: ShapeEstimate | None = None
    summary: Summary = field(default_factory=lambda: Summary("", {}))

    @property
    def shape_is_estimated(self) -> bool:
        """Whether the combiner's parameter came from the data."""
        return self.shape is not None and self.shape.estimated

    def terms(self, x: Matrix) -> Matrix:
        """The terms of the scores, from encoded rows."""
        return x if self.curves is None else self.curves(x)

    def criterion(self, price: float) -> float:
        """Minus twice the log-likelihood, plus a price for each parameter."""
        count = int(self.estimates.estimated.sum()) + self.shape_is_estimated
        return float(price * count - 2 * self.estimates.log_likelihood)

    def by_share(self) -> "Record":
        """The same model with its components in order of their share of the events."""
        order = np.argsort(-self.estimates.shares, kind="stable")
        return replace(
            self,
            estimates=self.estimates.reordered(order),
            penalty=self.penalty.components(order),
            shape=self.shape and self.shape.reordered(order),
        )

    def training_rows(self, X: TableLike, y: Any, weight: Any, offset: Any, cluster: Any) -> Block:
        """The training table again, for methods that refit."""
        x = self.terms(self.encoder.transform(X))
        block = read_per_row(x, x.shape[0], y, weight, cluster, offset=offset)
        block = replace(block, event=self.outcome.marks(block.event)).take(block.weights > 0)
        if not np.array_equal(block.totals.count, self.totals.count):
            raise InputError(
                f"Pass the training data again: the fit had {self.totals.count[1]:,} events in "
                f"{self.totals.count.sum():,} rows, and this has {len(block.event_rows):,} in "
                f"{len(block):,}."
            )
        return block

    def effect_curve(self, column: str, values: Any) -> Table:
        terms = self.encoder.terms
        numeric = {term.column: j for j, term in enumerate(terms) if not term.is_indicator}
        position = numeric[check_column(column, numeric, "the model's numeric columns")]
        term = terms[position]
        if values is None:
            ends = (term.mean - 2 * term.sd, term.mean + 2 * term.sd)
            low, high = ends if self.ranges is None else self.ranges[position]
            values = np.linspace(low, high, 101)
        values = check_row_values("values", values, np.size(values))
        x = np.tile([other.mean for other in terms], (len(values) + 1, 1))
        x[1:, position] = values
        z: Array = self.terms(x) @ self.estimates.raw[:, 1:].T
        effects = dict(zip(self.estimates.component_names, (z[1:] - z[0]).T, strict=True))
        return Table(f"Effect of {column} on each score", {"value": values, **effects})
