"""The detectable classifier that chooses its own structure."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.model_selection import check_cv

from rareratio.base.checks import check_choice, check_count, check_seed
from rareratio.base.display import Table
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.progress import progress
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array, Mask, TableLike
from rareratio.fitting.folds import Folds, given_folds, tuning_folds
from rareratio.fitting.observations import observations
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.rows import Block, Rows
from rareratio.regression import structures
from rareratio.regression.base import BaseDetectable
from rareratio.regression.choice import Choice
from rareratio.regression.likelihood import bernoulli_loss
from rareratio.regression.search import Search
from rareratio.regression.structures import Training
from rareratio.tables.intake import Data
from rareratio.tables.outcome import read_labels
from rareratio.terms.curves import Curves
from rareratio.terms.groups import Groups, without_redundant
from rareratio.terms.warps import blurred_range
from rareratio.theory.model import DetectableModel

_SEARCH_RARE_ROWS, _SEARCH_ROWS = 5_000, 40_000
_EVENTS_PER_COMPONENT = 15


class DetectableClassifierCV(BaseDetectable):
    """A detectable model whose components, curves and penalty are chosen by cross-validation.

    It tries five structures: linear; sparse on warped columns; curved; several linear
    components; and several curved components. A richer one is used only if it beats the plainer
    ones convincingly, so on a table with nothing more to find this is a penalised logistic
    regression. Long tables are searched on a sample and then fitted on all rows.

    Parameters
    ----------
    max_groups
        The number of components to start from. Dead ones are pruned and twins merged.
    link, combine, prevalence, event, categorical, weight_type
        As for `DetectableClassifier`. `combine` must treat all components alike.
    cv
        A number of stratified folds, a scikit-learn splitter, or a list of splits. With few
        events, a number of folds is drawn several times.
    curves
        Whether columns may be warped and curved.
    verbose
        Whether to show progress. By default a long fit shows it in a terminal or a notebook.
    random_state
        Seeds the folds, the sample and the starts.

    Attributes
    ----------
    coef_ : array of shape (K, terms)
        Per unit of each of `term_names_`. A term such as ``wear from 190 to 210`` is the column
        clipped to that stretch, so its coefficient is an extra slope there.
    intercept_ : array of shape (K,)
    cv_results_ : Table
        The held-out log-loss of every structure and penalty that was tried.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5_000, 3))
    >>> odds = np.exp(-7 + 3 * X[:, 0]) + np.exp(-7 - 3 * X[:, 1])
    >>> y = rng.random(5_000) < odds / (1 + odds)
    >>> len(DetectableClassifierCV().fit(X, y).coef_)
    2
    """

    def __init__(
        self,
        max_groups: int = 6,
        link: Any = "logit",
        combine: Any = None,
        *,
        cv: Any = None,
        curves: bool = True,
        prevalence: float | None = None,
        event: Any = None,
        categorical: Sequence[str | int] | None = None,
        weight_type: str = "auto",
        verbose: bool | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.max_groups = max_groups
        self.link = link
        self.combine = combine
        self.cv = cv
        self.curves = curves
        self.prevalence = prevalence
        self.event = event
        self.categorical = categorical
        self.weight_type = weight_type
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: TableLike,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        trials: Any = None,
        time: Any = None,
    ) -> Self:
        """Search and fit. The other arguments are as for `DetectableClassifier.fit`.

        Parameters
        ----------
        groups
            A label for each row. Rows that share one are related, and stay together in every split.
        time
            A number or a date for each row. The search then predicts later rows from earlier ones.
        """
        model, seed = self._model(), check_seed(self.random_state)
        splits = self._own_splits(X, y, groups)
        tags = {
            "cluster": groups,
            "trials": trials,
            "time": time,
            "position": None if splits is None else np.arange(len(y)),
        }
        data = self._load(X, y, sample_weight=sample_weight, offset=offset, pooled=True, **tags)
        every_term = Groups.of_components(1, len(data.encoder.terms))
        usable, encoder = without_redundant(every_term, data, combinations=True)
        data = replace(data, encoder=encoder)
        rows = observations(data)
        sample = _search_sample(rows, seed)
        folds = (
            tuning_folds(sample, self.cv, seed) if splits is None else given_folds(sample, splits)
        )
        with single_threaded_blas():
            loss = bernoulli_loss(model, data.rows, self.prevalence)
            trainings = self._trainings(data, sample, loss, usable.members[0])
            most = min(self.max_groups, len(sample.event_rows) // _EVENTS_PER_COMPONENT)
            choice = self._choose(Search(trainings, folds, max(most, 1), seed))
            record = choice.record(data, rows, _cautions(data, folds))
        self._store(replace(record, ranges=_ranges(sample)), data)
        return self

    def _choose(self, search: Search) -> Choice:
        if not search.folds:
            self.cv_results_ = Table("Cross-validation", {})
            plain = search.trainings["plain"]
            return Choice(plain, structures.DENSE, 1.0, plain.start(1, search.seed))
        with progress("Searching", len(structures.BY_RICHNESS) + 2, self.verbose) as advance:
            trial = search.best(advance)
            coef = search.refit(trial)
        self.cv_results_ = search.table(trial)
        return Choice(
            search.trainings[trial.structure.terms], trial.structure, trial.strength, coef
        )

    def _model(self) -> DetectableModel:
        check_choice("curves", self.curves, (True, False))
        model = DetectableModel(self.link, self.combine)
        for count in range(1, check_count("max_groups", self.max_groups) + 1):
            model.check_groups(count)
            if not model.exchangeable(count):
                raise InputError(
                    "The search adds and removes components, so link and combine must treat them "
                    "all alike. Use DetectableClassifier for this model."
                )
        return model

    def _own_splits(self, X: TableLike, y: Any, groups: Any) -> Folds | None:
        if self.cv is None or isinstance(self.cv, Integral):
            return None
        labels = read_labels(y)
        return list(check_cv(self.cv, labels, classifier=True).split(X, labels, groups))

    def _trainings(
        self, data: Data, sample: Block, loss: Bernoulli, usable: Mask
    ) -> dict[str, Training]:
        """The sample in each kind of terms."""
        plain = Curves.linear(len(usable))
        curved = Curves.candidates(sample, data.encoder.terms, usable) if self.curves else plain
        terms = {"plain": plain, "warped": curved.take(np.flatnonzero(~curved.stretches))}
        if curved.stretches.any():
            terms["curved"] = curved
        return {kind: Training.of(curves, sample, loss, usable) for kind, curves in terms.items()}


def _cautions(data: Data, folds: Folds) -> tuple[Finding, ...]:
    cautions = []
    if not folds:
        text = "There are too few events to cross-validate, so this is a plain ridge fit."
        cautions.append(Finding("few events", text))
    if (width := len(data.encoder.terms)) >= max(len(data.rows), data.rows.totals.weight.sum()):
        text = (
            f"There are {width:,} columns for {len(data.rows):,} rows, so this fit rests on its "
            "penalty, and other columns might serve as well as those that it uses."
        )
        cautions.append(Finding("too many columns", text))
    return tuple(cautions)


def _search_sample(rows: Rows, seed: int) -> Block:
    """A bounded sample, in which the rows of the rarer side keep their own weights."""
    count = rows.totals.count
    rare = int(count.argmin())
    sizes = np.full(2, _SEARCH_ROWS - min(count[rare], _SEARCH_RARE_ROWS))
    sizes[rare] = _SEARCH_RARE_ROWS
    sample = rows.sample(int(sizes[1]), int(sizes[0]), seed)
    share = min(1.0, _SEARCH_RARE_ROWS / count[rare])
    return sample if share == 1 else sample.scaled(np.full(2, share))


def _ranges(sample: Block) -> Array | None:
    """Where the central 99% of each term lies."""
    if sparse.issparse(sample.x):
        return None
    x = sample.x[:: len(sample) // 4_000 + 1]
    return blurred_range(np.clip(x, *np.quantile(x, [0.005, 0.995], axis=0))).T
