"""What a fitted detectable classifier can do, however its terms and penalty were chosen."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from rareratio.base.checks import check_seed
from rareratio.base.display import Summary, Table
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, Matrix, TableLike
from rareratio.fitting.estimates import Estimates, HasEstimates, normal_quantile
from rareratio.regression import averages, refitting
from rareratio.regression.effects import effect_table
from rareratio.regression.explanation import column_sizes, reason_names, reasons
from rareratio.regression.record import Record
from rareratio.regression.summary import summarise
from rareratio.tables.encoder import Encoder, ReadsTables
from rareratio.tables.intake import Data, load
from rareratio.tables.outcome import event_outcome

if TYPE_CHECKING:
    from rareratio.presence.point_process import PointProcess


class BaseDetectable(HasEstimates, ReadsTables, ClassifierMixin, BaseEstimator):
    """A subclass takes `event`, `categorical` and `weight_type` as parameters, and writes `fit`."""

    event: Any
    categorical: Any
    weight_type: str

    def _load(self, X: TableLike, y: Any, **options: Any) -> Data:
        resolve = partial(event_outcome, event=self.event)
        data = load(
            X,
            y,
            resolve,
            categorical=self.categorical,
            allow_sparse=True,
            weight_type=self.weight_type,
            **options,
        )
        name = getattr(y, "name", None) if hasattr(y, "to_frame") else None
        is_named = isinstance(name, str) and name and name not in data.encoder.names
        return replace(data, outcome=replace(data.outcome, column=name)) if is_named else data

    def _store(self, record: Record, data: Data) -> None:
        design, summary = data.design, record.summary
        facts, notes = summary.facts | design.facts(), summary.notes + design.notes(data.encoder)
        if design.counts:
            facts |= {
                "rows": round(data.rows.totals.weight.sum()),
                "events": round(data.rows.totals.weight[1]),
            }
        summary = replace(summary, facts=facts, notes=notes)
        record = replace(
            record, given=design.given, weights_are_counts=design.counts, summary=summary
        )
        self.record_ = record
        raw, listed = record.estimates.raw, _listed(record)
        self.intercept_, self.coef_ = raw[:, 0].copy(), raw[:, 1:][:, listed].copy()

    @property
    def _record(self) -> Record:
        if not hasattr(self, "record_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self.record_

    @property
    def classes_(self) -> Any:
        """The two labels, in the order of the columns of `predict_proba`."""
        return self._record.outcome.classes

    @property
    def event_(self) -> Any:
        """The label that marks the event."""
        return self._record.outcome.label

    @property
    def encoder_(self) -> Encoder:
        """How columns become terms."""
        return self._record.encoder

    @property
    def estimates_(self) -> Estimates:
        """The standardised coefficients and their covariance."""
        return self._record.estimates

    @property
    def model_(self) -> Any:
        """The `DetectableModel` that turns scores into risk."""
        return self._record.loss.model

    @property
    def log_likelihood_(self) -> float:
        """The weighted log-likelihood of the training rows, without any penalty."""
        return self.estimates_.log_likelihood

    @property
    def aic_(self) -> float:
        """Akaike's criterion, counting the coefficients that are not zero."""
        return self._record.criterion(2.0)

    @property
    def bic_(self) -> float:
        """Schwarz's criterion, counting the coefficients that are not zero."""
        return self._record.criterion(np.log(self._record.totals.weight.sum()))

    def _per_row(
        self, X: TableLike, offset: Any, function: Callable[[Array, Matrix], Array]
    ) -> Array:
        """Apply a function of the scores and the encoded rows to all rows, block by block."""
        record, raw = self._record, self._raw
        record.check_given(offset=offset)
        if record.curves is None:
            return record.encoder.apply_to_scores(X, function, raw, offset)
        return record.encoder.apply(X, lambda x, o: function(record.scores(x, raw, o), x), offset)

    @property
    def _raw(self) -> Array:
        if isinstance(listed := self._listed, slice):
            return np.concatenate([self.intercept_[:, None], self.coef_], axis=1)
        raw = self.estimates_.raw
        raw[:, 0], raw[:, 1 + listed] = self.intercept_, self.coef_
        return raw

    @property
    def _listed(self) -> Indices | slice:
        """The terms that `coef_` holds."""
        is_whole = self.coef_.shape[1] == len(self.record_.estimates.term_names)
        return slice(None) if is_whole else _listed(self.record_)

    @property
    def term_names_(self) -> list[str]:
        """The name of each column of `coef_`."""
        return np.array(super().term_names_, object)[self._listed].tolist()

    @property
    def coef_se_(self) -> Array:
        """Standard errors of `coef_`; NaN where a penalty or a search leaves none."""
        return super().coef_se_[:, self._listed]

    @property
    def feature_importances_(self) -> Array:
        """For each input column, the root sum of squares of its terms' standardised slopes."""
        return column_sizes(self._record)

    def scores(self, X: TableLike, offset: Any = None) -> Array:
        """The K scores of each row, of shape (rows, K). An offset joins every score."""
        return self._per_row(X, offset, lambda z, _: z)

    def predict_proba(self, X: TableLike, offset: Any = None) -> Array:
        """The probability of each label, in the order of `classes_`, of shape (rows, 2)."""
        model, position = self.model_, self._record.outcome.position

        def both(z: Array, _: Matrix) -> Array:
            result = np.empty((len(z), 2))
            result[:, position] = risk = model.prob(z)
            np.subtract(1.0, risk, out=result[:, 1 - position])
            return result

        return self._per_row(X, offset, both)

    def predict_risk(self, X: TableLike, offset: Any = None) -> Array:
        """The probability of the event, whichever label that is."""
        model = self.model_
        return self._per_row(X, offset, lambda z, _: model.prob(z))

    def decision_function(self, X: TableLike, offset: Any = None) -> Array:
        """The log-odds of ``classes_[1]``."""
        model, sign = self.model_, 2 * self._record.outcome.position - 1
        return self._per_row(X, offset, lambda z, _: sign * model.log_odds(z))

    def predict(self, X: TableLike, offset: Any = None) -> Any:
        """The more probable label. For rare events `predict_proba` tells much more."""
        model, outcome = self.model_, self._record.outcome
        labels = outcome.classes[[1 - outcome.position, outcome.position]]
        return self._per_row(X, offset, lambda z, _: labels[(model.prob(z) > 0.5).astype(int)])

    def attribution(self, X: TableLike, offset: Any = None) -> Array:
        """Each component's share of each row's risk, of shape (rows, K). The shares sum to 1."""
        model = self.model_
        return self._per_row(X, offset, lambda z, _: model.attribution(z))

    def predict_interval(self, X: TableLike, offset: Any = None, *, level: float = 0.95) -> Array:
        """The ends of a confidence interval for each row's risk, of shape (rows, 2).

        It is a Wald interval for the log-odds, so it needs a fit without a penalty or a search.
        After those, pass the rows to `bootstrap`.
        """
        model, estimates, quantile = self.model_, self.estimates_, normal_quantile(level)
        if estimates.covariance is None:
            raise InputError(
                "A penalty or a search leaves no valid Wald intervals. "
                "Use bootstrap(X, y).risk_interval(rows) instead."
            )

        def ends(z: Array, x: Matrix) -> Array:
            yes, no = (model.log_likelihood(z, event, 1) for event in (True, False))
            terms = self._record.terms(x)
            variance = estimates.variance(terms, slopes := yes.gradient - no.gradient)
            if (shape := self._record.shape) is not None:
                variance += shape.added_variance(model, z, terms, slopes)
            error = np.sqrt(np.abs(variance))
            return special.expit(
                (yes.value - no.value)[:, None] + np.outer(error, [-1, 1]) * quantile
            )

        return self._per_row(X, offset, ends)

    def explain(self, X: TableLike, offset: Any = None) -> Any:
        """Each row's reasons, as a polars frame: a ``baseline``, and a part for each column.

        A row sums to the log-odds of its risk, and the baseline is that at the mean scores. Two
        columns share the effect of their pair equally. With several components or another link,
        a part is weighted by its score's mean slope on the way from the baseline to the row.
        """
        import polars

        record = self._record
        record.check_given(offset=offset)
        found = record.encoder.apply(X, partial(reasons, record, self._raw), offset)
        return polars.DataFrame(np.asarray(found), reason_names(record), orient="row")

    def effect_curve(
        self, column: str | tuple[str, str], values: Any = None, *, level: float = 0.95
    ) -> Table:
        """What a column adds to each component's score, relative to a row at the column's mean.

        The table has the column's values, by default its levels or its training range, and then
        one column for each component. The default model adds a pointwise band, ``low`` to ``high``.
        A pair of columns, with a pair of lists of values, gives their joint effect on a grid,
        their own effects included.
        """
        return effect_table(self._record, column, values, level)

    def average_effect(
        self,
        X: TableLike,
        column: str,
        values: tuple[Any, Any],
        sample_weight: Any = None,
        offset: Any = None,
        *,
        scale: str = "difference",
        level: float = 0.95,
    ) -> averages.AverageEffect:
        """The mean risk if every row of `X` had the second of two `values`, against the first.

        The other columns stay as they are, so the effect is adjusted for them. `scale` is
        ``"difference"`` or ``"ratio"``. The interval is by the delta method, for these rows.
        The default model takes it from a fit in which no column is dropped or shrunk to nothing.
        """
        rows = averages.rows_to_average(self._record, X, sample_weight, offset)
        return averages.average_effect(self._record, rows, column, values, scale, level)

    def summary(self, level: float = 0.95) -> Summary:
        """The fit in words and tables. It prints, shows in a notebook, and has `to_frame`."""
        return summarise(self._record, level)

    def bootstrap(
        self,
        X: TableLike,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        cluster: Any = None,
        *,
        trials: Any = None,
        cause: Any = None,
        n_resamples: int = 200,
        random_state: int | None = 0,
    ) -> refitting.Bootstrap:
        """Refit to resamples of the training data, which the model does not keep.

        The terms, components and penalty stay as chosen, while the lasso selects anew. So the
        intervals show how the estimates vary, but not how far a penalty has biased them.
        """
        per_row = {"offset": offset, "cluster": cluster, "trials": trials, "cause": cause}
        block = self._record.training_rows(X, y, sample_weight=sample_weight, **per_row)
        return refitting.bootstrap(self._record, block, n_resamples, check_seed(random_state))

    def limit(self, background: TableLike) -> "PointProcess":
        """The point process that this model tends to as events get rare, without refitting."""
        from rareratio.regression.limit import limiting_process

        return limiting_process(self._record, background)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags


def _listed(record: Record) -> Indices | slice:
    """Of an array of numbers, scikit-learn's selectors expect one slope for each column."""
    encoder = record.encoder
    if encoder.by_name or record.curves is not None or set(encoder.types.values()) != {"number"}:
        return slice(None)
    numbers = np.flatnonzero([not term.is_indicator for term in encoder.terms])
    return numbers if len(numbers) < len(encoder.terms) else slice(None)
