"""The detectable classifier that chooses its own structure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv

from rareratio.base.checks import check_choice, check_count, check_seed
from rareratio.base.errors import InputError, warn
from rareratio.base.progress import progress
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Mask, TableLike
from rareratio.fitting.folds import Folds, given_folds, tuning_folds
from rareratio.fitting.informative import informative_rows
from rareratio.fitting.observations import observations
from rareratio.fitting.thinning import bounded_sample, thinned
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.rows import Block
from rareratio.regression.base import BaseDetectable
from rareratio.regression.boosted_stage import add_trees
from rareratio.regression.causes import Causes
from rareratio.regression.likelihood import bernoulli_loss
from rareratio.regression.record import Record
from rareratio.regression.search_inputs import (
    in_order,
    monotone_signs,
    table_cautions,
    term_ranges,
    without_redundant,
)
from rareratio.regression.stages import N_STAGES, Stage, Stages
from rareratio.regression.summary import described_in_words
from rareratio.regression.tuned_record import tuned_record, with_totals
from rareratio.tables.intake import Data
from rareratio.tables.outcome import read_labels
from rareratio.terms.variables import Variables
from rareratio.theory.model import DetectableModel

_SEARCH_ROWS = 40_000
#: So many events, and so many other rows, are enough to put the effects into words.
_DESCRIBED_ROWS = 1_000
_EVENTS_PER_COMPONENT = 15
#: The trees are the mean of so many forests, each stopped on its own fold.
_BAGS = 5


class DetectableClassifierCV(BaseDetectable):
    """A readable model of an event, with nothing to tune.

    A score is a sum of one effect for each column, which may bend or step, and a few effects of
    pairs. The marginal likelihood sets how smooth each effect is, and drops those that do not
    matter. Several components are used only if they clearly beat the best single score on held-out
    rows. Long tables are tuned on a sample and then fitted on all rows.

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
        Whether columns may be warped, curved and paired. If not, every score is linear.
    interactions
        ``"pairs"`` allows effects of pairs, and components. ``"none"`` gives one score of plain
        curves. ``"all"`` adds unrestricted boosted trees, whose share the summary gives.
    monotone
        For some numeric columns, 1 if the risk must never fall as they rise, or -1 if it must
        never rise. That holds whatever the other columns are.
    verbose
        Whether to show progress. By default a long fit shows it in a terminal or a notebook.
    random_state
        Seeds the sample of a table of more than 40,000 rows. Nothing else is random.

    Attributes
    ----------
    coef_ : array of shape (K, terms)
        Per unit of each of `term_names_`. A term such as ``wear from 190 to 210`` is the column
        clipped to that stretch, so its coefficient is an extra slope there. Numbered terms make
        up curves and pairs; read those through `effect_curve`.
    intercept_ : array of shape (K,)
    cv_results_ : Table
        The held-out log-loss of each structure that was tried, and the standard error of its
        difference from the chosen one.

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
        interactions: str = "pairs",
        monotone: Mapping[str | int, int] | None = None,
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
        self.interactions = interactions
        self.monotone = monotone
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
        cause: Any = None,
        try_trees: bool = False,
    ) -> Self:
        """Search and fit. The other arguments are as for `DetectableClassifier.fit`.

        Parameters
        ----------
        groups
            A label for each row. Rows that share one are related, and stay together in every split.
        time
            A number or a date for each row. The search then predicts later rows from earlier ones.
        try_trees
            Whether `cv_results_` should also say what trees would gain, though they are not used.
        """
        model, seed = self._model(), check_seed(self.random_state)
        splits = self._own_splits(X, y, groups)
        causes = None if cause is None else Causes.read(cause)
        tags = {
            "cause": causes and causes.codes,
            "cluster": groups,
            "trials": trials,
            "time": time,
            "position": None if splits is None else np.arange(len(y)),
        }
        data = self._load(X, y, sample_weight=sample_weight, offset=offset, pooled=True, **tags)
        if causes is not None:
            causes.check(data.rows, model)
            if self.interactions == "all":
                raise InputError("Trees belong to no cause, so they cannot go with recorded ones.")
        names = causes.names if causes else ()
        with single_threaded_blas():
            data, usable = without_redundant(data)
            search = partial(self._search, splits=splits, try_trees=try_trees and not names)
            self._store(self._fit(data, usable, model, search, seed, names), data)
        return self

    def _fit(
        self,
        data: Data,
        usable: Mask,
        model: DetectableModel,
        search: Callable[..., tuple[Stage, Folds]],
        seed: int,
        causes: tuple[str, ...],
    ) -> Record:
        rows, signs = observations(data), monotone_signs(self.monotone, data.encoder)
        sample = in_order(bounded_sample(rows, _SEARCH_ROWS, seed), usable)
        loss = bernoulli_loss(model, data.rows, self.prevalence)
        # The sample may hold more of the events than the rows do, as a case-control study does.
        enrichment = sample.totals.log_odds - rows.totals.log_odds
        sample_loss = Bernoulli(
            model, loss.log_sampling_ratio + enrichment * (len(sample) < len(rows))
        )
        variables = Variables.of(
            sample, data.terms, tame=self.curves, usable=usable, apart=list(signs)
        )
        stage, folds = search(sample, variables, sample_loss, signs, len(causes))
        record = tuned_record(stage, data, rows, loss, signs, causes)
        record = replace(with_totals(record, data.rows), ranges=term_ranges(sample, variables))
        few = thinned(sample, _DESCRIBED_ROWS, _DESCRIBED_ROWS)
        cautions = map(warn, table_cautions(data, folds, int(usable.sum())))
        return described_in_words(record, few, rows.totals.weight[1], cautions)

    def _search(
        self,
        sample: Block,
        variables: Variables,
        loss: Bernoulli,
        signs: Mapping[int, int],
        n_causes: int,
        *,
        splits: Folds | None,
        try_trees: bool,
    ) -> tuple[Stage, Folds]:
        """The stage to use, and the folds that chose it."""
        with_trees, paired = self.interactions == "all", self.interactions != "none"
        whole = variables, sample
        if not with_trees:  # trees are not fitted again on all rows, as the scores are
            sample, variables = informative_rows(sample, variables)
        folds = tuning_folds(sample, self.cv, 0) if splits is None else given_folds(sample, splits)
        stages = Stages(variables, sample, loss, folds, n_causes or 1)
        most = min(self.max_groups, int(sample.totals.weight[1]) // _EVENTS_PER_COMPONENT)
        with progress("Searching", N_STAGES, self.verbose) as advance:
            stage = stages.best(
                curved=self.curves,
                paired=self.curves and paired,
                most_scores=most if paired and not n_causes else 1,
                advance=advance,
            )
        if folds and (with_trees or try_trees):
            bags = tuning_folds(sample, _BAGS, 0) if with_trees else folds
            if boosted := add_trees(stage, variables, folds if splits else bags[:_BAGS], signs):
                stages.tried.append(boosted)
                stage = boosted if with_trees else stage
        self.cv_results_ = stages.table(stage)
        return stage if sample is whole[1] else stages.settled(stage, *whole), folds

    def _model(self) -> DetectableModel:
        check_choice("curves", self.curves, (True, False))
        check_choice("interactions", self.interactions, ("none", "pairs", "all"))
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
