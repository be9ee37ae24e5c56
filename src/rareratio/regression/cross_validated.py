"""The detectable classifier that chooses its own structure."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedGroupKFold, check_cv

from rareratio.base.checks import check_choice, check_count, check_seed
from rareratio.base.display import Table
from rareratio.base.errors import InputError, warn
from rareratio.base.progress import progress
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array, Indices, Mask, TableLike
from rareratio.features.curves import Curves
from rareratio.features.groups import Groups, component_names, without_redundant
from rareratio.features.intake import Data
from rareratio.features.moments import Moments
from rareratio.features.outcome import read_labels
from rareratio.fitting.components import event_shares
from rareratio.fitting.estimates import Estimates
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.objective import Objective
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.numerics.solver import minimise
from rareratio.regression import structures
from rareratio.regression.base import BaseDetectable
from rareratio.regression.likelihood import Fit, bernoulli_loss, warn_about
from rareratio.regression.record import Record
from rareratio.regression.search import Folds, Search
from rareratio.regression.structures import Structure, Training
from rareratio.theory.model import DetectableModel

_SEARCH_RARE_ROWS, _SEARCH_ROWS = 5_000, 40_000
_EVENTS_PER_COMPONENT = 15
#: A penalty lets a model have more coefficients than events, but not with fewer events than this.
_FEW_EVENTS = 10
#: Folds are drawn again until about this many events have been held out.
_ENOUGH_EVENTS = 180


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
    link, combine, prevalence, event, categorical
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
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: TableLike,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Search and fit. Rows that share a label in `groups` stay together in every split."""
        model, seed = self._model(), check_seed(self.random_state)
        splits = self._own_splits(X, y, groups)
        # A row carries its group through the sampling, or its position if the splits are given.
        tags = groups if splits is None else np.arange(len(y))
        data = self._load(X, y, sample_weight=sample_weight, offset=offset, cluster=tags)
        every_term = Groups.of_components(1, len(data.encoder.terms))
        usable, encoder = without_redundant(every_term, data, combinations=True)
        data = replace(data, encoder=encoder)
        loss = bernoulli_loss(model, data.rows, self.prevalence)
        sample = _search_sample(data, seed)
        with single_threaded_blas(), progress("Searching", 6, self.verbose) as advance:
            terms = self._terms(data, sample, usable.members[0])
            trainings = {
                kind: _training(c, sample, loss, usable.members[0]) for kind, c in terms.items()
            }
            folds = (
                _drawn_folds(sample, self.cv, seed) if splits is None else _within(sample, splits)
            )
            most = min(self.max_groups, len(sample.event_rows) // _EVENTS_PER_COMPONENT)
            search = Search(trainings, folds, max(most, 1), seed)
            if folds:
                trial = search.best(advance)
                structure, strength, coef = trial.structure, trial.strength, search.refit(trial)
                self.cv_results_ = search.table(trial)
            else:
                structure, strength = structures.LINEAR, 1.0
                coef = trainings["plain"].start(1, seed)
                self.cv_results_ = Table("Cross-validation", {})
            record = _final_fit(data, trainings[structure.terms], structure, strength, coef)
        if not folds:
            message = (
                "There are too few events or non-events to cross-validate; this is a ridge fit."
            )
            record = replace(record, warnings=(*record.warnings, warn(message)))
        self._store(data, record.by_share())
        return self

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

    def _terms(self, data: Data, sample: Block, usable: Mask) -> dict[str, Curves]:
        plain = Curves.linear(len(usable))
        curved = Curves.fit(sample, data.encoder.terms, usable) if self.curves else plain
        terms = {"plain": plain, "warped": curved.take(np.flatnonzero(~curved.stretches))}
        return terms | {"curved": curved} if curved.stretches.any() else terms


def _search_sample(data: Data, seed: int) -> Block:
    """A bounded sample, weighted so that the rarer side weighs its effective number of rows."""
    count = data.rows.totals.count
    rare = int(count.argmin())
    sizes = np.full(2, _SEARCH_ROWS - min(count[rare], _SEARCH_RARE_ROWS))
    sizes[rare] = _SEARCH_RARE_ROWS
    sample = data.rows.sample(int(sizes[1]), int(sizes[0]), seed)
    if sample.weight is None:
        return sample
    weights = sample.weight[sample.event == rare]
    return replace(sample, weight=sample.weight * (weights.sum() / (weights @ weights)))


def _training(curves: Curves, sample: Block, loss: Bernoulli, usable: Mask) -> Training:
    rows = MemoryRows(replace(sample, x=curves(sample.x)))
    moments = Moments.of(rows)
    return Training(
        curves, Objective(rows, loss, moments.scaling), usable[curves.sources] & ~moments.constant
    )


def _drawn_folds(sample: Block, cv: Any, seed: int) -> Folds:
    rarer = min(len(sample.event_rows), len(sample) - len(sample.event_rows))
    count = min(
        check_count("cv", (3 if rarer >= _ENOUGH_EVENTS else 5) if cv is None else cv, 2), rarer
    )
    if sample.cluster is not None:
        count = min(count, len(np.unique(sample.cluster)))
    if count < 2:
        return []
    repeats = int(np.clip(_ENOUGH_EVENTS // rarer, 1, 3))
    splitters = [RepeatedStratifiedKFold(n_splits=count, n_repeats=repeats, random_state=seed)]
    if sample.cluster is not None:
        splitters = [
            StratifiedGroupKFold(count, shuffle=True, random_state=seed + r) for r in range(repeats)
        ]
    groups = {} if sample.cluster is None else {"groups": sample.cluster}
    return _usable(
        sample, [f for s in splitters for f in s.split(sample.event, sample.event, **groups)]
    )


def _within(sample: Block, splits: Folds) -> Folds:
    """Splits of the caller's rows, as splits of the sample."""

    def found(rows: Indices) -> Indices:
        rows = np.asarray(rows)
        return np.flatnonzero(
            np.isin(sample.cluster, rows.nonzero()[0] if rows.dtype == bool else rows)
        )

    return _usable(sample, [(found(train), found(test)) for train, test in splits])


def _usable(sample: Block, folds: Folds) -> Folds:
    return [(a, b) for a, b in folds if len(b) and 0 < sample.event[a].sum() < len(a)]


def _final_fit(
    data: Data,
    training: Training,
    structure: Structure,
    strength: float,
    coef: Array,
) -> Record:
    """The exact optimum on all rows, in every straight term and the stretches that are in use."""
    terms, curves = data.encoder.terms, training.curves
    kept = np.flatnonzero(coef[:, 1:].any(axis=0) | ~curves.bent)
    kept = kept[np.argsort(curves.sources[kept], kind="stable")]
    curves, coef = curves.take(kept), coef[:, np.append(0, kept + 1)]
    scaling = training.objective.scaling
    scaling = replace(scaling, centre=scaling.centre[kept], scale=scaling.scale[kept])
    bent = bool(curves.bent.any())
    rows = (
        data.rows.map(partial(_curved, curves), keep=len(data.rows) <= _SEARCH_ROWS)
        if bent
        else data.rows
    )
    totals = data.rows.totals
    rows.totals = totals
    objective = Objective(rows, training.objective.loss, scaling)
    # The sample's penalty, in the units of the caller's weights. It is as strong a prior as before.
    rare = int(totals.count.argmin())
    unit = totals.weight[rare] / totals.count[rare]
    penalty = structure.penalty(
        strength * training.noise, coef, training.usable[kept], training.rarity[kept]
    )
    penalty = replace(penalty, l1=penalty.l1 * unit, l2=penalty.l2 * unit)
    fit = Fit(minimise(objective, penalty, coef, tolerance=1e-8 * unit, warm=True), penalty)
    coef, loss = fit.solution.coef, objective.loss
    assert isinstance(loss, Bernoulli)
    estimates = Estimates(
        component_names(len(coef)),
        curves.names(terms),
        scaling,
        coef,
        penalty.free & ((coef != 0) | (penalty.l1 == 0)),
        event_shares(objective, coef, loss.model.attribution),
        -fit.solution.value,
    )
    return Record(
        data.encoder,
        data.outcome,
        totals,
        loss,
        penalty,
        estimates,
        curves if bent else None,
        facts={"chosen by cross-validation": structure.name},
        warnings=tuple(
            warn_about(fit, data.rows, min(int(training.usable[kept].sum()) + 1, _FEW_EVENTS))
        ),
    )


def _curved(curves: Curves, block: Block) -> Block:
    return replace(block, x=curves(block.x))
