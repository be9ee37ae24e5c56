"""Maxent, as the R package maxnet defines it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rareratio.base.checks import check_choice, check_number
from rareratio.base.display import Summary, Table
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.types import Array, TableLike
from rareratio.fitting.observations import observations
from rareratio.fitting.thinning import tally
from rareratio.numerics.functions import LinearScore
from rareratio.numerics.kernel_grid import column_range
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.presence.base import BasePresence
from rareratio.presence.lasso import fit_lasso, penalty_weights
from rareratio.presence.ramps import Ramps
from rareratio.presence.survey import Survey
from rareratio.tables.intake import Data
from rareratio.tables.schema import Term
from rareratio.terms.basis import Basis
from rareratio.terms.standard import StandardColumns
from rareratio.terms.warps import Warp, shifted_name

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


def clamped(ramps: Ramps, origin: Array, low: Array, high: Array, *, clamp: bool) -> Basis:
    """The ramps as terms of encoded rows. With `clamp`, columns and ramps stay in their range."""
    bounds = {"low": low, "high": high} if clamp else {}
    standard = StandardColumns.of([Warp()] * len(origin), centre=origin, **bounds)
    return Basis(standard, (replace(ramps, clamp=clamp),))  # type: ignore[arg-type]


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
    weight_type
        As for `DensityRatio`.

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

    function_: LinearScore
    _every_level = True
    _pooled = False  # maxnet keeps every level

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
        weight_type: str = "auto",
    ) -> None:
        self.classes = classes
        self.regularization = regularization
        self.clamp = clamp
        self.add_presences = add_presences
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label
        self.weight_type = weight_type

    def _fit(self, data: Data) -> Summary:
        multiplier = check_number("regularization", self.regularization, 0, strict=True)
        check_choice("clamp", self.clamp, (True, False))
        numeric = np.array([not term.is_indicator for term in data.terms], bool)
        block = self._training_rows(data)
        classes = self._classes(round(block.totals.weight[1], 6), int(numeric.sum()))
        origin = _origins(block, data.terms)
        shifted = replace(block, x=block.x - origin)
        ramps = Ramps.candidates(shifted.x, numeric, classes)
        l1 = penalty_weights(ramps, shifted.take(block.event), numeric, classes)
        weight = block.weights * np.where(block.event, 1.0, _BACKGROUND_WEIGHT)
        fit = fit_lasso(ramps, replace(shifted, weight=weight), multiplier * l1)
        terms = clamped(ramps.take(fit.active), origin, *column_range(block.x), clamp=self.clamp)
        survey = Survey.of(MemoryRows(block), LinearScore(0.0, fit.coef[1:], terms), block.x)
        self._keep(LinearScore(-survey.log_mean, fit.coef[1:], terms), data)
        self.niche_, self.background_size_ = survey.niche, float(block.weights @ ~block.event)
        unsettled = Finding("not converged", "The fit did not converge; raise regularization.")
        return self._details(classes, (unsettled,) * (not fit.converged))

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

    def _training_rows(self, data: Data) -> Block:
        """The distinct presences, the distinct background, and the presences that join that."""
        data = replace(data, design=data.design.unless_few_copies(self.totals_))
        x, (presences, background) = tally(observations(data, by_side=True).collect())
        if check_choice("add_presences", self.add_presences, (True, False)):
            background = np.where(background > 0, background, presences)
        side, rows = np.nonzero(weights := np.array([presences, background]))
        return Block(np.asfortranarray(x[rows]), side == 0, weights[side, rows])

    @property
    def entropy_(self) -> float:
        return float(np.log(self.background_size_) - self.niche_.divergence)

    @property
    def coef_(self) -> Array:
        self._check_fitted()
        (ramps,) = self.function_.terms.blocks
        return (self.function_.slopes / np.where(ramps.hinge, 1.0, ramps.end - ramps.start))[None]

    @property
    def term_names_(self) -> list[str]:
        """The name of each column of `coef_`. ``hinge(x, a, b)`` rises from 0 at a to 1 at b."""
        self._check_fitted()
        basis = self.function_.terms
        pairs = zip(self.encoder_.terms, basis.standard.centre, strict=True)
        return basis.blocks[0].names(
            [shifted_name(term.name, by, bracket=True) for term, by in pairs]
        )

    def predict_raw(self, X: TableLike) -> Array:
        """The relative rate of occurrence, which sums to 1 over the background and added rows."""
        return self._predict(X, lambda logs: np.exp(logs) / self.background_size_)

    def _details(self, classes: str, warnings: tuple[Finding, ...]) -> Summary:
        facts = {
            "feature classes": classes,
            "regularization": self.regularization,
            "features kept": len(self.term_names_),
            "entropy": self.entropy_,
        }
        columns = {"term": self.term_names_, "estimate": self.coef_[0]}
        table = Table("Coefficients", columns | {"over its range": self.function_.slopes})
        note = "The lasso chose these features, so they have no standard errors."
        return Summary("Maxent", facts, {"coefficients": table}, warnings, (note,))
