"""Everything that a fitted classifier knows. It holds no training rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rareratio.base.display import Summary
from rareratio.base.errors import InputError
from rareratio.base.findings import Text
from rareratio.base.types import Array, Matrix, TableLike
from rareratio.fitting.estimates import Estimates
from rareratio.fitting.observations import related
from rareratio.fitting.shape import ShapeEstimate
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.objective import scores
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Block, Totals
from rareratio.regression.causes import Causes
from rareratio.regression.trees import Trees
from rareratio.tables.columns import Source
from rareratio.tables.copies import find_copies
from rareratio.tables.design import Design
from rareratio.tables.encoder import Encoder
from rareratio.tables.intake import encoded_rows
from rareratio.tables.outcome import Outcome
from rareratio.terms.added import AddedTerms
from rareratio.terms.basis import Basis
from rareratio.terms.formula import Factor
from rareratio.terms.standard import StandardColumns


@dataclass(frozen=True, eq=False)
class Tuned:
    """What the default model has besides: the training `means` of the terms of its basis, and the
    posterior `covariance` of the estimated coefficients. `monotone` has the sign that some encoded
    columns are held to. Any `trees` add to every score.

    The `relaxed` fit has the line of every column, hardly shrunk. Intervals of average effects
    come from it, since a column that the model dropped is not known to have no effect.
    """

    means: Array
    covariance: Matrix
    monotone: dict[int, int]
    trees: Trees | None = None
    relaxed: Estimates | None = None


@dataclass(frozen=True, eq=False)
class Record:
    """A fitted classifier.

    `curves`, if any, turn the encoder's terms into the terms of the scores. `ranges` are where
    nearly all values of each encoded term lay, if known. Standard errors are `robust` if they
    come from a sandwich. `given` names what came with each training row, and `given_columns` has
    the columns that a command took it from, by option. The `summary` may lack the tables that
    follow from the rest.
    """

    encoder: Encoder
    outcome: Outcome
    totals: Totals
    loss: Bernoulli
    penalty: Penalty
    estimates: Estimates
    curves: Basis | StandardColumns | AddedTerms | None = None
    ranges: Array | None = None
    robust: bool = False
    bias_reduced: bool = False
    weights_are_counts: bool = False
    given: tuple[str, ...] = ()
    given_columns: dict[str, str] = field(default_factory=dict)
    shape: ShapeEstimate | None = None
    tuned: Tuned | None = None
    summary: Summary = field(default_factory=lambda: Summary("", {}))

    @property
    def shape_is_estimated(self) -> bool:
        """Whether the combiner's parameter came from the data."""
        return self.shape is not None and self.shape.estimated

    def terms(self, x: Matrix) -> Matrix:
        """The terms of the scores, from encoded rows. Those of a basis are standardised."""
        return x if self.curves is None else self.curves(x)

    @property
    def term_factors(self) -> list[tuple[Factor, ...]]:
        """What each term of a specified model belongs to: a column, or an added term."""
        terms, added = self.encoder.terms, self.curves
        plain: list[tuple[Factor, ...]] = [(Factor(term.column),) for term in terms]
        return plain + (added.factors(terms) if isinstance(added, AddedTerms) else [])

    @property
    def has_causes(self) -> bool:
        """Whether the components are recorded causes."""
        return "cause" in self.given

    def scores(self, x: Matrix, raw: Array, offset: Array | None = None) -> Array:
        """The (n, K) scores of encoded rows, under coefficients in the terms' own units."""
        if not isinstance(self.curves, Basis):
            return scores(self.terms(x), raw, offset)
        coef = self.estimates.scaling.from_raw(raw)
        z = self.curves.score(x, coef[:, 1:].T) + coef[:, 0]
        if self.tuned is not None and self.tuned.trees is not None:
            z = (1 - self.tuned.trees.discount) * z + self.tuned.trees(x)[:, None]
        return z if offset is None else z + offset[:, None]

    @property
    def term_means(self) -> Array:
        """The mean of each of the `terms` over the training rows."""
        return self.estimates.scaling.centre if self.tuned is None else self.tuned.means

    def mean_scores(self, raw: Array) -> Array:
        """The scores at the `term_means`."""
        coef = raw if self.tuned is None else self.estimates.scaling.from_raw(raw)
        z, trees = coef[:, 0] + coef[:, 1:] @ self.term_means, self.tuned and self.tuned.trees
        return (1 - trees.discount) * z + trees.forest.average if trees else z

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

    def check_given(self, **per_row: Any) -> None:
        """Refuse to go on without something that came with each training row."""
        for name, values in per_row.items():
            if values is None and name in self.given:
                flag = {"offset": "an exposure, so name its column with --exposure"}.get(name)
                raise InputError(
                    "The model was fitted with "
                    + Text(f"{name}=, so pass {name}= here too", flag)
                    + Text(". Pass 0 for a unit of exposure." if name == "offset" else ".", ".")
                )

    def training_rows(self, X: TableLike, y: Any, **per_row: Any) -> Block:
        """The training table again, for methods that refit."""
        weights = per_row["sample_weight"] if per_row["trials"] is None else per_row["trials"]
        self.check_given(**per_row | {"sample_weight": weights})
        if per_row["cause"] is not None:
            if not self.has_causes:
                raise InputError("The model was fitted without cause=, so leave it out here too.")
            per_row["cause"] = Causes.read(per_row["cause"], self.estimates.component_names).codes
        Source.of(X)  # a Dask table is refused
        rows = encoded_rows(self.encoder, self.outcome, X, y=y, **per_row)
        if not np.array_equal(found := rows.totals.count, self.totals.count):
            raise InputError(
                f"Pass the training data again: the fit had {self.totals.count[1]:,} events in "
                f"{self.totals.count.sum():,} rows, and this has {found[1]:,} in {found.sum():,}."
            )
        if weights is not None:
            rows = rows.scaled(self.totals.weight / rows.totals.weight)
        # Without standard errors to agree with, a fit is free to allow for copies.
        if self.estimates.covariance is None and per_row.get("cluster") is None:
            copies = find_copies(rows, self.encoder, counts=self.weights_are_counts)
            rows = (
                related(rows, Design("counts" if self.weights_are_counts else None, copies))
                if copies
                else rows
            )
        block = rows.collect()
        return replace(block, x=self.terms(block.x))
