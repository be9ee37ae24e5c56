"""Averages of a fitted model over rows, with intervals by the delta method."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_choice, check_column, check_row_values, check_weights
from rareratio.base.display import Table
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Matrix, TableLike
from rareratio.fitting.estimates import normal_quantile
from rareratio.fitting.observations import Influence
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.regression.record import Record
from rareratio.tables.columns import Reader, Source
from rareratio.tables.encoder import Encoder
from rareratio.tables.reference import known_level
from rareratio.terms.basis import Basis

_NUDGE = 1e-5
_OVERSAMPLED = Finding(
    "oversampled rows",
    "These seem to be the training rows, whose share of events is not the prevalence. For the "
    "population's effect, pass a sample_weight that restores it.",
)
_NO_INTERVAL = Finding(
    "no interval", "A penalty or a search left this effect no standard error, and so no interval."
)


@dataclass(frozen=True, repr=False)
class AverageEffect:
    """The mean `risks` if every row had each of two `values` of a `column`, and their contrast.

    On the `scale` "ratio", `standard_error` is that of the log of the `estimate`.
    """

    column: str
    values: tuple[Any, Any]
    risks: tuple[float, float]
    scale: str
    estimate: float
    low: float
    high: float
    standard_error: float
    level: float

    def table(self) -> Table:
        """The result as one row."""
        first, second = self.values
        columns = {f"risk at {first}": self.risks[0], f"risk at {second}": self.risks[1]}
        columns |= {self.scale: self.estimate, "low": self.low, "high": self.high}
        title = f"Average effect of {self.column}, with a {self.level:.0%} interval"
        return Table(title, {name: [value] for name, value in columns.items()})

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def average_effect(
    record: Record, rows: Rows, column: str, values: Any, scale: str, level: float
) -> AverageEffect:
    """See the classifiers' method of this name. The `rows` are encoded."""
    check_choice("scale", scale, ("difference", "ratio"))
    column = check_column(column, record.encoder.types, "the model's columns")
    if isinstance(values, str) or np.shape(values) != (2,):
        raise InputError(f"Give two values of {column!r} to compare; got {values!r}.")
    cells = [_encoded(record.encoder, column, value) for value in values]
    _check_estimated(record.encoder, column, *cells)
    risks, found, error = _contrast(record, rows, cells, scale)
    centre = found
    if record.tuned is not None and record.tuned.relaxed is not None:
        relaxed = replace(record, estimates=record.tuned.relaxed)
        _, centre, error = _contrast(relaxed, rows, cells, scale)
    if np.isnan(error) or (not error and cells[0] != cells[1]):
        warn(_NO_INTERVAL)
        error = np.nan
    margin = error * normal_quantile(level)
    ends = np.array([found, np.minimum(found, centre - margin), np.maximum(found, centre + margin)])
    estimate, low, high = (np.exp(ends) if scale == "ratio" else ends.clip(-1, 1)).tolist()
    first, second = values
    return AverageEffect(
        column, (first, second), (risks[0], risks[1]), scale, estimate, low, high, error, level
    )


def _contrast(
    record: Record, rows: Rows, cells: list[dict[int, float]], scale: str
) -> tuple[list[float], float, float]:
    """The two mean risks, their difference or log ratio, and its standard error."""
    totals = [rows.sum(partial(_risk_totals, record, own)) for own in cells]
    risks = [float(total[0] / rows.totals.weight.sum()) for total in totals]
    units = [total[0] if scale == "ratio" else rows.totals.weight.sum() for total in totals]
    gradient, direct = (totals[1][k] / units[1] - totals[0][k] / units[0] for k in (1, 2))
    found = np.log(risks[1] / risks[0]) if scale == "ratio" else risks[1] - risks[0]
    return risks, found, float(np.sqrt(delta_variance(record, gradient, direct)))


def rows_to_average(record: Record, X: TableLike, sample_weight: Any, offset: Any) -> Rows:
    record.check_given(offset=offset)
    Source.of(X)  # a Dask table is refused
    x = record.encoder.transform(X)
    weight = check_weights(
        "sample_weight", 1 if sample_weight is None else sample_weight, x.shape[0]
    )
    as_sampled = sample_weight is None and len(weight) == record.totals.count.sum()
    if as_sampled and record.loss.log_sampling_ratio:
        warn(_OVERSAMPLED)
    if not weight.any():
        raise InputError("Every sample weight is zero; at least one must be positive.")
    offset = None if offset is None else check_row_values("offset", offset, len(weight))
    return MemoryRows(Block(x, np.zeros(len(weight), bool), weight, offset))


