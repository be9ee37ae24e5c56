"""How well risks match outcomes: each figure, and how much it owes to each row."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse, special

from rareratio.base.types import Array, Indices
from rareratio.fitting.covariance import cluster_totals
from rareratio.fitting.estimates import normal_quantile
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.newton import Status
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise

#: A risk of 0 or 1 that turns out wrong costs as much as one this near to it.
_NEAREST = np.finfo(float).eps
#: A calibration curve has a group of rows for every so many events, up to a limit.
_GROUP_EVENTS, _MOST_GROUPS = 5, 10


@dataclass(frozen=True, eq=False)
class Metric:
    """A figure, and its change for a unit of weight added at each row's risk, by outcome.

    Its `scale` is "share", "positive" or "real". A share is one of `size` rows of equal weight.
    """

    value: float
    if_event: Array
    if_other: Array
    scale: str = "real"
    size: float = np.inf

    def influence(self, outcome: Array) -> Array:
        """The change for a unit of each row's weight. Outcomes may be chances."""
        return self.if_other + outcome * (self.if_event - self.if_other)

    def interval(self, variance: float, level: float = 0.95) -> tuple[float, float]:
        """On the log scale for a positive figure, and Wilson's for a share.

        A share of 0 or 1 has no variance to go by, so its `size` is taken.
        """
        value, quantile = self.value, normal_quantile(level)
        margin = quantile * np.sqrt(variance)
        if self.scale == "share":
            spread = max(value * (1 - value), 0.0)
            pull = margin**2 / spread if spread > 1e-12 else quantile**2 / max(self.size, 1e-12)
            half = np.sqrt(pull * spread + pull**2 / 4)
            low, high = ((value + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
            return max(float(low), 0.0), min(float(high), 1.0)
        if self.scale == "positive" and value > 0:
            return float(value * np.exp(-margin / value)), float(value * np.exp(margin / value))
        return float(value - margin), float(value + margin)


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows with a `risk`, a `weight` and an `outcome`: 0, 1, or its chance where it is unknown.

    Where weights are counts, each row stands for `count` rows.

    >>> Scored(np.array([0.1, 0.4, 0.4, 0.9]), np.array([0.0, 0, 1, 1]), np.ones(4)).auc().value
    0.875
    """

    risk: Array
    outcome: Array
    weight: Array
    count: Array | None = None

    @cached_property
    def _events(self) -> Array:
        return self.weight * self.outcome

    @cached_property
    def _others(self) -> Array:
        return self.weight - self._events

    @cached_property
    def _ranked(self) -> tuple[Array, Indices, Array, Array]:
        """The distinct risks, highest first; each row's place; and the two weights at each."""
        levels, place = np.unique(-self.risk, return_inverse=True)
        events, others = (np.bincount(place, side) / 1.0 for side in (self._events, self._others))
        return -levels, place, events, others

    def metrics(self, threshold: float | None = None) -> dict[str, Metric]:
        """All figures by name, with those of an alert at risks of `threshold` or more."""
        found = {
            "AUC": self.auc(),
            "average precision": self.average_precision(),
            "log-loss": self.log_loss(),
            "Brier score": self.brier_score(),
            "event rate": self.ratio(1.0, 0.0),
            "observed / expected": self.ratio(1.0, 0.0, (self.risk, self.risk), "positive"),
            "calibration slope": self.calibration_slope(),
        }
        return found if threshold is None else found | self.alerts(threshold)

    def ratio(
        self,
        if_event: Array | float,
        if_other: Array | float,
        over: tuple[Array | float, Array | float] = (1.0, 1.0),
        scale: str = "share",
    ) -> Metric:
        """The weighted total of what rows count for, by outcome, over another such total."""
        below = self._events * over[0] + self._others * over[1]
        total = float(below.sum()) or np.nan
        value = float((self._events * if_event + self._others * if_other).sum()) / total
        changes = (
            np.broadcast_to((own - value * other) / total, self.risk.shape)
            for own, other in zip((if_event, if_other), over, strict=True)
        )
        return Metric(value, next(changes), next(changes), scale, self._size(below))

    def log_loss(self) -> Metric:
        risk = self.risk.clip(_NEAREST, 1 - _NEAREST)
        return self.ratio(-np.log(risk), -np.log1p(-risk), scale="positive")

    def brier_score(self) -> Metric:
        return self.ratio((1 - self.risk) ** 2, self.risk**2, scale="positive")

    def alerts(self, threshold: float) -> dict[str, Metric]:
        alert = 1.0 * (self.risk >= threshold)
        return {
            "alert rate": self.ratio(alert, alert),
            "precision": self.ratio(alert, 0.0, (alert, alert)),
            "recall": self.ratio(alert, 0.0, (1.0, 0.0)),
            "accuracy": self.ratio(alert, 1 - alert),
        }

    def auc(self) -> Metric:
        """The chance that an event is rated above another row; ties count half.

        The changes are DeLong's components.
        """
        _, place, events, others = self._ranked
        n_events, n_others = events.sum(), others.sum()
        beaten_by = (events.cumsum() - events / 2) / n_events
        beats = 1 - (others.cumsum() - others / 2) / n_others
        value = float(events @ beats / n_events)
        changes = ((beats - value) / n_events)[place], ((beaten_by - value) / n_others)[place]
        return Metric(value, *changes, "share", self._rarer_size)

    def average_precision(self) -> Metric:
        """The mean, over the events, of the precision of an alert at the event's own risk."""
        _, place, events, others = self._ranked
        caught, shares = events.cumsum(), events / events.sum()
        alerts = np.maximum(caught + others.cumsum(), 1e-300)
        precision = caught / alerts
        value = float(shares @ precision)
        # A row changes the precision at every risk up to its own.
        reach, held = (np.cumsum((shares * p / alerts)[::-1])[::-1] for p in (1.0, precision))
        if_event = (precision - value) / events.sum() + reach - held
        return Metric(value, if_event[place], -held[place], "share", self._rarer_size)

    @cached_property
    def _rarer_size(self) -> float:
        return min(self._size(self._events), self._size(self._others))

    def _size(self, weight: Array) -> float:
        """Kish's: how many rows of equal weight these are worth."""
        return float(weight.sum() ** 2 / (weight @ self._each(weight) or 1))

    def _each(self, weight: Array) -> Array:
        return weight if self.count is None else weight / np.maximum(self.count, 1e-100)

    def calibration_slope(self) -> Metric:
        """The slope of a logistic regression on the log-odds of the risk, over risks in (0, 1).

        It is NaN if the risks are constant, or if they separate the outcomes.
        """
        inside = (self.risk > 0) & (self.risk < 1)
        x = special.logit(np.where(inside, self.risk, 0.5))
        weight = self.weight * inside
        line = _logistic_line(x, self._events * inside, self._others * inside)
        fitted = special.expit(line[0] + line[1] * x)
        curvature = weight * fitted * (1 - fitted)
        centred = x - curvature @ x / curvature.sum()
        lever = inside * centred / (curvature @ centred**2)
        return Metric(float(line[1]), lever * (1 - fitted), -lever * fitted)

    def calibration(self, cluster: Indices | None = None, level: float = 0.95) -> Array:
        """For groups of rows: the mean risk, the rate of events, and its Jeffreys interval."""
        levels, place, events, others = self._ranked
        # The square root spreads the groups over low and high risks alike.
        mass = np.cumsum(((events + others) * np.sqrt(levels + 1e-12))[::-1])[::-1]
        count = int(np.clip(round(self._size(self._events), 6) // _GROUP_EVENTS, 2, _MOST_GROUPS))
        group = np.minimum((count * mass / mass[0]).astype(int), count - 1)[place]
        parts = (1, self.risk, self.outcome, self._each(self.weight))
        total, predicted, observed, squares = (
            np.bincount(group, self.weight * part, count) for part in parts
        )
        used, total = total > 0, np.maximum(total, 1e-300)
        rate, size = observed / total, total**2 / np.maximum(squares, 1e-300)
        gaps = self.weight * (self.outcome - rate[group])
        spread = np.bincount(group, gaps * self._each(gaps), count)
        if cluster is not None:
            by_group = sparse.csr_array((gaps, (np.arange(len(gaps)), group)), (len(gaps), count))
            spread = np.maximum(spread, (cluster_totals(cluster, by_group)[1] ** 2).sum(axis=0))
        # Korn and Graubard's size: that of a simple sample in which the rate would vary as much.
        np.divide(rate * (1 - rate) * total**2, spread, out=size, where=rate * (1 - rate) > 1e-12)
        tail = (1 - level) / 2
        low, high = (
            special.betaincinv(rate * size + 0.5, (1 - rate) * size + 0.5, q)
            for q in (tail, 1 - tail)
        )
        found = [predicted / total, rate, np.minimum(low, rate), np.maximum(high, rate)]
        return np.array(found)[:, used]

    def threshold_for(self, budget: float) -> float:
        """The lowest threshold at which at most this share of the rows raise an alert."""
        levels, _, events, others = self._ranked
        alerts = (events + others).cumsum()
        count = np.searchsorted(alerts, budget * alerts[-1] * (1 + 1e-12), "right")
        return float(levels[count - 1] if count else np.nextafter(levels[0], np.inf))

    def net_benefit(self, thresholds: Array) -> Array:
        """For each row: true alerts, less false ones valued at the odds of the threshold."""
        levels, _, events, others = self._ranked
        count = np.searchsorted(-levels, -thresholds, "right")
        true, false = (np.append(0.0, side.cumsum())[count] for side in (events, others))
        return (true - false * thresholds / (1 - thresholds)) / self.weight.sum()


def _logistic_line(x: Array, events: Array, others: Array) -> Array:
    """The intercept and the slope, or NaN where they have no finite estimate."""
    yes, no = x[events > 0], x[others > 0]
    if not (len(yes) and len(no) and yes.min() < no.max() and no.min() < yes.max()):
        return np.full(2, np.nan)
    weight = np.append(events[events > 0], others[others > 0])
    block = Block(np.append(yes, no)[:, None], np.arange(len(weight)) < len(yes))
    block = block if weight.min() == weight.max() else replace(block, weight=weight / weight.mean())
    scaling = Scaling(block.x.mean(axis=0), block.x.std(axis=0))
    fit = minimise(
        Objective(MemoryRows(block), TwoSampleLogistic(), scaling),
        Penalty.on_slopes(np.ones((1, 1), bool)),
        np.array([[block.totals.log_odds, 0.0]]),
    )
    return scaling.to_raw(fit.coef)[0] if fit.status is Status.CONVERGED else np.full(2, np.nan)
