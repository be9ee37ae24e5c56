"""Estimating tau or a copula's parameter, by profile likelihood.

Such a parameter is often barely identified, or best at the end of its range, where a joint Newton
step would wander. So the solver fits the coefficients at each value, starting from its neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import optimize

from rareratio.base.checks import check_choice
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Indices, Matrix
from rareratio.fitting.estimates import normal_quantile
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.newton import Solution
from rareratio.numerics.objective import Objective, scores
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.solver import minimise
from rareratio.theory.combiner import Shape
from rareratio.theory.derivatives import Derivatives
from rareratio.theory.model import DetectableModel

LEVEL = 0.95

# Distances on the parameter's own scale, such as log tau.
_STRIDE, _PRECISION, _NUDGE = 0.5, 3e-4, 1e-3
#: A switched-off component must stay silent even at the smallest tau.
_SILENT = -1200.0


def choose_shape(model: DetectableModel, n_groups: int, wanted: Any) -> Shape:
    """The parameter of the model's combiner that `wanted` names, or with True its first."""
    shapes = {shape.name: shape for shape in model.combine.shapes(n_groups)}
    if not shapes:
        raise InputError(f"estimate_shape is set, but {model.combine!r} has no parameter.")
    check_choice("estimate_shape", wanted, (False, True, *shapes))
    return shapes.get(wanted, next(iter(shapes.values())))


def reshaped(model: DetectableModel, shape: Shape, position: float) -> DetectableModel:
    """The model with the parameter at this place on its scale."""
    return replace(model, combine=replace(model.combine, **{shape.name: shape.value(position)}))


def position_of(model: DetectableModel, shape: Shape) -> float:
    """The place of the model's own value, or of the nearer end of the range."""
    return shape.position(np.clip(getattr(model.combine, shape.name), shape.low, shape.high))


class ProfileLikelihood:
    """The least penalised loss at each value of the parameter, from a fit at the model's own."""

    def __init__(self, objective: Objective, penalty: Penalty, start: Array, shape: Shape) -> None:
        assert isinstance(objective.loss, Bernoulli)
        self._objective, self._loss, self._penalty = objective, objective.loss, penalty
        self._start = start.copy()
        self._start[~penalty.free.any(axis=1) & (start[:, 0] < -50), 0] = _SILENT
        self._unit = objective.rows.mean_weight
        self._fits: dict[float, Solution] = {}
        self.shape = shape
        self.origin = position_of(self._loss.model, shape)

    def model(self, position: float) -> DetectableModel:
        return reshaped(self._loss.model, self.shape, position)

    def objective(self, position: float) -> Objective:
        return replace(self._objective, loss=replace(self._loss, model=self.model(position)))

    def fit(self, position: float) -> Solution:
        if position not in self._fits:
            objective = self.objective(position)
            start = min(
                self._guesses(position), key=lambda c: objective.value(c) + self._penalty(c)
            )
            self._fits[position] = minimise(
                objective,
                self._penalty,
                start,
                tolerance=1e-5 * self._unit,
                max_iterations=40,
                warm=True,
            )
        return self._fits[position]

    def _guesses(self, position: float) -> list[Array]:
        """The nearest fit, and the line through it and the next nearest."""
        near = sorted(self._fits, key=lambda other: abs(other - position))[:2]
        coefs = [self._fits[other].coef for other in near]
        if len(near) < 2:
            return coefs or [self._start]
        share = (position - near[0]) / (near[1] - near[0])
        return [coefs[0], coefs[0] + share * (coefs[1] - coefs[0])]

    def loss(self, position: float) -> float:
        """The profile, kept finite for the searches."""
        return min(self.fit(position).penalised, 1e100)

    def best(self, rise: float) -> float:
        """Walk both ways until the loss is well over `rise` above its least, then close in."""
        for end in self.shape.ends:
            position = self.origin
            while self.loss(position) - self._lowest()[1] < 2 * rise and position != end:
                position = float(np.clip(end, position - _STRIDE, position + _STRIDE))
        centre = self._lowest()[0]
        bounds = np.clip([centre - _STRIDE, centre + _STRIDE], *self.shape.ends)
        optimize.minimize_scalar(self.loss, bounds=bounds, options={"xatol": _PRECISION})
        return self._lowest()[0]

    def _lowest(self) -> tuple[float, float]:
        position = min(self._fits, key=self.loss)
        return position, self.loss(position)

    def interval(self, rise: float) -> tuple[float, float]:
        """The outermost values within `rise` of the best; infinite where the search ends first."""
        lowest, ends = self._lowest()[1], []

        def excess(position: float) -> float:  # on this scale the profile is nearly straight
            return np.sqrt(np.clip(self.loss(position) - lowest, 0, 100 * rise)) - np.sqrt(rise)

        for side in (-1, 1):
            inwards = sorted(self._fits, reverse=side > 0)
            first = next(i for i, position in enumerate(inwards) if excess(position) < 0)
            if first == 0:
                ends.append(side * np.inf)
            else:
                root = optimize.brentq(excess, inwards[first - 1], inwards[first], xtol=_PRECISION)
                ends.append(self.shape.value(root))
        return ends[0], ends[1]

    def curve(self) -> tuple[Array, Array]:
        """The values that were tried, in order, and the log-likelihood less the penalty at each."""
        positions = sorted(self._fits)
        values = [self.shape.value(position) for position in positions]
        return np.array(values), -np.array([self._fits[p].penalised for p in positions])


