"""The detectable model as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from rareratio.base.checks import check_choice, check_count, check_number, check_seed
from rareratio.base.display import Table
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding, Text
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import TableLike
from rareratio.fitting.components import event_shares
from rareratio.fitting.estimates import Estimates
from rareratio.fitting.path import PenaltyPath, alpha_grid, penalty_path
from rareratio.fitting.shape import ShapeEstimate, choose_shape
from rareratio.fitting.starts import flat_start
from rareratio.numerics.newton import MOST_NEWTON_COEFFICIENTS
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import MemoryRows
from rareratio.regression import likelihood, profiles, shaping
from rareratio.regression.base import BaseDetectable
from rareratio.regression.causes import Causes
from rareratio.regression.likelihood import Fit
from rareratio.regression.record import Record
from rareratio.regression.specification import Specification
from rareratio.regression.summary import described, with_refits
from rareratio.tables.design import Design
from rareratio.tables.intake import Data
from rareratio.tables.schema import Term
from rareratio.terms.groups import Groups
from rareratio.theory.model import DetectableModel


@dataclass(frozen=True, eq=False)
class _Problem:
    specified: Specification
    objective: Objective
    design: Design

    @property
    def groups(self) -> Groups:
        return self.specified.groups

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.specified.whole.terms


class DetectableClassifier(BaseDetectable):
    """Binary regression in which any one of K linear scores can trigger the event.

    The risk is ``link(combine(z_1, ..., z_K))``. With one group this is ordinary logistic,
    probit or cloglog regression; with more it is, by default, the quasi-linear logistic model,
    in which the groups' odds add up. Use it when you know the structure and want inference; use
    `DetectableClassifierCV` to have the structure found.

    Parameters
    ----------
    groups
        A count of components that are each free to use every column, a mapping from names to
        lists of columns and `terms` (which may overlap), or ``"cluster"`` to group correlated
        columns.
    link
        A name such as ``"logit"``, ``"cloglog"`` or ``"probit"``, or an object from
        `rareratio.links`. With a copula it can be a list of one link for each group.
    combine
        A predictor or a copula; None means ``LogSumExp(1)``.
    alpha, l1_ratio
        The elastic-net penalty, as in glmnet: on standardised columns, beside the mean loss.
    bias_reduction
        Firth's adjustment for one unpenalised score. ``"auto"`` switches it on under separation.
    prevalence
        The event rate in the population, if events or non-events were over-sampled.
    event
        The label of the event. By default it is True, 1 or yes, or else the rarer label.
    random_state
        Seeds the starts of a fit with several components.
    terms
        Terms to add to the columns: interactions like ``"sex:age"``, and natural cubic splines like
        ``"spline(age)"``, which has four knots, ``"spline(age, 5)"`` or ``"spline(age, 30, 50,
        70)"``. A term brings all that it contains, and joins each group that has its columns.
    reference
        For some columns, the level that the others are set against. By default it is the first of
        an ordered category or of two levels, and otherwise the commonest.
    categorical
        Columns to treat as categories although they hold numbers, by name or position.
    covariance
        ``"observed"`` or ``"expected"`` information, or ``"sandwich"``. ``"auto"`` is observed
        information, or the sandwich under sampling weights. Clusters always get a sandwich.
    weight_type
        ``"sampling"`` weights, whose unit does not matter, or ``"counts"`` of repeated rows.
        ``"auto"`` takes a frequency table for counts, and anything else for sampling weights.
    estimate_shape
        Estimate the parameter of `combine` too, starting from its value there. For a family with
        two, give the name of one. The summary says when the data cannot identify it.
    n_starts
        The most starts that a fit with several components tries. If those of a wide fit disagree,
        each is also mixed into the best one.
    n_clusters
        The number of groups for ``groups="cluster"``. By default the silhouette chooses it.

    Attributes
    ----------
    coef_ : array of shape (K, terms)
        Slopes in the columns' own units, and zero outside a group. `term_names_` names them.
    intercept_ : array of shape (K,)
    shape_ : ShapeEstimate or None
        With `estimate_shape`, the parameter's `value` and its profile interval, `low` to `high`.

    References
    ----------
    Omae, Komori and Eguchi (2017), Quasi-linear score for capturing heterogeneous structure in
    biomarkers. Sei, A possible extension of regression analysis for imbalanced binary data.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(20_000, 2))
    >>> odds = np.exp(-5 + 2 * X[:, 0]) + np.exp(-5 - 2 * X[:, 1])
    >>> y = rng.random(20_000) < odds / (1 + odds)
    >>> model = DetectableClassifier(groups={"heat": [0], "wear": [1]}).fit(X, y)
    >>> model.coef_.round().tolist()
    [[2.0, 0.0], [0.0, -2.0]]
    """

    def __init__(
        self,
        groups: int | str | Mapping[str, Sequence[str | int]] = 1,
        link: Any = "logit",
        combine: Any = None,
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        bias_reduction: bool | str = "auto",
        prevalence: float | None = None,
        event: Any = None,
        random_state: int | None = 0,
        *,
        terms: Sequence[str] | None = None,
        reference: Mapping[str | int, Any] | None = None,
        categorical: Sequence[str | int] | None = None,
        covariance: str = "auto",
        weight_type: str = "auto",
        estimate_shape: bool | str = False,
        n_starts: int = 8,
        n_clusters: int | None = None,
    ) -> None:
        self.groups = groups
        self.link = link
        self.combine = combine
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.bias_reduction = bias_reduction
        self.prevalence = prevalence
        self.event = event
        self.random_state = random_state
        self.terms = terms
        self.reference = reference
        self.categorical = categorical
        self.covariance = covariance
        self.weight_type = weight_type
        self.estimate_shape = estimate_shape
        self.n_starts = n_starts
        self.n_clusters = n_clusters

    def fit(
        self,
        X: TableLike,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        cluster: Any = None,
        trials: Any = None,
        cause: Any = None,
    ) -> Self:
        """Fit by maximum likelihood, or under the penalty.

        Parameters
        ----------
        X
            An array, a sparse matrix, or a pandas, polars or Dask frame.
        y
            Two labels or, with `trials`, the number of events in each row.
        sample_weight
            Sampling weights or counts; see `weight_type`.
        offset
            A known term for each row that joins every score, such as a log exposure. Every
            prediction then needs one too.
        cluster
            A label for each row. Rows that share one are dependent, and get clustered errors.
        trials
            How many trials each row stands for.
        cause
            A label for each event whose cause is known, and a gap elsewhere. Each cause becomes a
            component; to give them different columns, name the `groups` for them.
        """
        self._check_parameters()
        causes = None if cause is None else Causes.read(cause, self.groups)
        per_row = {"offset": offset, "cluster": cluster, "trials": trials}
        with single_threaded_blas():
            data = self._load(
                X, y, sample_weight=sample_weight, cause=causes and causes.codes, **per_row
            )
            problem = self._problem(data, causes, penalised=self.alpha > 0)
            record = self._describe(data, *self._estimate(problem))
        count = len(problem.groups.names)
        if count > 1 and problem.groups.free and record.loss.model.exchangeable(count):
            record = record.by_share()
        self._store(record, data)
        return self

    @property
    def shape_(self) -> ShapeEstimate | None:
        """The estimated parameter of `combine`, if `estimate_shape` asked for it."""
        return self._record.shape

    def _load(self, X: TableLike, y: Any, **options: Any) -> Data:
        reference = {} if self.reference is None else self.reference
        return super()._load(X, y, reference=reference, **options)

    def _check_parameters(self) -> None:
        check_number("alpha", self.alpha, 0)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_choice("bias_reduction", self.bias_reduction, ("auto", True, False))
        check_choice("covariance", self.covariance, ("auto", "observed", "expected", "sandwich"))
        check_count("n_starts", self.n_starts)

    def _problem(self, data: Data, causes: Causes | None, *, penalised: bool) -> _Problem:
        model, groups = DetectableModel(self.link, self.combine), self.groups
        if causes is not None:
            causes.check(data.rows, model)
            if self.estimate_shape or self.covariance == "expected":
                raise InputError("cause= does not go with estimate_shape or expected information.")
            groups = causes.groups(groups, data.encoder.names)
        # A penalty shares an effect among collinear terms, as glmnet's does, so they stay.
        found = Specification.of(
            data, groups, self.terms, self.n_clusters, combinations=not penalised
        )
        model.check_groups(len(found.groups.names))
        loss = likelihood.bernoulli_loss(model, data.rows, self.prevalence)
        return _Problem(found, Objective(found.rows, loss, found.whole.scaling), data.design)

    def _estimate(self, problem: _Problem) -> tuple[_Problem, Fit, ShapeEstimate | None]:
        if not self.estimate_shape:
            return problem, self._solve(problem), None
        model = likelihood.loss_of(problem.objective).model
        objective, fit, shape = shaping.fit_shape(
            problem.objective,
            lambda objective: self._solve(replace(problem, objective=objective)),
            choose_shape(model, len(problem.groups.names), self.estimate_shape),
            counts=problem.design.counts,
        )
        return replace(problem, objective=objective), fit, shape

    def _solve(self, problem: _Problem) -> Fit:
        objective, members = problem.objective, problem.groups.members
        total = objective.rows.totals.weight.sum()
        penalty, notes = Penalty.elastic_net(members, self.alpha * total, self.l1_ratio), []
        width = int(members.sum(axis=1).max())
        copies = problem.design.copies
        size = (total if problem.design.counts else len(objective.rows)) - (
            copies.count.sum() if copies else 0
        )
        too_wide = width + 1 >= size or members.sum() >= MOST_NEWTON_COEFFICIENTS
        if self.alpha == 0 and too_wide:
            # The prior of this ridge gives a score a standard deviation of about 3.
            penalty = penalty.with_ridge(max(1.0, width / 10) * total / size)
            text = (
                f"{width:,} columns are too many for an unpenalised fit to {size:,.0f} "
                "rows, so this fit has a ridge penalty. "
                + Text(
                    "Set alpha, or use DetectableClassifierCV.", "Leave out --groups to tune it."
                )
            )
            notes.append(Finding("too many columns", text))
        if self.bias_reduction is True and (len(members) > 1 or self.alpha > 0 or too_wide):
            raise InputError("bias_reduction=True needs one group and no penalty.")
        columns = [term.column for term in problem.terms]
        if len(members) == 1:
            fit = likelihood.fit_one_score(objective, penalty, columns, self.bias_reduction)
        else:
            seed = check_seed(self.random_state)
            fit = likelihood.fit_components(objective, penalty, columns, self.n_starts, seed)
        return replace(fit, warnings=(*notes, *fit.warnings))

    def _describe(
        self, data: Data, problem: _Problem, fit: Fit, shape: ShapeEstimate | None
    ) -> Record:
        objective, coef, counts = problem.objective, fit.solution.coef, problem.design.counts
        loss = likelihood.loss_of(objective)
        covariance, errors = None, None
        if not fit.penalised and shape is not None:
            covariance, errors, shape = shaping.joint_covariance(
                objective, fit, shape, self.covariance, counts=counts
            )
        elif not fit.penalised:
            covariance, errors = likelihood.coefficient_covariance(
                objective, fit, self.covariance, counts=counts
            )
            if len(coef) > 1 and likelihood.is_unidentified(objective, fit):
                covariance, errors = None, None
                fit = replace(fit, warnings=(*fit.warnings, likelihood.UNIDENTIFIED))
        if shape is not None and shape.warning is not None:
            fit = replace(fit, warnings=(*fit.warnings, shape.warning))
        estimates = Estimates(
            problem.groups.names,
            tuple(term.name for term in problem.terms),
            objective.scaling,
            coef,
            fit.penalty.active(coef),
            event_shares(objective, coef, loss.model.attribution),
            -fit.solution.value,
            covariance,
        )
        record = Record(
            problem.specified.encoder,
            data.outcome,
            data.rows.totals,
            loss,
            fit.penalty,
            estimates,
            problem.specified.added,
            given=data.design.given,
            robust=likelihood.is_robust(data.rows, self.covariance, counts=counts),
            bias_reduced=fit.firth_information is not None,
            weights_are_counts=counts,
            shape=shape,
        )
        facts = {"alpha": self.alpha, "l1_ratio": self.l1_ratio} if self.alpha else {}
        fit = replace(fit, warnings=fit.warnings + data.design.ignored_copies(data.rows.totals))
        warnings = likelihood.warn_about(fit, data.rows, int(estimates.estimated.sum()))
        record = described(record, facts, errors, warnings, problem.specified.notes())
        return with_refits(record, data.rows)

    def profile_intervals(
        self,
        X: TableLike,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
        cause: Any = None,
        terms: Sequence[str] | None = None,
        level: float = 0.95,
    ) -> Table:
        """Profile-likelihood intervals, which beat Wald's when events are few.

        Pass the training data again, since the model does not keep it. `terms` limits the work
        to some of `term_names_` and ``"(intercept)"``.
        """
        block = self._record.training_rows(
            X, y, sample_weight=sample_weight, offset=offset, trials=trials, cause=cause
        )
        with single_threaded_blas():
            return profiles.profile(self._record, MemoryRows(block), terms, level)

    def test_terms(
        self,
        X: TableLike,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        cluster: Any = None,
        *,
        trials: Any = None,
        cause: Any = None,
    ) -> Table:
        """One joint test for each column and added term, on the training data again.

        Each is tested together with the added terms that contain it, and in all components, so no
        test depends on a reference level. The tests are by likelihood ratio, penalised after
        Firth's adjustment, and Wald's under sandwich errors. The title says which.
        """
        per_row = {"offset": offset, "cluster": cluster, "trials": trials, "cause": cause}
        block = self._record.training_rows(X, y, sample_weight=sample_weight, **per_row)
        with single_threaded_blas():
            return profiles.joint_tests(self._record, MemoryRows(block))

    def path(
        self,
        X: TableLike,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
        alphas: int | Sequence[float] = 50,
    ) -> PenaltyPath:
        """Fit under many values of `alpha`, each from the last. The estimator is left as it is.

        `alphas` lists them, or gives their number: they then fall from the smallest value that
        leaves no slopes to a thousandth of it (a hundredth, with fewer rows than terms).
        """
        self._check_parameters()
        data = self._load(X, y, sample_weight=sample_weight, offset=offset, trials=trials)
        problem = self._problem(data, None, penalised=True)
        objective, members = problem.objective, problem.groups.members
        start = flat_start(members, likelihood.flat_intercepts(objective, len(members)))
        grid = alpha_grid(objective, members, start, alphas, self.l1_ratio)
        names, seed = tuple(term.name for term in problem.terms), check_seed(self.random_state)
        return penalty_path(
            objective, members, start, grid, self.l1_ratio, names, n_starts=self.n_starts, seed=seed
        )
