"""Opens the model files of release 0.1.0, which named its internal classes and their fields.

Nothing else knows those names. Each record is read into a namespace, and turned into today's
parts from the inside out.
"""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace as Old
from typing import Any

import numpy as np

from rareratio.base.display import Summary, Table
from rareratio.base.findings import Finding
from rareratio.files.codec import UnknownEntryError, decode
from rareratio.files.format import FAMILIES, public_estimator
from rareratio.fitting.estimates import Estimates
from rareratio.fitting.forest import Forest
from rareratio.fitting.shape import ShapeEstimate
from rareratio.numerics.functions import (
    BrokenLine,
    Function,
    LinearScore,
    Quadratic,
    Sum,
    chain,
    clipped,
)
from rareratio.numerics.hashing import RowKeys
from rareratio.numerics.kernel_density import KernelSum
from rareratio.numerics.kernel_grid import Grid, GridTable
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Totals
from rareratio.numerics.scaling import Scaling
from rareratio.presence.base import Niche
from rareratio.presence.intensity import Intensity
from rareratio.presence.maxent import clamped
from rareratio.presence.ramps import Ramps
from rareratio.ratio.automatic import with_complements
from rareratio.ratio.base import TITLE
from rareratio.ratio.classifier import CrossFit, bounded, standardised
from rareratio.ratio.ensemble.densities import Mixture
from rareratio.ratio.kernels.base import KernelFit
from rareratio.ratio.kernels.basis import KernelBasis
from rareratio.ratio.kernels.corrections import Factor
from rareratio.ratio.kernels.cube import ProductDensity, over_normal
from rareratio.ratio.kernels.rosenblatt import KernelCDF, Rosenblatt
from rareratio.regression.record import Record
from rareratio.regression.summary import described
from rareratio.tables.encoder import Encoder
from rareratio.tables.outcome import Outcome
from rareratio.tables.schema import Column, Term
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import Bumps, Curve, Product
from rareratio.terms.standard import StandardColumns
from rareratio.terms.warps import Warp
from rareratio.theory.combiner import Shape
from rareratio.theory.limit import Limit
from rareratio.theory.model import DetectableModel

#: Release 0.1.0 read two-digit years as 1970 to 2069. With no `n_values`, a range does no more.
_TWO_DIGIT_YEARS = (0.0, 36_525.0)
_RENAMED_FAMILIES = {
    "GaussianCopula": "Gaussian",
    "NumericalAttractor": "Attractor",
    "InducedCopula": "Induced",
}
#: These are converted by the estimator that holds them, which knows the table's width.
_WAITING = {"Member", "Ensemble", "Ramps", "BasisRatio", "SmoothedRatio", "KernelCorrection"}


def read(node: Any) -> Any:
    """The estimator of a format-1 file's ``model`` entry."""
    return decode(node, _read_class)


def _read_class(node: dict[str, Any]) -> Any:
    def each(key: str) -> dict[str, Any]:
        return {name: read(item) for name, item in node[key].items()}

    name = node["class"]
    if "parameters" in node:
        estimator = public_estimator(name)(**each("parameters"))
        if node["fitted"]:
            _ESTIMATORS.get(name, _kernel_ratio)(estimator, Old(**each("fitted")))
        return estimator
    if family := FAMILIES.get(_RENAMED_FAMILIES.get(name, name)):
        return family.cls(**each("fields"))
    if name in _WAITING:
        return Old(class_name=name, **each("fields"))
    if name not in _RECORDS:
        raise UnknownEntryError(name)
    return _RECORDS[name](Old(**each("fields")))


def _findings(texts: tuple[str, ...]) -> tuple[Finding, ...]:
    """Format 1 kept no codes."""
    return tuple(Finding("uncoded", text) for text in texts)


def _record(old: Old) -> Record:
    record = Record(
        old.encoder,
        old.outcome,
        old.totals,
        old.loss,
        old.penalty,
        old.estimates,
        curves=old.curves,
        ranges=old.ranges,
        robust="sandwich" in (old.errors or ""),
        bias_reduced=old.bias_reduced,
        weights_are_counts=old.weights_are_counts,
        shape=old.shape,
    )
    return described(record, old.facts, old.errors, _findings(old.warnings))


def _kernel_density(old: Old) -> KernelSum:
    log_peak = float(np.log(np.abs(np.diag(old.unmixing)) / np.sqrt(2 * np.pi)).sum())
    table = old.grid and GridTable(np.arange(len(old.unmixing)), old.grid, old.table)
    return KernelSum(old.unmixing, old.points, old.shares, log_peak=log_peak, table=table)


def _quotient(old: Old) -> Function:
    floor = -np.inf if old.log_floor is None else old.log_floor
    sides = (replace(s, level=float(np.exp(floor - s.log_peak))) for s in (old.target, old.source))
    return Sum(tuple(sides), (1.0, -1.0))


def _cube_ratio(old: Old) -> Function:
    if old.log_floor is None:
        return old.density
    return over_normal(old.density, old.density.points.shape[1], old.log_floor)


