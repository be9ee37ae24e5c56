"""Maxent, as the R package maxnet defines it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rareratio.base.checks import check_choice, check_number
from rareratio.base.display import Summary, Table
from rareratio.base.errors import InputError, warn
from rareratio.base.types import Array, Matrix, TableLike
from rareratio.features.encoder import Term
from rareratio.features.warps import shifted_name
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.ratio.base import Samples
from rareratio.ratio.presence.base import BasePresence
from rareratio.ratio.presence.lasso import fit_lasso, penalty_weights, ramp_scores
from rareratio.ratio.presence.ramps import Ramps
from rareratio.ratio.presence.sampling import fingerprints, merged
from rareratio.ratio.presence.survey import Survey

#: Each class of feature, and the number of presences from which it is used by default.
_CLASSES = {"l": 0, "q": 10, "h": 15, "p": 80}
_MOST_PAIRED_COLUMNS = 200
_BACKGROUND_WEIGHT = 100.0
#: A column that lies so many times its range from zero, like a timestamp, has no natural zero.
_REMOTE = 100.0


def _origins(block: Block, terms: Sequence[Term]) -> Array:
    """Where squares and products are measured from: zero, or the mean if zero means nothing."""
    means = np.average(block.x, axis=0, weights=block.weights * ~block.event)
    dates = np.array([term.kind == "date" for term in terms], bool)
    return np.where(dates | (np.abs(means) > _REMOTE * np.ptp(block.x, axis=0)), means, 0.0)


class MaxEnt(BasePresence):
    """The Maxent model of species distributions, with maxnet's features, penalties and outputs.

    Use it to reproduce or compare with Maxent; for a new analysis `PointProcess` is the better
    default. The target rows are the presences and the source rows the background. `predict` gives
    the density ratio, and `predict_raw`, `predict_logistic` and `predict_cloglog` Maxent's outputs.

    Parameters
    ----------
    classes
        Letters for the classes of feature: linear, quadratic, hinge and product. ``"auto"`` adds
        q from 10 presences, h from 15, and p from 80 if there are at most 200 numeric columns.
    regularization
        Multiplies every penalty.
    clamp
        Whether predictions keep the columns and the features within their training ranges.
    add_presences
        Whether presences that equal no background row join the background.
    normalize
        Scale the ratio to a mean of 1 over the source. Otherwise it has that mean over the
        background with the added presences.
    categorical
        Columns to treat as categories although they hold numbers, by name or position.
    target_label
        The label of the presences, if `y` holds text.

    Attributes
    ----------
    coef_ : array of shape (1, terms)
        maxnet's betas, for the features in `term_names_`, which are those that the lasso kept.
    entropy_ : float
        The entropy of the raw output over the background.

    References
    ----------
    Phillips, Anderson, Dudik, Schapire and Blair (2017), Opening the black box: an open-source
    release of Maxent.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> presences, background = rng.normal(5, size=(100, 1)), rng.uniform(0, 10, size=(2_000, 1))
    >>> model = MaxEnt().fit_samples(target=presences, source=background)
    >>> (model.predict_cloglog([[1.0], [5.0], [9.0]]) > 0.5).tolist()
    [False, True, False]
    """

    _every_level = True

    def __init__(
        self,
        classes: str = "auto",
        regularization: float = 1.0,
        *,
        clamp: bool = True,
        add_presences: bool = True,
        normalize: bool = True,
        categorical: Sequence[str | int] | None = None,
        target_label: Any = None,
    ) -> None:
        self.classes = classes
        self.regularization = regularization
        self.clamp = clamp
        self.add_presences = add_presences
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label

    def _fit(self, samples: Samples) -> None:
        multiplier = check_number("regularization", self.regularization, 0, strict=True)
        check_choice("clamp", self.clamp, (True, False))
        numeric = np.array([not term.is_indicator for term in samples.terms], bool)
        self.feature_classes_ = self._classes(self.totals_.weight[1], int(numeric.sum()))
        block = self._training_rows(samples)
        self.origin_ = _origins(block, samples.terms)
        shifted = replace(block, x=block.x - self.origin_)
        ramps = Ramps.candidates(shifted.x, numeric, self.feature_classes_)
        l1 = penalty_weights(ramps, shifted.take(block.event), numeric, self.feature_classes_)
        weight = block.weights * np.where(block.event, 1.0, _BACKGROUND_WEIGHT)
        fit = fit_lasso(ramps, replace(shifted, weight=weight), multiplier * l1)
        if not fit.converged:
            self.warnings_ += (warn("The fit did not converge; raise regularization."),)
        self._warn_of_light_weights()
        self.ramps_, self.ramp_coef_ = ramps.take(fit.active), fit.coef
        survey = Survey.of(MemoryRows(block), self._log_ratio)
        self.ramp_coef_[0] -= survey.log_mean
        self.niche_, self.background_size_ = survey.niche, float(block.weights @ ~block.event)
        self.entropy_ = float(np.log(self.background_size_) - survey.niche.divergence)

    def _classes(self, presences: float, n_numeric: int) -> str:
        classes, wide = self.classes, n_numeric > _MOST_PAIRED_COLUMNS
        if isinstance(classes, str) and classes == "auto":
            letters = "".join(letter for letter, least in _CLASSES.items() if presences >= least)
            return letters.replace("p", "") if wide else letters
        if not (isinstance(classes, str) and classes and set(classes) <= set(_CLASSES)):
            raise InputError(f"classes must be 'auto' or letters from 'lqhp'; got {classes!r}.")
        if wide and "p" in classes:
            raise InputError(
                f"Product features take at most {_MOST_PAIRED_COLUMNS} numeric columns, and there "
                f"are {n_numeric:,}. Leave 'p' out of classes."
            )
        return classes

    def _training_rows(self, samples: Samples) -> Block:
        block = samples.rows.collect()
        target, source = (merged(block.take(side)) for side in (block.event, ~block.event))
        added = ~np.isin(fingerprints(target.x), fingerprints(source.x))
        added &= check_choice("add_presences", self.add_presences, (True, False))
        block = Block.join([target, source, target.take(added)])
        return Block(np.asfortranarray(block.x), np.arange(len(block)) < len(target), block.weight)

    def _log_ratio(self, x: Matrix) -> Array:
        return ramp_scores(self.ramps_, self.ramp_coef_, x - self.origin_, clamp=self.clamp)

    @property
    def coef_(self) -> Array:
        self._check_fitted()
        ramps = self.ramps_
        return (self.ramp_coef_[1:] / np.where(ramps.hinge, 1.0, ramps.end - ramps.start))[None]

    @property
    def term_names_(self) -> list[str]:
        """The name of each column of `coef_`. ``hinge(x, a, b)`` rises from 0 at a to 1 at b."""
        self._check_fitted()
        pairs = zip(self.encoder_.terms, self.origin_, strict=True)
        return self.ramps_.names([shifted_name(term.name, by, bracket=True) for term, by in pairs])

    def predict_raw(self, X: TableLike) -> Array:
        """The relative rate of occurrence, which sums to 1 over the background and added rows."""
        return self._predict(X, lambda logs: np.exp(logs) / self.background_size_)

    def _details(self) -> Summary:
        facts = {
            "feature classes": self.feature_classes_,
            "regularization": self.regularization,
            "features kept": len(self.ramps_),
            "entropy": self.entropy_,
        }
        columns = {"term": self.term_names_, "estimate": self.coef_[0]}
        table = Table("Coefficients", columns | {"over its range": self.ramp_coef_[1:]})
        note = "The lasso chose these features, so they have no standard errors."
        return Summary("Maxent", facts, {"coefficients": table}, notes=(note,))
