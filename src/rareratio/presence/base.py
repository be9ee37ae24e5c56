"""What a fitted presence-only model can do, whatever its terms are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from rareratio.base.checks import (
    check_column,
    check_count,
    check_row_values,
    check_seed,
    check_weights,
)
from rareratio.base.display import Table
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, TableLike
from rareratio.numerics.gram import doubles, with_columns_of
from rareratio.ratio.base import BaseRatio

_CURVE_POINTS = 101
#: The points of a curve are predicted so many at a time, as a category may have thousands.
_RUN = 500
_MOST_PERMUTED_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class Niche:
    """For each encoded term, its range in training and its mean over the events.

    `divergence` is the mean log ratio under the fitted law, whose entropy is the background's
    less that much.
    """

    low: Array
    high: Array
    typical: Array
    divergence: float


class BasePresence(BaseRatio):
    """A subclass sets `niche_` in `_fit`, and its ratio averages 1 over the background."""

    niche_: Niche

    _sample_names = ("presences", "background rows")

    def _predict(self, X: TableLike, function: Callable[[Array], Array]) -> Array:
        """A function of the method's own log ratio, whatever `normalize` is, block by block."""
        self._check_fitted()
        return self.encoder_.apply(X, lambda x, _: function(self._own_log_ratio(x)))

    def _own_log_ratio(self, x: Array) -> Array:
        return self._scaled_log_ratio(x) - self.log_scale_

    def predict_cloglog(self, X: TableLike) -> Array:
        """Suitability from 0 to 1, as Maxent maps it: ``1 - exp(-exp(entropy) * raw)``.

        It is the chance of a presence in a cell so large that a typical one expects one presence.
        """
        self._check_fitted()
        return self.encoder_.apply(X, lambda x, _: self._cloglog(x))

    def _cloglog(self, x: Array) -> Array:
        return -np.expm1(-np.exp(self._own_log_ratio(x) - self.niche_.divergence))

    def predict_logistic(self, X: TableLike) -> Array:
        """Maxent's older suitability, which is 1/2 at a typical presence."""
        return self._predict(X, lambda logs: special.expit(logs - self.niche_.divergence))

    def response_curve(self, column: str, values: Any = None) -> Table:
        """How the prediction follows one column, with the others at their means over the events.

        The table has the `value` of the column, the `ratio` and the `cloglog` suitability. A
        category runs through its levels, and a number through `values`: by default, its range.
        """
        self._check_fitted()
        terms = self.encoder_.terms
        check_column(column, {term.column for term in terms}, "the model's columns")
        own = [j for j, term in enumerate(terms) if term.column == column]
        levels = self.encoder_.columns[self.encoder_.names.index(column)].levels
        if levels:
            values, place = list(levels), {level: k for k, level in enumerate(levels)}
            cells = np.equal.outer(range(len(levels)), [place[terms[j].level] for j in own])
        else:
            if values is None:
                values = np.linspace(self.niche_.low, self.niche_.high, _CURVE_POINTS)[:, own[0]]
            values = check_row_values("values", values, np.size(values))
            cells = np.outer(values, [not terms[j].is_indicator for j in own])
        runs = [self._at(own, run) for run in np.array_split(cells, 1 + len(cells) // _RUN)]
        curves = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
        return Table(f"Response to {column}", {"value": values, **curves})

    def _at(self, positions: list[int], cells: Array) -> dict[str, Array]:
        """The predictions for typical rows, with these cells in some of their terms."""
        x = np.tile(self.niche_.typical, (len(cells), 1))
        x[:, positions] = cells
        ratio = np.exp(self._scaled_log_ratio(x))
        return {"ratio": ratio, "cloglog": self._cloglog(x), **self._band(x)}

    def _band(self, x: Array) -> dict[str, Array]:
        """The ends of an interval for the ratio, if the model has one."""
        return {}

    def importance(self, X: TableLike, random_state: int | None = 0) -> Table:
        """Each column's share of the change in suitability when it is shuffled among the rows.

        Pass the background, in memory. The table is sorted, and its shares sum to 1 unless the
        model is constant.
        """
        self._check_fitted()
        source = self.encoder_.match(X)
        stride = -(-source.shape[0] // _MOST_PERMUTED_ROWS)
        x = doubles(self.encoder_.transform(source.rows(slice(None, None, stride))))
        order = np.random.default_rng(check_seed(random_state)).permutation(x.shape[0])
        owners = np.array([term.column for term in self.encoder_.terms], object)
        before, names = self._cloglog(x), np.array(list(dict.fromkeys(owners)), object)
        shuffled = (with_columns_of(x[order], owners == name, x) for name in names)
        changes = np.array([np.mean((self._cloglog(each) - before) ** 2) for each in shuffled])
        ranks, shares = np.argsort(-changes, kind="stable"), changes / (changes.sum() or 1.0)
        return Table("Importance", {"column": names[ranks].tolist(), "share": shares[ranks]})

    def sample(
        self, background: TableLike, size: int, *, weight: Any = None, random_state: int | None = 0
    ) -> Indices:
        """Draw events from the fitted law: `size` row numbers of `background`, with replacement.

        Each row's chance is in proportion to its ratio times its `weight`, such as its area.
        """
        logs = np.asarray(self.predict_log_ratio(background))
        chance = np.exp(logs - logs.max())
        if weight is not None:
            chance *= check_weights("weight", weight, len(logs))
        if not chance.any():
            raise InputError("No row can be drawn: the weights are zero wherever the ratio is not.")
        rng = np.random.default_rng(check_seed(random_state))
        return rng.choice(len(logs), check_count("size", size, 0), p=chance / chance.sum())