def _linear_cdf(old: Old) -> Function:
    lines = old.margins or [Warp()] * len(old.centre)
    return chain(
        StandardColumns.of([Warp()] * len(lines), centre=old.centre),
        LinearScore(0.0, old.unmixing),
        StandardColumns.of(lines),
        StandardColumns.of([Warp("normal cdf")] * len(lines)),
    )


def _gaussian_start(old: Old) -> Factor:
    quadratic = Quadratic(old.columns, old.constant, old.linear, old.quadratic)
    function = clipped(quadratic, -old.bound, old.bound)
    return Factor("ratio of normal laws", old.columns, None, function, power=old.power)


def _correction(old: Old, width: int) -> Factor:
    function: Function
    if isinstance(old.support, Grid):
        function = GridTable(old.columns, old.support, old.values)
    else:
        unmixing, points = (
            np.eye(width)[:, old.columns] / old.bandwidth,
            old.support / old.bandwidth,
        )
        sums = (KernelSum(unmixing, points, mass.copy(), old.pseudo_count) for mass in old.values.T)
        function = Sum(tuple(sums), (1.0, -1.0))
    return Factor("ratio of kernel sums", old.columns, old.bandwidth, function)


_RECORDS: dict[str, Callable[[Old], Any]] = {
    "DetectableModel": lambda o: DetectableModel(o.link, o.combine),
    "Limit": lambda o: Limit(o.q, o.combine, o.link),
    "Encoder": lambda o: Encoder(
        o.columns, o.terms, o.by_name, o.sparse, o.left_out, _findings(o.warnings)
    ),
    "Column": lambda o: Column(
        o.name,
        o.type,
        o.missing_rate,
        o.levels,
        range=_TWO_DIGIT_YEARS if o.type == "date" else None,
    ),
    "Term": lambda o: Term(o.name, o.column, o.kind, o.mean, o.sd, o.level),
    "Outcome": lambda o: Outcome(o.classes, o.position),
    "Warp": lambda o: Warp(o.kind, o.centre, o.scale),
    "Curves": lambda o: StandardColumns.of(o.warps, low=o.low, high=o.high, columns=o.sources),
    "Basis": lambda o: Basis(o.standard, o.blocks),
    "StandardColumns": lambda o: StandardColumns(o.warps, o.low, o.high, o.centre, o.scale),
    "ProductTerms": lambda o: Product(o.kind, o.columns, o.centre, o.scale),
    "CurveTerms": lambda o: Curve(o.kind, o.columns, o.knots, o.values),
    "BumpTerms": lambda o: Bumps(o.kind, o.columns, o.stretch, o.points, o.mixing, o.centre),
    "Scaling": lambda o: Scaling(o.centre, o.scale),
    "Table": lambda o: Table(o.title, o.columns),
    "ClassifierRecord": _record,
    "Estimates": lambda o: Estimates(
        o.component_names,
        o.term_names,
        o.scaling,
        o.coef,
        o.estimated,
        o.shares,
        o.log_likelihood,
        o.covariance,
    ),
    "Shape": lambda o: Shape(o.name, o.low, o.high, o.scale),
    "ShapeEstimate": lambda o: ShapeEstimate(
        o.shape, o.value, o.low, o.high, o.tried, o.log_likelihoods, o.variance, o.drift
    ),
    "RidgeFit": lambda o: LinearScore(float(o.coef[0]), o.coef[1:], o.basis),
    "BernoulliLoss": lambda o: Bernoulli(o.model, o.log_sampling_ratio),
    "Penalty": lambda o: Penalty(o.l1, o.l2, o.free),
    "Totals": lambda o: Totals(o.count, o.weight),
    "Calibration": lambda o: BrokenLine(o.knots, o.values),
    "BoostedTrees": lambda o: chain(o.standard, o.forest),
    "Forest": lambda o: Forest(o.column, o.threshold, o.left, o.right, o.value),
    "Densities": lambda o: chain(
        replace(o.standard, columns=o.columns), Sum((o.target, o.source), (1.0, -1.0))
    ),
    "Mixture": lambda o: Mixture(o.shares, o.means, o.whiteners, o.freedom),
    "Niche": lambda o: Niche(o.low, o.high, o.typical, o.divergence),
    "Intensity": lambda o: Intensity(o.limit, o.basis, o.estimates, o.ceiling, o.log_mean),
    "KernelDensity": _kernel_density,
    "KernelGrid": lambda o: Grid(o.low, o.step, o.nodes),
    "DensityQuotient": _quotient,
    "KernelBasis": lambda o: KernelBasis(o.columns, o.centres, o.bandwidth),
    "ProductDensity": lambda o: ProductDensity(
        o.points, o.shares, o.bandwidth, o.kernel, o.boundary
    ),
    "CubeRatio": _cube_ratio,
    "GaussianStart": _gaussian_start,
    "Margin": lambda o: BrokenLine(o.values, o.scores, bound=12.0),
    "Margins": lambda o: StandardColumns.of(o.columns),
    "KernelCDF": lambda o: KernelCDF(o.source, o.weight, o.bandwidth, o.adjusted),
    "LinearCDF": _linear_cdf,
    "Rosenblatt": lambda o: Rosenblatt(o.columns, o.cdf, o.tail),
}


