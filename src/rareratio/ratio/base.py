"""The contract that every two-sample estimator shares."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags

from rareratio.base.checks import is_auto, listing
from rareratio.base.display import Summary
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array, Matrix, TableLike
from rareratio.numerics.functions import Function
from rareratio.numerics.gram import doubles
from rareratio.numerics.rows import Block, Rows
from rareratio.tables.disjoint import disjoint_columns
from rareratio.tables.encoder import ReadsTables
from rareratio.tables.intake import Data, encoded_rows, load
from rareratio.tables.outcome import target_outcome
from rareratio.tables.per_row import two_samples
from rareratio.tables.redundancy import redundant_terms
from rareratio.tables.stacking import Stacked

TITLE = "Density ratio, target over source: {}"
#: Log ratios are kept within this bound, so that a ratio and its square are finite.
_LARGEST_LOG_RATIO = 300.0


class BaseRatio(ReadsTables, BaseEstimator):
    """An estimator of the density ratio, target over source.

    A subclass takes `normalize`, `categorical`, `target_label` and `weight_type` among its
    parameters, and writes `_fit`.
    """

    normalize: bool
    categorical: Any
    target_label: Any
    weight_type: str

    #: Whether each category gets an indicator, with none left out as the reference.
    _every_level: ClassVar[bool] = False
    #: Whether duplicate and collinear terms are dropped. Constant ones always are.
    _drops_redundant: ClassVar[bool] = True
    #: Whether `_fit` makes do with sums and bounded samples of the rows.
    _fits_on_dask: ClassVar[bool] = False
    #: A category with more levels may reach `_fit` as a sparse matrix.
    _most_dense_levels: ClassVar[float] = np.inf
    #: What the summary calls the rows of the two samples.
    _sample_names: ClassVar[tuple[str, str]] = ("target rows", "source rows")
    #: Whether the fitted function holds training rows, or values that give them away.
    holds_rows_ = False

    @property
    def _pooled(self) -> bool:
        """Whether rare levels are pooled. They are, unless the user sets the penalty."""
        return is_auto("alpha", getattr(self, "alpha", "auto"))

    def _fit(self, data: Data) -> Summary:
        """Pass the log ratio to `_keep`, and return what the method adds to the summary.

        The events of the `data` are the target. No term is redundant, so there may be none.
        """
        raise NotImplementedError

    def fit(self, X: TableLike, y: Any, sample_weight: Any = None, *, cluster: Any = None) -> Self:
        """Fit to stacked samples, where the larger value of `y` marks the target's rows.

        Parameters
        ----------
        X
            An array or a frame of shape (rows, columns). Some estimators take Dask tables too.
        y
            Two numbers, or two labels of which `target_label` names one.
        sample_weight
            Sampling weights or counts; see `weight_type`.
        cluster
            A label for each row. Rows that share one are related, such as a patient's visits.
        """
        return self._fit_data(self._load(X, y, sample_weight=sample_weight, cluster=cluster))

    def fit_samples(
        self,
        *,
        target: TableLike,
        source: TableLike,
        target_weight: Any = None,
        source_weight: Any = None,
        target_cluster: Any = None,
        source_cluster: Any = None,
    ) -> Self:
        """Fit to two tables. Frames are matched by name, and the source's columns are used."""
        both = Stacked.of(target=target, source=source)
        per_row = two_samples(
            both, (target_weight, source_weight), (target_cluster, source_cluster)
        )
        return self._fit_data(self._load(both, target_label=1, **per_row))

    def _load(self, X: TableLike, y: Any, target_label: Any = None, **per_row: Any) -> Data:
        X = Stacked.alone(X)
        if X.is_lazy and not self._fits_on_dask:
            raise InputError(
                f"{type(self).__name__} needs all rows in memory. Call compute() on the Dask table "
                "or on a sample of it, or use DensityRatio, which fits on Dask."
            )
        label = self.target_label if target_label is None else target_label
        resolve = partial(target_outcome, target_label=label)
        data = load(
            X,
            y,
            resolve,
            categorical=self.categorical,
            every_level=self._every_level,
            pooled=self._pooled,
            most_dense_levels=self._most_dense_levels,
            weight_type=self.weight_type,
            by_side=per_row.get("quadrature_weight") is None,
            **per_row,
        )
        terms = data.encoder.terms
        # A full set of indicators is collinear on purpose.
        among = [
            term.sd == 0
            or (self._drops_redundant and not (self._every_level and term.is_indicator))
            for term in terms
        ]
        scaling = data.encoder.scaling
        return data.without(
            redundant_terms(data.rows, terms, scaling, np.array(among, bool), combinations=True)
        )

    def _fit_data(self, data: Data, fit: Callable[[Data], Summary] | None = None) -> Self:
        self.__dict__.pop("log_scale_", None)  # a refit that fails leaves no mixture of two fits
        self.encoder_, self.outcome_, self.totals_ = data.encoder, data.outcome, data.rows.totals
        doubts = data.encoder.warnings + tuple(map(warn, _doubts(data)))
        with single_threaded_blas():
            own = (fit or self._fit)(data)
        facts, notes = own.facts | data.design.facts(), own.notes + data.design.notes(data.encoder)
        if data.design.counts:
            facts |= dict(
                zip(self._sample_names, map(round, self.totals_.weight[::-1]), strict=True)
            )
        self._describe(
            Summary(own.title, facts, own.tables, doubts + tuple(map(warn, own.warnings)), notes)
        )
        return self

    def _describe(self, own: Summary) -> None:
        sizes = dict(zip(self._sample_names, self.totals_.count[::-1].tolist(), strict=True))
        tables = own.tables | {"columns": self.encoder_.describe()}
        self.summary_ = replace(own, facts=sizes | own.facts, tables=tables)

    def _keep(self, log_ratio: Function, data: Data) -> None:
        """Adopt a log ratio of encoded rows, which need be right only up to a constant."""
        self.function_ = log_ratio
        self.log_scale_ = -self._log_source_mean(data.rows) if self.normalize else 0.0

    def _log_source_mean(self, rows: Rows) -> float:
        """The log of the weighted mean of the unscaled ratio over the source."""

        def log_total(block: Block) -> list[float]:
            source = block.take(~block.event)
            if not len(source):
                return []
            logs = np.maximum(self.function_(doubles(source.x)), -1e300)
            return [logs.max() + np.log(np.exp(logs - logs.max()) @ source.weights)]

        total = np.logaddexp.reduce(rows.sum(log_total))
        return float(total - np.log(rows.totals.weight[0]))

    def _scaled_log_ratio(self, x: Matrix, _: Array | None = None) -> Array:
        logs = np.maximum(self.function_(doubles(x)), -1e300) + self.log_scale_
        return np.clip(logs, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def predict_log_ratio(self, X: TableLike) -> Array:
        """The log of the target's density over the source's, for each row."""
        self._check_fitted()
        return self.encoder_.apply(X, self._scaled_log_ratio)

    def predict(self, X: TableLike) -> Array:
        """The target's density over the source's, for each row."""
        self._check_fitted()
        return self.encoder_.apply(X, lambda x, _: np.exp(self._scaled_log_ratio(x)))

    def score(self, X: TableLike, y: Any, sample_weight: Any = None) -> float:
        """Minus the balanced logistic loss; the true ratio maximises it.

        That is ``-(mean log(1 + 1/r) over the target + mean log(1 + r) over the source)``, so a
        constant ratio of 1 scores ``-2 log 2``.
        """
        self._check_fitted()

        def sums(block: Block) -> Array:
            logs = self._scaled_log_ratio(block.x)
            losses = block.weights * np.logaddexp(0, np.where(block.event, -logs, logs))
            return np.array([np.bincount(block.event, v, 2) for v in (losses, block.weights)])

        rows = encoded_rows(self.encoder_, self.outcome_, X, y=y, sample_weight=sample_weight)
        losses, weights = rows.sum(sums)
        if not weights.any():
            raise InputError("Every sample weight is zero; at least one must be positive.")
        return -2 * float(np.mean(losses[weights > 0] / weights[weights > 0]))

    def summary(self) -> Summary:
        """The fit in words and tables. It prints, shows in a notebook, and has `to_frame`."""
        self._check_fitted()
        return self.summary_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "log_scale_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


def _doubts(data: Data) -> list[Finding]:
    """What makes any ratio of these samples unreliable, whatever the method."""
    terms, doubts = data.encoder.terms, []
    if len(terms) > max(len(data.rows), data.rows.totals.weight.sum()):
        text = (
            f"There are more columns ({len(terms):,}) than rows ({len(data.rows):,}), so this is "
            "a penalised fit that can find only strong shifts."
        )
        doubts.append(Finding("too many columns", text))
    if apart := disjoint_columns(data.rows, terms):
        text = (
            f"The samples do not overlap in {listing(apart)}, so no weights can make the source "
            "resemble the target, and the ratio is an extrapolation. If a column only tells when "
            "or where the rows were collected, leave it out."
        )
        doubts.append(Finding("no overlap", text))
    return doubts
