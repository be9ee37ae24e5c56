"""Model format 2: the keys of each part of a saved model, and the field that holds each today.

The keys are the format, and docs/model-format.md says what they mean. A field that is renamed or
a class that is replaced changes only the right-hand sides here.
"""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import rareratio
from rareratio.base.display import Summary, Table
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding
from rareratio.files.codec import UnknownEntryError, decode, encode
from rareratio.fitting.estimates import Estimates
from rareratio.fitting.forest import Forest
from rareratio.fitting.shape import ShapeEstimate
from rareratio.numerics.functions import (
    BrokenLine,
    Chain,
    LevelAverage,
    LinearScore,
    Quadratic,
    Sum,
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
from rareratio.presence.ramps import Ramps
from rareratio.ratio.classifier import CrossFit
from rareratio.ratio.ensemble.densities import Mixture
from rareratio.ratio.kernels.cube import ProductDensity
from rareratio.ratio.kernels.rosenblatt import KernelCDF, Rosenblatt
from rareratio.regression.record import Record, Tuned
from rareratio.regression.summary import summarise
from rareratio.regression.trees import Trees
from rareratio.tables.encoder import Encoder
from rareratio.tables.outcome import Outcome
from rareratio.tables.schema import Column, Term
from rareratio.terms.added import AddedTerms, Spline
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import Bumps, Curve, Levels, Product, Surface
from rareratio.terms.standard import StandardColumns
from rareratio.terms.warps import Warp
from rareratio.theory import copulas, links, predictors
from rareratio.theory.combiner import Shape
from rareratio.theory.copulas.numerical import Induced, NumericalAttractor
from rareratio.theory.limit import Limit
from rareratio.theory.model import DetectableModel


class Layout:
    """How the instances of a class are written as JSON objects.

    `same` lists the keys that are named like their field. Each other key gives its field, or that
    and the layout of what the field holds, or of each item in it.
    """

    def __init__(self, cls: type, same: str = "", /, **others: "str | tuple[str, Layout]") -> None:
        self.cls = cls
        given = {key: key for key in same.split()} | others
        self.keys = {k: (v, None) if isinstance(v, str) else v for k, v in given.items()}

    def write(self, value: Any) -> Any:
        """A value of another class is written as the part or the plain value that it is."""
        if isinstance(value, dict):
            return {"dict": [[key, self.write(item)] for key, item in value.items()]}
        if isinstance(value, tuple):
            return [self.write(item) for item in value]
        if not isinstance(value, self.cls):
            return write(value)
        return self.write_fields({field: getattr(value, field) for field, _ in self.keys.values()})

    def write_fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {
            key: (inner.write if inner else write)(fields[field])
            for key, (field, inner) in self.keys.items()
            if field in fields
        }

    def read(self, node: Any) -> Any:
        found = decode(
            node, lambda n: _read_tagged(n) if "part" in n else self.cls(**self.fields(n))
        )
        return tuple(found) if isinstance(found, list) else found

    def fields(self, node: dict[str, Any]) -> dict[str, Any]:
        """A key that is absent leaves its field at the default."""
        if unknown := node.keys() - self.keys.keys():
            raise UnknownEntryError(min(unknown))
        pairs = ((self.keys[key], item) for key, item in node.items())
        return {field: (inner.read if inner else read)(item) for (field, inner), item in pairs}


SCHEMA = Layout(
    Encoder,
    "by_name sparse left_out",
    columns=(
        "columns",
        Layout(
            Column,
            "name type missing_rate levels rare_share n_values "
            "unit decimal date_order last_year special rounded range",
        ),
    ),
    terms=("terms", Layout(Term, "name column kind mean sd level")),
)
OUTCOME = Layout(Outcome, "column value", labels="classes", event="position")
TOTALS = Layout(Totals, rows="count", weights="weight")
TABLE = Layout(Table, "title columns")
SUMMARY = Layout(
    Summary,
    "title facts notes",
    tables=("tables", TABLE),
    warnings=("warnings", Layout(Finding, "code text")),
)
ESTIMATES = Layout(
    Estimates,
    "estimated shares log_likelihood covariance",
    score_names="component_names",
    term_names="term_names",
    coefficients="coef",
    scaling=("scaling", Layout(Scaling, "centre scale")),
)
BLOCKS = {
    "product": Layout(Product, "kind columns centre scale"),
    "curve": Layout(Curve, "kind columns knots values"),
    "kernel": Layout(Bumps, "kind columns stretch points mixing centre"),
    "levels": Layout(Levels, "kind columns reference values"),
    "surface": Layout(Surface, "kind first second mixing"),
    "ramps": Layout(Ramps, "first second start end hinge clamp"),
}
PARTS = {
    "chain": Layout(Chain, "steps"),
    "sum": Layout(Sum, "parts weights constant low high"),
    "level average": Layout(LevelAverage, "function groups"),
    "warp": Layout(
        StandardColumns,
        "columns low high centre scale",
        warps=("warps", Layout(Warp, "kind centre scale")),
    ),
    "terms": Layout(Basis, "blocks", warp="standard"),
    "added terms": Layout(
        AddedTerms, "products", splines=("splines", Layout(Spline, "column knots"))
    ),
    "linear score": Layout(LinearScore, "terms intercept slopes"),
    "quadratic": Layout(Quadratic, "columns constant linear quadratic"),
    "interpolation": Layout(BrokenLine, "knots values bound"),
    "grid": Layout(GridTable, "columns values", grid=("grid", Layout(Grid, "low step nodes"))),
    "trees": Layout(Forest, "column threshold left right value share"),
    "mixture": Layout(Mixture, "shares means whiteners df"),
    "kernel sum": Layout(KernelSum, "unmixing points values level floor log_peak table"),
    "product kernel sum": Layout(ProductDensity, "points shares bandwidth kernel boundary"),
    "conditional cdf": Layout(
        Rosenblatt,
        "columns tail",
        cdf=("cdf", Layout(KernelCDF, "bandwidth adjusted", points="source", weights="weight")),
    ),
    "cross-fit": Layout(
        CrossFit, "prepare parts keys in_fold", key=("key_of", Layout(RowKeys, "origin direction"))
    ),
    "intensity": Layout(
        Intensity,
        "ceiling log_mean",
        terms="basis",
        estimates=("estimates", ESTIMATES),
        limit=("limit", Layout(Limit, "q combine link")),
    ),
}
_SHAPE = Layout(
    ShapeEstimate,
    "value low high tried log_likelihoods variance drift",
    parameter=("shape", Layout(Shape, "name low high scale")),
)
_LIKELIHOOD = Layout(
    Bernoulli, "log_sampling_ratio", model=("model", Layout(DetectableModel, "link combine"))
)
_TUNED = Layout(
    Tuned,
    "means covariance monotone",
    trees=("trees", Layout(Trees, "columns warp forest groups discount")),
    relaxed=("relaxed", ESTIMATES),
)
_REGRESSION = Layout(
    Record,
    "ranges robust bias_reduced weights_are_counts given given_columns",
    schema=("encoder", SCHEMA),
    outcome=("outcome", OUTCOME),
    totals=("totals", TOTALS),
    terms="curves",
    estimates=("estimates", ESTIMATES),
    likelihood=("loss", _LIKELIHOOD),
    penalty=("penalty", Layout(Penalty, "l1 l2 free")),
    shape=("shape", _SHAPE),
    tuned=("tuned", _TUNED),
    summary=("summary", SUMMARY),
)
#: What a fitted estimator may hold. Each has only some of these.
FITTED = Layout(
    object,
    regression=("record_", _REGRESSION),
    intercept="intercept_",
    slopes="coef_",
    schema=("encoder_", SCHEMA),
    outcome=("outcome_", OUTCOME),
    totals=("totals_", TOTALS),
    log_ratio="function_",
    log_scale="log_scale_",
    summary=("summary_", SUMMARY),
    niche=("niche_", Layout(Niche, "low high typical divergence")),
    cv_results=("cv_results_", TABLE),
    holds_rows="holds_rows_",
    log_events="log_events_",
    exposure="exposure_",
    distance="distance_",
    background_size="background_size_",
    alpha="alpha_",
    power="power_",
    copies="estimators_",
    estimator="estimator_",
    ratio="ratio_",
    flattening="flattening_",
    effective_sample_size="effective_sample_size_",
)
#: Links and combiners go by their public names, with the public arguments that build them.
FAMILIES = {
    name: Layout(getattr(module, name), arguments)
    for module, families in {
        links: dict.fromkeys(["Logit", "CLogLog", "Probit", "LogLog", "Cauchit", "Uniform"], "")
        | {"StudentT": "df", "GEV": "xi", "TLogistic": "t"},
        predictors: {"LogSumExp": "tau"},
        copulas: dict.fromkeys(
            ["Gumbel", "Clayton", "Frank", "Joe", "Nelsen12", "Galambos"], "theta"
        )
        | {"Independence": "", "Comonotone": "", "NestedGumbel": "outer inner blocks"}
        | {"Tawn": "theta w", "HuslerReiss": "lam", "Gaussian": "rho"},
    }.items()
    for name, arguments in families.items()
} | {
    "Attractor": Layout(NumericalAttractor, "copula"),
    "Induced": Layout(Induced, "link predictor"),
}
TAGGED = {"part": PARTS, "block": BLOCKS, "family": FAMILIES}

#: Parameters that only steer a fit. An outside object among them is no reason to refuse a model.
_FIT_ONLY = ("cv", "random_state")


def write(value: Any) -> Any:
    """An estimator, a part or a plain value as JSON."""
    return encode(value, _write_tagged)


def read(node: Any) -> Any:
    """The value that `write` wrote. Anything else raises an exception of some kind."""
    return decode(node, _read_tagged)


def public_estimator(name: str) -> Callable[..., Any]:
    if not hasattr(getattr(rareratio, name, None), "get_params"):
        raise UnknownEntryError(name)
    return getattr(rareratio, name)


def _write_tagged(value: Any) -> dict[str, Any]:
    kind = type(value)
    if kind.__module__.startswith("rareratio."):  # a user's subclass may behave otherwise
        if hasattr(value, "get_params"):
            return _write_estimator(value)
        for tag, layouts in TAGGED.items():
            for name, layout in layouts.items():
                if isinstance(value, layout.cls):
                    return {tag: name, **layout.write(value)}
    what = f"the function {value.__name__}" if hasattr(value, "__name__") else f"a {kind.__name__}"
    raise InputError(
        f"This model cannot be saved: it holds {what}. A model file holds only mathematical parts "
        "and no code, so it cannot hold your own function or an outside estimator."
    )


def _write_estimator(estimator: Any) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False)
    for name in _FIT_ONLY:
        if not isinstance(parameters.get(name), Integral | str | None):
            text = f"The model is saved without its {name}= object; its predictions do not need it."
            warn(Finding("not saved", text))
            del parameters[name]
    return {
        "estimator": type(estimator).__name__,
        "parameters": {name: write(value) for name, value in parameters.items()},
        "fitted": FITTED.write_fields(_whole(vars(estimator))),
    }


def _whole(fitted: dict[str, Any]) -> dict[str, Any]:
    """A classifier works out its summary's tables on demand, but a file holds them as data."""
    if (record := fitted.get("record_")) is None:
        return fitted
    return fitted | {"record_": replace(record, summary=summarise(record, 0.95))}


def _read_tagged(node: dict[str, Any]) -> Any:
    if "estimator" in node:
        parameters = {name: read(value) for name, value in node["parameters"].items()}
        estimator = public_estimator(node["estimator"])(**parameters)
        vars(estimator).update(FITTED.fields(node["fitted"]))
        return estimator
    (tag,) = TAGGED.keys() & node.keys()
    if node[tag] not in TAGGED[tag]:
        raise UnknownEntryError(node[tag])
    return TAGGED[tag][node[tag]].read({key: item for key, item in node.items() if key != tag})