def _copy(estimator: Any, old: Old, names: str) -> None:
    """Attributes that have kept their name and meaning, where the model has them."""
    vars(estimator).update({name: vars(old)[name] for name in names.split() if name in vars(old)})


def _classifier(estimator: Any, old: Old) -> None:
    _copy(estimator, old, "record_ intercept_ coef_ cv_results_")


def _weighted(estimator: Any, old: Old) -> None:
    _copy(
        estimator, old, "estimator_ ratio_ weights_ flattening_ effective_sample_size_ cv_results_"
    )


def _ratio(estimator: Any, old: Old, function: Function, details: Callable[[], Summary]) -> None:
    _copy(estimator, old, "encoder_ outcome_ totals_ log_scale_ niche_")
    estimator.function_ = function
    estimator._describe(replace(details(), warnings=_findings(old.warnings_)))


def _has_kernels(terms: Any) -> bool:
    """Kernels sat at the means of four neighbours, who could all be one person."""
    return any(isinstance(block, Bumps) for block in getattr(terms, "blocks", ()))


def _logistic_ratio(estimator: Any, old: Old) -> None:
    estimator.holds_rows_ = _has_kernels(old.model_.terms)
    _ratio(estimator, old, old.model_, lambda: estimator._details(old.effects_))


def _density_ratio(estimator: Any, old: Old) -> None:
    members, curve = old.ensemble_.members, old.ensemble_.calibration
    estimator.holds_rows_ = any(_has_kernels(getattr(m.model, "terms", None)) for m in members)
    parts = tuple(chain(member.model, member.calibration) for member in members)
    references = with_complements(len(old.encoder_.terms), old.level_groups_)
    function = chain(references, Sum(parts, tuple(member.weight for member in members)), curve)
    rows = [(member.name, member.weight, member.gain) for member in members]
    _ratio(estimator, old, function, lambda: estimator._details(rows, curve.values[[0, -1]]))


def _kernel_ratio(estimator: Any, old: Old) -> None:
    _copy(estimator, old, "alpha_")
    width, (*steps, last) = len(old.encoder_.terms), old.steps_ or [None]
    kind, factors = getattr(last, "class_name", None), []
    if kind == "BasisRatio":
        factors = [
            last.basis.factor(last.basis.log_ratio(width, last.coef, last.level, last.floor))
        ]
        last = factors[0].function
    elif kind == "SmoothedRatio":
        parts = (p if isinstance(p, Factor) else _correction(p, width) for p in last.parts)
        factors = [replace(p, power=p.power * w) for p, w in zip(parts, last.weights, strict=True)]
        functions, powers = tuple(f.function for f in factors), tuple(f.power for f in factors)
        last = Sum(functions, powers, last.constant, high=last.ceiling) if factors else None
    fit = None if last is None else KernelFit(chain(*steps, last), factors)
    _ratio(estimator, old, fit.function if fit else Sum(), lambda: estimator._details(fit))


def _classifier_ratio(estimator: Any, old: Old) -> None:
    _copy(estimator, old, "estimators_ power_")
    function = Sum()
    if old.power_:
        parts = tuple(map(bounded, old.estimators_, old.offsets_))
        key_of = RowKeys.over(np.array(old.range_))
        mean = CrossFit(standardised(old.scaling_), parts, key_of, old.keys_, old.in_fold_)
        function = Sum((mean,), (old.power_,), old.constant_, high=old.ceiling_)
    _ratio(estimator, old, function, lambda: Summary(TITLE.format("ClassifierRatio"), {}))


def _point_process(estimator: Any, old: Old) -> None:
    _copy(estimator, old, "exposure_ log_events_ distance_")
    estimator.holds_rows_ = _has_kernels(old.intensity_.basis)
    _ratio(estimator, old, old.intensity_, lambda: estimator._details(old.facts_, ()))


def _maxent(estimator: Any, old: Old) -> None:
    _copy(estimator, old, "background_size_")
    held, origin = old.ramps_, old.origin_
    ramps = Ramps(held.first, held.second, held.start, held.end, held.hinge)
    terms = clamped(ramps, origin, held.low + origin, held.high + origin, clamp=estimator.clamp)
    function = LinearScore(float(old.ramp_coef_[0]), old.ramp_coef_[1:], terms)
    _ratio(estimator, old, function, lambda: estimator._details(old.feature_classes_, ()))


_ESTIMATORS = {
    "DetectableClassifier": _classifier,
    "DetectableClassifierCV": _classifier,
    "ImportanceWeighted": _weighted,
    "LogisticRatio": _logistic_ratio,
    "DensityRatio": _density_ratio,
    "ClassifierRatio": _classifier_ratio,
    "PointProcess": _point_process,
    "MaxEnt": _maxent,
}