def critical_rise(inflation: float) -> float:
    """The rise in the loss that bounds the interval, if sampling inflates variances so much."""
    return inflation * normal_quantile(LEVEL) ** 2 / 2


@dataclass(frozen=True)
class ShapeAsScore(Bernoulli):
    """The loss with the parameter's position as one more score, for covariances.

    It is evaluated at the model's own parameter whatever that score is, so it cannot be minimised.
    """

    shape: Shape = field(kw_only=True)

    def outcome(self, z: Array, event: bool, order: int) -> Derivatives:
        centre = position_of(self.model, self.shape)
        down, here, up = (
            Bernoulli(
                reshaped(self.model, self.shape, centre + move), self.log_sampling_ratio
            ).outcome(z[:, :-1], event, order)
            for move in (-_NUDGE, 0.0, _NUDGE)
        )
        if order == 0:
            return here
        with np.errstate(invalid="ignore"):  # an outcome may be impossible
            slope = np.nan_to_num((up.value - down.value) / (2 * _NUDGE), posinf=0, neginf=0)
            curvature = np.nan_to_num(
                (up.value + down.value - 2 * here.value) / _NUDGE**2, posinf=0, neginf=0
            )
        gradient = np.column_stack([here.gradient, slope])
        if order == 1:
            return Derivatives(here.value, gradient)
        hessian = np.empty((*z.shape, z.shape[1]), order="F")
        hessian[:, :-1, :-1], hessian[:, -1, -1] = here.hessian, curvature
        hessian[:, -1, :-1] = hessian[:, :-1, -1] = (up.gradient - down.gradient) / (2 * _NUDGE)
        return Derivatives(here.value, gradient, hessian)


@dataclass(frozen=True, eq=False)
class ShapeEstimate:
    """An estimated parameter, with its 95% profile-likelihood interval and the profile itself.

    An end of the interval is infinite if the data allow values right up to the end of the search.
    If both are, `value` is the one that was given. `variance` is that of the position on the
    parameter's scale, and `drift` is how the raw coefficients move with that position; they are
    0 and None if the coefficients' errors treat the parameter as known.
    """

    shape: Shape
    value: float
    low: float
    high: float
    tried: Array
    log_likelihoods: Array
    variance: float = 0.0
    drift: Array | None = None
    warning: Finding | None = None

    @property
    def identified(self) -> bool:
        """Whether the data bound the parameter on both sides."""
        return bool(np.isfinite([self.low, self.high]).all())

    @property
    def estimated(self) -> bool:
        """Whether the data bound it at all."""
        return bool(np.isfinite([self.low, self.high]).any())

    def describe(self) -> str:
        """The estimate and its interval in a few words."""
        if not self.estimated:
            return f"not identified; kept at {self.value:.4g}"
        if self.identified:
            span = f"{self.low:.3g} to {self.high:.3g}"
        else:
            span = f"above {self.low:.3g}" if self.high == np.inf else f"below {self.high:.3g}"
        return f"{self.value:.4g} ({LEVEL:.0%} profile interval: {span})"

    def reordered(self, order: Indices) -> "ShapeEstimate":
        """The same estimate, for components in another order."""
        return self if self.drift is None else replace(self, drift=self.drift[order])

    def refit(
        self, objective: Objective, penalty: Penalty, start: Array
    ) -> tuple[Solution, DetectableModel]:
        """Estimate it again with the coefficients, on other rows or under a constraint."""
        profile = ProfileLikelihood(objective, penalty, start, self.shape)
        best = profile.best(critical_rise(0.1))
        return profile.fit(best), profile.model(best)

    def added_variance(self, model: DetectableModel, z: Array, x: Matrix, slopes: Array) -> Array:
        """What the parameter adds to the variance of log-odds with these slopes in the scores."""
        if self.drift is None:
            return np.zeros(len(z))
        direct = self.slope(model, lambda own: own.log_odds(z))
        return self.variance * direct * (direct + 2 * (slopes * scores(x, self.drift)).sum(axis=1))

    def slope(self, model: DetectableModel, function: Callable[[DetectableModel], Array]) -> Array:
        """How a function of the model changes with the parameter's position on its scale."""
        centre = position_of(model, self.shape)
        up, down = (reshaped(model, self.shape, centre + move) for move in (_NUDGE, -_NUDGE))
        return (function(up) - function(down)) / (2 * _NUDGE)
