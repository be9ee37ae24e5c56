"""The contract that every two-sample estimator shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags

from rareratio.base.checks import check_weights, listing
from rareratio.base.display import Summary
from rareratio.base.errors import InputError, warn
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array, Matrix, TableLike
from rareratio.features.encoder import Term
from rareratio.features.intake import Data, encoded_rows, load
from rareratio.features.outcome import target_outcome
from rareratio.features.overlap import disjoint_columns
from rareratio.features.redundancy import redundant_terms
from rareratio.features.stacking import Stacked
from rareratio.numerics.rows import Block, Rows
from rareratio.numerics.scaling import Scaling

#: Log ratios are kept within this bound, so that a ratio and its square are finite.
_LARGEST_LOG_RATIO = 300.0


@dataclass(frozen=True, eq=False)
class Samples:
    """Both samples, encoded, in the columns' own units. In `rows`, the events are the target.

    No term is constant or redundant, so there may be none. The two matrices are copies in
    memory, made on first use; their weights are ones if none were given.
    """

    rows: Rows
    terms: tuple[Term, ...]
    scaling: Scaling

    @cached_property
    def _target(self) -> Block:
        return Block.join(self.rows.sum(lambda block: [block.take(block.event)]))

    @cached_property
    def _source(self) -> Block:
        return Block.join(self.rows.sum(lambda block: [block.take(~block.event)]))

    @cached_property
    def target(self) -> Array:
        return np.asarray(self._target.x, float)

    @cached_property
    def source(self) -> Array:
        return np.asarray(self._source.x, float)

    @property
    def target_weight(self) -> Array:
        return self._target.weights

    @property
    def source_weight(self) -> Array:
        return self._source.weights


class BaseRatio(BaseEstimator):
    """An estimator of the density ratio, target over source.

    A subclass takes `normalize`, `categorical` and `target_label` among its parameters, and
    writes `_fit` and `_log_ratio`. It may write `_details`, and add to `warnings_` in `_fit`.
    """

    normalize: bool
    categorical: Any
    target_label: Any

    #: Whether each category gets an indicator, with none left out as the reference.
    _every_level: ClassVar[bool] = False
    #: Whether duplicate and collinear terms are dropped. Constant ones always are.
    _drops_redundant: ClassVar[bool] = True
    #: Whether `_fit` makes do with sums and bounded samples of the rows.
    _fits_on_dask: ClassVar[bool] = False
    #: What the summary calls the rows of the two samples.
    _sample_names: ClassVar[tuple[str, str]] = ("target rows", "source rows")

    def _fit(self, samples: Samples) -> None:
        raise NotImplementedError

    def _log_ratio(self, x: Matrix) -> Array:
        """The log ratio of one block of encoded rows, up to a constant. Runs on many threads."""
        raise NotImplementedError

    def _details(self) -> Summary:
        """A title, and what this method adds to the summary."""
        return Summary(f"Density ratio, target over source: {type(self).__name__}", {})

    def fit(self, X: TableLike, y: Any, sample_weight: Any = None) -> Self:
        """Fit to stacked samples, where the larger value of `y` marks the target's rows.

        Parameters
        ----------
        X
            An array or a frame of shape (rows, columns). Some estimators take Dask tables too.
        y
            Two numbers, or two labels of which `target_label` names one.
        sample_weight
            How many times each row counts.
        """
        return self._fit_data(self._load(X, y, sample_weight=sample_weight))

    def fit_samples(
        self,
        *,
        target: TableLike,
        source: TableLike,
        target_weight: Any = None,
        source_weight: Any = None,
    ) -> Self:
        """Fit to two tables. Frames are matched by name, and the source's columns are used."""
        return self._fit_data(self._load_samples(target, source, target_weight, source_weight))

    def _load_samples(
        self, target: TableLike, source: TableLike, target_weight: Any, source_weight: Any
    ) -> Data:
        both = Stacked.of(target=target, source=source)
        weight = both.per_row("weight", target_weight, source_weight, 1.0, check_weights)
        return self._load(both, both.labels, target_label=1, sample_weight=weight)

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
            X, y, resolve, categorical=self.categorical, every_level=self._every_level, **per_row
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

    def _fit_data(self, data: Data, fit: Callable[[Samples], None] | None = None) -> Self:
        samples = self._adopt(data)
        with single_threaded_blas():
            (fit or self._fit)(samples)
            self.log_scale_ = -self._log_source_mean(samples) if self.normalize else 0.0
        return self

    def _adopt(self, data: Data) -> Samples:
        """Record what the table was like, and warn of what no method can mend."""
        self.__dict__.pop("log_scale_", None)  # a refit that fails leaves no mixture of two fits
        self.encoder_, self.outcome_, self.totals_ = data.encoder, data.outcome, data.rows.totals
        self.warnings_ = data.encoder.warnings + tuple(map(warn, _doubts(data)))
        data.describe_input(self)
        return Samples(data.rows, data.encoder.terms, data.encoder.scaling)

    def _log_source_mean(self, samples: Samples) -> float:
        """The log of the weighted mean of the unscaled ratio over the source."""

        def log_total(block: Block) -> list[float]:
            source = block.take(~block.event)
            if not len(source):
                return []
            logs = np.maximum(self._log_ratio(np.asarray(source.x, float)), -1e300)
            return [logs.max() + np.log(np.exp(logs - logs.max()) @ source.weights)]

        total = np.logaddexp.reduce(samples.rows.sum(log_total))
        return float(total - np.log(samples.rows.totals.weight[0]))

    def _scaled_log_ratio(self, x: Matrix, _: Array | None = None) -> Array:
        logs = np.maximum(self._log_ratio(np.asarray(x, float)), -1e300) + self.log_scale_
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

        rows = encoded_rows(self.encoder_, self.outcome_, X, y, sample_weight)
        losses, weights = rows.sum(sums)
        if not weights.any():
            raise InputError("Every sample weight is zero; at least one must be positive.")
        return -2 * float(np.mean(losses[weights > 0] / weights[weights > 0]))

    def summary(self) -> Summary:
        """The fit in words and tables. It prints, shows in a notebook, and has `to_frame`."""
        self._check_fitted()
        own, (source, target) = self._details(), self.totals_.count.tolist()
        return Summary(
            own.title,
            dict(zip(self._sample_names, (target, source), strict=True)) | own.facts,
            own.tables | {"columns": self.encoder_.describe()},
            self.warnings_ + own.warnings,
            own.notes,
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "log_scale_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


def _doubts(data: Data) -> list[str]:
    """What makes any ratio of these samples unreliable, whatever the method."""
    terms, doubts = data.encoder.terms, []
    if len(terms) > len(data.rows):
        doubts.append(
            f"There are more columns ({len(terms):,}) than rows ({len(data.rows):,}), so this is "
            "a penalised fit that can find only strong shifts."
        )
    if apart := disjoint_columns(data.rows, terms):
        doubts.append(
            f"The samples do not overlap in {listing(apart)}, so no weights can make the source "
            "resemble the target, and the ratio is an extrapolation. If a column only tells when "
            "or where the rows were collected, leave it out."
        )
    return doubts