def _encoded(encoder: Encoder, name: str, value: Any) -> dict[int, float]:
    """The column's terms at a value, by their positions."""
    column = encoder.columns[encoder.names.index(name)]
    own = {j: term for j, term in enumerate(encoder.terms) if term.column == name}
    if column.levels:
        level = known_level(column, value)
        return {j: float(term.level == level) for j, term in own.items()}
    reader = Reader((name,), {name: column.type}, False, {name: column})
    number = float(reader.read(Source.of(np.array([[value]], object))).matrix()[0, 0])
    if not np.isfinite(number):
        raise InputError(f"The values of {name!r} must be finite; got {value!r}.")
    if column.range and not column.range[0] <= number <= column.range[1]:
        low, high = map(column.shown, column.range)
        warn(
            Finding(
                "out of range", f"{name!r} lay from {low} to {high} in training, not at {value}."
            )
        )
    return {j: 0.0 if term.is_indicator else number for j, term in own.items()}


def _check_estimated(
    encoder: Encoder, name: str, first: dict[int, float], second: dict[int, float]
) -> None:
    for j, value in first.items():
        if value != second[j] and (reason := encoder.left_out.get(encoder.terms[j].name)):
            raise InputError(f"The effect of {name!r} is unknown, as it was left out: {reason}.")


def _with_cells(x: Matrix, cells: dict[int, float]) -> Matrix:
    row, kept = np.zeros(x.shape[1]), np.ones(x.shape[1])
    row[list(cells)], kept[list(cells)] = list(cells.values()), 0.0
    if not sparse.issparse(x):
        return x * kept + row
    ones = sparse.csr_array(np.ones((x.shape[0], 1)))
    return x @ sparse.diags_array(kept) + ones @ sparse.csr_array(row[None])


def _risk_totals(record: Record, cells: dict[int, float], block: Block) -> tuple[Any, ...]:
    """The total risk, and its slopes in the coefficients and in any estimated shape."""
    x, model = _with_cells(block.x, cells), record.loss.model
    z = record.scores(x, record.estimates.raw, block.offset)
    log_risk = model.log_likelihood(z, True, 1)
    risk = block.weights * np.exp(log_risk.value)
    direct = 0.0
    if record.shape is not None:
        direct = float(risk @ record.shape.slope(model, lambda own: own.log_prob(z)))
    assert log_risk.gradient is not None
    slopes = log_risk.gradient * risk[:, None]
    return risk.sum(), coefficient_gradient(record, record.terms(x), slopes), direct


def coefficient_gradient(record: Record, terms: Matrix, slopes: Array) -> Array:
    """The gradient in the standardised coefficients of a total with these slopes in the scores."""
    sums = np.column_stack([slopes.sum(axis=0), (terms.T @ slopes).T])
    return sums if isinstance(record.curves, Basis) else record.estimates.scaling.gradient(sums)


def delta_variance(record: Record, gradient: Array, direct: float = 0.0) -> float:
    """Of a figure with this gradient, and this `direct` slope in any estimated shape."""
    estimates, shape = record.estimates, record.shape
    covariance = estimates.covariance
    if covariance is None and record.tuned is not None:
        covariance = record.tuned.covariance
    if covariance is None:
        return np.nan
    own = gradient[estimates.estimated]
    variance = float(own @ (covariance @ own))
    if shape is not None and shape.drift is not None:
        indirect = np.vdot(gradient, estimates.scaling.from_raw(shape.drift))
        variance += shape.variance * direct * (direct + 2 * indirect)
    return abs(variance)


def share_errors(record: Record, rows: Rows) -> Array:
    """The standard error of each component's share of the events.

    A share is unsure because the coefficients are, and because the rows are a sample.
    """
    found = rows.sum(partial(_share_changes, record))
    assert found is not None
    drawn, by_luck, gradients = found
    # Which rows became events is in the coefficients' variance already.
    sampling = np.maximum(drawn.variance, drawn.squares) - by_luck
    variances = np.maximum(sampling, 0) + [delta_variance(record, own) for own in gradients]
    return np.sqrt(variances) / rows.totals.weight[1]


def _share_changes(record: Record, block: Block) -> tuple[Influence, Array, Array] | None:
    """A total over all rows of the risk times something is estimated by its total over events."""
    if not len(events := block.take(block.event_rows)):
        return None
    loss, z = record.loss, record.scores(events.x, record.estimates.raw, events.offset)
    log_risk = loss.outcome(z, True, 0).value

    def surplus(z: Array) -> Array:
        weight = events.weights * np.exp(loss.outcome(z, True, 0).value - log_risk)
        return (loss.model.attribution(z) - record.estimates.shares) * weight[:, None]

    here = surplus(z)
    slopes = np.array([surplus(z + nudge) - here for nudge in _NUDGE * np.eye(z.shape[1])]) / _NUDGE
    terms = record.terms(events.x)
    gradients = np.array([coefficient_gradient(record, terms, own) for own in slopes.T])
    by_luck = Influence.of(events, here * np.sqrt(-np.expm1(log_risk))[:, None]).squares
    return Influence.of(events, here), by_luck, gradients
