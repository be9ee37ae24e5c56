"""The imbalance limit as an estimator: a Poisson point process over a background."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from rareratio.base.checks import check_choice, check_number, check_seed, is_auto
from rareratio.base.display import Summary
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding, in_python
from rareratio.base.types import Array, Matrix, TableLike
from rareratio.fitting.estimates import Estimates, HasEstimates, normal_quantile
from rareratio.fitting.observations import observations
from rareratio.fitting.thinning import distinct_sample
from rareratio.numerics.gram import doubles
from rareratio.numerics.newton import MOST_NEWTON_COEFFICIENTS
from rareratio.numerics.poisson import balanced, with_quadrature
from rareratio.presence.base import BasePresence, Niche
from rareratio.presence.fitting import Problem, dense_basis
from rareratio.presence.intensity import Intensity
from rareratio.ratio.minor_levels import dense_width
from rareratio.tables.intake import Data
from rareratio.terms.basis import BASES
from rareratio.terms.blocks import MOST_DENSE_LEVELS
from rareratio.terms.groups import resolve_groups
from rareratio.theory.limit import Limit


class PointProcess(HasEstimates, BasePresence):
    """Events against a background, as a Poisson point process.

    The intensity is ``g = ell(exp_q(z_1), ..., exp_q(z_K))``, the limit of a detectable model as
    its events get rare. With one group it is log-linear in the terms. The target rows are the
    events (presences), and the source rows are the background. `predict` gives the density ratio
    and `predict_intensity` the events per unit of exposure. Neither depends on how densely the
    background was sampled.

    Parameters
    ----------
    groups
        A count of components that are each free to use every column, a mapping from names to
        lists of columns, or ``"cluster"``.
    combine
        How the components' intensities combine: a copula, which stands for its attractor, or
        ``LogSumExp(tau)``. None adds them up.
    q
        The tail index, of all groups or of each. 1 is the exponential; 2 is the limit of cauchit.
    basis
        ``"linear"``, ``"quadratic"``, ``"spline"`` or ``"kernel"``. ``"auto"`` is the kernel basis
        for one exponential score with ``alpha="auto"``, and otherwise linear.
    alpha, l1_ratio
        The elastic-net penalty on standardised terms, beside the mean loss per event. 0 gives
        maximum likelihood. ``"auto"`` learns ridge weights from the marginal likelihood, and fits
        the logistic form of the likelihood, which bounds the influence of an outlying event.
    normalize
        Has no effect: the ratio of a point process always averages 1 over the background.
    categorical
        Columns to treat as categories although they hold numbers, by name or position.
    target_label
        The label of the events, if `y` holds text.
    weight_type
        As for `DensityRatio`.
    random_state
        Seeds the kernel features, the starts, and the sample that long tables are tuned on.

    Attributes
    ----------
    coef_ : array of shape (K, terms)
        The slopes of the intensity's scores, per unit of the terms in `term_names_`.
    intercept_ : array of shape (K,)
    distance_ : dict
        Only from a classifier's `limit`: how far the classifier is from it on the background.
    exposure_ : float
        The total mass of the background, such as the area of the region.

    References
    ----------
    Warton and Shepherd (2010), Poisson point process models solve the "pseudo-absence problem" for
    presence-only data in ecology. Sei (2014), Infinitely imbalanced binomial regression and
    deformed exponential families.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> events, background = rng.normal(1, size=(2_000, 1)), rng.normal(size=(10_000, 1))
    >>> model = PointProcess(alpha=0).fit_samples(target=events, source=background)
    >>> model.coef_.round(1).tolist(), round(float(model.predict_intensity(background).mean()))
    ([[1.0]], 2000)
    """

    function_: Intensity
    distance_: dict[str, float]

    _fits_on_dask = True
    _most_dense_levels = MOST_DENSE_LEVELS

    def __init__(
        self,
        groups: int | str | Mapping[str, Sequence[str | int]] = 1,
        combine: Any = None,
        q: float | Sequence[float] = 1.0,
        basis: str = "auto",
        alpha: float | str = "auto",
        l1_ratio: float = 1.0,
        *,
        normalize: bool = True,
        categorical: Sequence[str | int] | None = None,
        target_label: Any = None,
        weight_type: str = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.groups = groups
        self.combine = combine
        self.q = q
        self.basis = basis
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label
        self.weight_type = weight_type
        self.random_state = random_state

    @property
    def _every_level(self) -> bool:  # type: ignore[override]
        """A penalty shrinks each level to the mean of all; only a plain fit needs a reference."""
        return self.alpha != 0

    def fit(
        self,
        X: TableLike,
        y: Any,
        sample_weight: Any = None,
        quadrature_weight: Any = None,
        exposure: float | None = None,
        *,
        cluster: Any = None,
    ) -> Self:
        """Fit to stacked events and background.

        Parameters
        ----------
        X
            An array, or a pandas, polars or Dask frame.
        y
            Two numbers, of which the larger marks the events, or two labels and `target_label`.
        sample_weight
            Sampling weights or counts; see `weight_type`.
        quadrature_weight
            The area, time or effort that each row stands for in the integral of the intensity.
            Events take part in it too, and still count once each as events. Without it, the
            background rows share the exposure in proportion to their weights.
        exposure
            The total mass of the background, such as the region's area, which sets the units of
            the intensity. By default it is the sum of the quadrature weights, or else 1.
        cluster
            A label for each row. Rows that share one are related, such as the records of a site.
        """
        if exposure is not None:
            exposure = check_number("exposure", exposure, 0, strict=True)
        per_row = {"sample_weight": sample_weight, "cluster": cluster}
        data, total = self._load(X, y, quadrature_weight=quadrature_weight, **per_row), 1.0
        if quadrature_weight is not None:
            data = self._with_quadrature(data)
            total = float(data.rows.totals.weight[0])
        return self._fit_data(data, partial(self._fit, exposure=exposure or total))

    @staticmethod
    def _with_quadrature(data: Data) -> Data:
        data = replace(data, rows=data.rows.map(with_quadrature, keep=True))
        if not data.rows.totals.count[0]:
            raise InputError("quadrature_weight is zero on every row, which leaves no background.")
        return data

    def _fit(self, data: Data, exposure: float = 1.0) -> Summary:
        tuned = is_auto("alpha", self.alpha)
        alpha = 0.0 if tuned else check_number("alpha", self.alpha, 0)
        l1_ratio = check_number("l1_ratio", self.l1_ratio, 0, 1)
        problem, kind = self._problem(data, tuned=tuned)
        fit = problem.tuned() if tuned else problem.exact(alpha, l1_ratio)
        # The fit weighed the events by their evidence, and the likelihood counts them all.
        scale = self.totals_.weight[1] / problem.rows.totals.weight[1]
        estimates = fit.intensity.estimates
        estimates = replace(estimates, log_likelihood=scale * estimates.log_likelihood)
        self._adopt(
            replace(fit.intensity, estimates=estimates),
            fit.survey.niche,
            float(np.log(self.totals_.weight[1])),
            exposure,
        )
        return self._details({"basis": kind, **fit.facts}, fit.warnings)

    def _adopt(
        self, intensity: Intensity, niche: Niche, log_events: float, exposure: float
    ) -> None:
        """The ratio of an intensity averages 1 already, which saves the pass of `_keep`."""
        self.function_, self.log_scale_, self.niche_ = intensity, 0.0, niche
        self.log_events_, self.exposure_ = log_events, exposure

    def _problem(self, data: Data, *, tuned: bool) -> tuple[Problem, str]:
        kind = check_choice("basis", self.basis, ("auto", *BASES))
        limit, seed = Limit(self.q, self.combine), check_seed(self.random_state)
        groups = resolve_groups(self.groups, data)
        limit.check_groups(len(groups.names))
        if kind == "auto":
            kind = "kernel" if tuned and groups.members.shape[0] == 1 and limit.q == 1 else "linear"
        design = data.design if tuned else data.design.unless_few_copies(self.totals_)
        rows = balanced(observations(replace(data, design=design), by_side=True))
        sample, whole = distinct_sample(rows, dense_width(rows.preview(1).x, data.terms), seed)
        basis = dense_basis(kind, sample, data.terms, groups.members, seed, by_level=not tuned)
        return Problem(rows, sample, whole, data.terms, groups, limit, basis, seed), kind

    @property
    def _log_rate(self) -> float:
        """The log of the mean intensity."""
        self._check_fitted()
        return self.log_events_ - float(np.log(self.exposure_))

    @property
    def estimates_(self) -> Estimates:
        """The standardised coefficients of the intensity, and their covariance."""
        log_rate = self._log_rate
        return self.function_.in_units(log_rate)

    @property
    def coef_(self) -> Array:
        return self.estimates_.raw[:, 1:]

    @property
    def intercept_(self) -> Array:
        return self.estimates_.raw[:, 0]

    @property
    def log_likelihood_(self) -> float:
        """The sum of the events' log intensities less the intensity's integral, unpenalised."""
        return float(self.estimates_.log_likelihood + self.totals_.weight[1] * self._log_rate)

    def predict_intensity(self, X: TableLike) -> Array:
        """The expected number of events per unit of exposure, for each row."""
        log_rate = self._log_rate
        return self._predict(X, lambda logs: np.exp(logs + log_rate))

    def predict_interval(self, X: TableLike, *, level: float = 0.95) -> Array:
        """The ends of a Wald interval for each row's intensity, of shape (rows, 2)."""
        log_rate, quantile = self._log_rate, normal_quantile(level)
        if self.function_.estimates.covariance is None:
            if self.function_.estimates.estimated.sum() > MOST_NEWTON_COEFFICIENTS:
                raise InputError(
                    f"Intervals need at most {MOST_NEWTON_COEFFICIENTS:,} terms. Merge rare levels."
                )
            raise InputError("A lasso leaves no valid intervals. Use alpha='auto', or l1_ratio=0.")
        return self.encoder_.apply(X, lambda x, _: self._ends(x, quantile) * np.exp(log_rate))

    def _ends(self, x: Matrix, quantile: float) -> Array:
        x = doubles(x)
        margin = np.minimum(quantile * self.function_.log_error(x), 300.0)
        return np.exp(self._scaled_log_ratio(x)[:, None] + np.outer(margin, [-1, 1]))

    def _band(self, x: Array) -> dict[str, Array]:
        if self.function_.estimates.covariance is None:
            return {}
        return dict(zip(("low", "high"), self._ends(x, normal_quantile(0.95)).T, strict=True))

    def attribution(self, X: TableLike) -> Array:
        """Each component's share of each row's intensity, of shape (rows, K)."""
        self._check_fitted()
        fitted = self.function_
        return self.encoder_.apply(
            X, lambda x, _: fitted.limit.attribution(fitted.scores(doubles(x)))
        )

    def _details(self, method: dict[str, Any], warnings: tuple[Finding, ...]) -> Summary:
        """`method` has the facts of how the intensity was found."""
        estimates, limit = self.estimates_, self.function_.limit
        facts: dict[str, Any] = {"exposure": self.exposure_}
        tables, notes = {}, list[str]()
        if limit.q != 1:
            facts["q"] = str(limit.q)
        if len(estimates.coef) > 1:
            facts |= {"components": len(estimates.coef), "combined by": repr(limit.copula)}
            tables["components"] = estimates.component_table()
        if method.get("basis") in ("spline", "kernel"):
            notes.append(
                in_python(
                    "Read this model through response_curve and importance, not term by term."
                )
            )
        else:
            plain = self.function_.basis is None and len(estimates.coef) == 1 and limit.q == 1
            tables["coefficients"] = estimates.coefficient_table(
                ratio="rate ratio" if plain else None
            )
        if estimates.covariance is not None:
            notes.append(
                "Standard errors take the events as independent and the background as exact."
            )
        if np.isfinite(estimates.log_likelihood):
            facts["log-likelihood"] = self.log_likelihood_
        return Summary("Poisson point process", facts | method, tables, warnings, tuple(notes))
