"""The detectable model: K scores, any one of which can trigger the event."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.checks import check_count
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Mask
from rareratio.theory import links
from rareratio.theory.checks import check_combiner, check_link_count, resolve_links
from rareratio.theory.classification import (
    MOST_GROUPS,
    Classification,
    Verdict,
    archimedean,
    detectable,
    equivariant,
    max_stable,
    true_copula,
)
from rareratio.theory.combiner import Combiner, shares
from rareratio.theory.copulas.base import Copula, MaxStable, PlainCopula, unit_points
from rareratio.theory.copulas.numerical import Induced, has_copula
from rareratio.theory.derivatives import (
    Derivatives,
    after,
    by_group,
    by_row,
    greatest,
    least,
    only_group,
    outer_plus_diagonal,
    quiet,
    stacked,
    through,
)
from rareratio.theory.limit import Limit, tail_index
from rareratio.theory.logscale import EXP_RANGE, log_event
from rareratio.theory.predictors import LogSumExp

_CLOGLOG = links.CLogLog()


@dataclass(frozen=True)
class DetectableModel:
    """The probability G(z) of an event that any one of K scores can trigger.

    Give either a predictor Q, for ``G = G1(Q(z))``, or a signed copula C, for
    ``G = 1 - C(1 - G1(z_1), ..., 1 - G1(z_K))``. By Sei's Theorem 1 these are the same models, and
    each side can be computed from the other. With one score, G is the link itself.
    Scores have shape (n, K) and may be infinite.

    Parameters
    ----------
    link : link, str or sequence of them, default "logit"
        The distribution function G1. With a copula, each group may have its own.
    combine : predictor or copula, optional
        By default ``predictors.LogSumExp(1)``.

    Examples
    --------
    >>> from rareratio import copulas
    >>> model = DetectableModel("logit", copulas.Independence())
    >>> model.prob([[0.0, 0.0]])
    array([0.75])
    >>> model.log_prob([[-700.0, -700.0]]).round(3)
    array([-699.307])
    >>> model.limit().intensity([[0.0, 0.0]])
    array([2.])
    """

    link: Any = "logit"
    combine: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "combine", check_combiner(self.combine))
        object.__setattr__(self, "link", resolve_links(self.link, self.combine))

    def check_groups(self, n_groups: int) -> None:
        """Raise an `InputError` unless the model is defined for so many groups."""
        check_link_count(self.link, n_groups)
        if n_groups > 1:
            self.combine.check_groups(n_groups)

    def group_links(self, n_groups: int) -> tuple[links.Link, ...]:
        """The link of each group."""
        check_link_count(self.link, n_groups)
        return self.link if isinstance(self.link, tuple) else (self.link,) * n_groups

    def exchangeable(self, n_groups: int) -> bool:
        """Whether the groups can be reordered without changing the model."""
        one_link = len(set(self.group_links(n_groups))) == 1
        return n_groups == 1 or (one_link and self.combine.exchangeable(n_groups))

    @property
    def hard_maximum(self) -> bool:
        """Whether only the top score counts, so that G has a kink wherever two scores cross."""
        return self._rule == LogSumExp(np.inf)

    def log_prob(self, z: Any) -> Array:
        """``log G``, accurate however rare the event."""
        return self.log_likelihood(z, True).value

    def log_odds(self, z: Any) -> Array:
        """``log(G / (1 - G))``, which keeps its digits at both ends."""
        return self.log_prob(z) - self.log_prob_complement(z)

    def log_prob_complement(self, z: Any) -> Array:
        """``log(1 - G)``, accurate however certain the event."""
        return self.log_likelihood(z, False).value

    @quiet
    def prob(self, z: Any) -> Array:
        """``G``, the probability of the event."""
        scores = self._scores(z)
        if len(scores) == 1:
            return self.group_links(1)[0].probability(scores[0])
        if self.odds_add():
            return 1 / (1 + 1 / np.exp(scores).sum(axis=0))
        if isinstance(self._rule, Copula):
            return 0.0 - np.expm1(self._log_likelihood(scores, False, 0).value)
        return self.link.probability(self._rule.pool(scores, 0).value)

    @quiet
    def log_likelihood(self, z: Any, event: bool, order: int = 0) -> Derivatives:
        """``log G`` or ``log(1 - G)``, with derivatives in the scores.

        The gradient, of shape (n, K), comes from order 1, and the Hessian, of shape (n, K, K), at
        order 2. Both are always finite: they are 0 where they do not exist.
        """
        scores = self._scores(z)
        if len(scores) == 1:
            return by_row(only_group(self.group_links(1)[0].log_likelihood(scores, event, order)))
        if not event and self.odds_add() and greatest(scores) < EXP_RANGE:
            return _no_event_when_odds_add(scores, order)
        return by_row(self._log_likelihood(scores, event, order))

    @quiet
    def attribution(self, z: Any) -> Array:
        """Each group's share of ``sum |dG/dz|``, of shape (n, K).

        Where G has no slope, the largest scores share equally.
        """
        scores = self._scores(z)
        if len(scores) == 1:
            return np.ones(scores.T.shape)
        return shares(self._pool(scores, 1).gradient, scores)

    def simulate(self, z: Any, random_state: Any = 0) -> Mask:
        """Draw one outcome for each row of scores; True is the event."""
        probability = self.prob(z)
        if np.isnan(probability).any():
            raise InputError(f"Row {np.argmax(np.isnan(probability))} has no probability.")
        return np.random.default_rng(random_state).random(len(probability)) < probability

    @quiet
    def predictor(self, z: Any) -> Array:
        """``Q(z)``: the one score at which the link alone gives the same probability.

        Where a link of bounded support makes G exactly 0 or 1, a copula's Q is not unique, and
        the end of the support is returned.
        """
        scores, link = self._scores(z), self._one_link("predictor")
        if len(scores) == 1:
            return scores[0].copy()
        pooled = self._pool(scores, 0).value
        if not isinstance(self._rule, Copula) or link == _CLOGLOG:
            return pooled
        return link.score(log_event(pooled), -np.exp(pooled))

    def copula(self, u: Any) -> Array:
        """``C(u)`` at points of the unit cube, of shape (n, K)."""
        return self.as_copula()(u)

    def as_copula(self) -> Copula:
        """The model's copula as an object, which can be given to a model with another link."""
        combine = self.combine
        return combine if isinstance(combine, Copula) else Induced(self.link, combine)

    @quiet
    def phi(self, z: Any) -> Array:
        """The function whose sum a quasi-linear predictor inverts: ``psi(1 - G1(z))``."""
        values = np.array(z, dtype=float, ndmin=1)
        if isinstance(self.combine, Copula):
            values = self._one_link("phi").log_hazard(values, 0).value
        return self._term(self.combine.log_term(values)).reshape(np.shape(z))

    @quiet
    def generator(self, u: Any) -> Array:
        """The generator psi of an Archimedean copula: ``phi(G1^-1(1 - u))`` (Theorem 2)."""
        points = unit_points(np.reshape(u, (-1, 1)))[0]
        return self._term(self.as_copula().log_term(np.log(-np.log(points)))).reshape(np.shape(u))

    def limit(self) -> Limit:
        """What the model becomes as events grow rare: ``n G(c_n + d_n z)`` tends to ``g(z)``."""
        return Limit(tail_index(self.link), self.combine, self.link)

    @quiet
    def classify(self, n_groups: int = 2) -> Classification:
        """Is the model detectable, a true copula, Archimedean, max-stable, equivariant?

        Each "no" comes with a point that shows it. The verdicts on the copula do not apply to a
        model that has none.

        >>> verdicts = DetectableModel("logit", LogSumExp(0.5)).classify()
        >>> verdicts.archimedean.holds, verdicts.true_copula.holds
        (True, False)
        """
        if check_count("n_groups", n_groups, 2) > MOST_GROUPS:
            raise InputError(f"n_groups must be at most {MOST_GROUPS}, as a box has 2**K corners.")
        self.check_groups(n_groups)
        combine, (link, *others) = self.combine, dict.fromkeys(self.group_links(n_groups))
        if others:
            shifts = Verdict(None, reason="the links differ, so there is no predictor")
        elif isinstance(combine, LogSumExp) or (
            link == _CLOGLOG and isinstance(combine, MaxStable)
        ):
            shifts = Verdict(True)
        else:
            shifts = equivariant(self.predictor, link, n_groups)
        triggers = detectable(combine, n_groups)
        if triggers and (isinstance(combine, Copula) or has_copula(link, combine)):
            copula = self.as_copula()
            classes = [check(copula, n_groups) for check in (true_copula, archimedean, max_stable)]
        else:
            reason = "no copula: the link is 0 at finite scores" if triggers else "not detectable"
            classes = [Verdict(None, reason=reason)] * 3
        true, quasi_linear, stable = classes
        return Classification(repr(self), n_groups, triggers, true, quasi_linear, stable, shifts)

    def _scores(self, z: Any) -> Array:
        scores = by_group(z)
        self.check_groups(len(scores))
        return scores

    def _one_link(self, wanted: str) -> links.Link:
        if not isinstance(self.link, tuple):
            return self.link
        if len(set(self.link)) > 1:
            raise InputError(f"A model whose groups have different links has no {wanted}.")
        return self.link[0]

    def _term(self, log_term: Array | None) -> Array:
        if log_term is None:
            raise InputError(
                f"No generator is known for {self.combine!r}. Only quasi-linear predictors and "
                "Archimedean copulas have one."
            )
        return np.exp(log_term)

    @property
    def _rule(self) -> Combiner:
        return self.combine.under(self.link)

    def odds_add(self) -> bool:
        """Whether the odds of the event are the sum of the exponentials of the scores."""
        rule = self._rule
        return type(self.link) is links.Logit and type(rule) is LogSumExp and rule.tau == 1

    def _log_likelihood(self, scores: Array, event: bool, order: int) -> Derivatives:
        if not event and isinstance(self._rule, PlainCopula):
            log_u = self._margins(scores, lambda link, z: link.log_likelihood(z, False, order))
            least_hazard = self._rule.least_hazard
            if least(log_u.value) > -1e100 and -greatest(log_u.value) >= least_hazard:
                return through(self._rule.log_cdf(log_u.value, order), log_u)
        pooled = self._pool(scores, order)
        link = _CLOGLOG if isinstance(self._rule, Copula) else self.link
        return after(link.log_likelihood(pooled.value, event, order), pooled)

    def _pool(self, scores: Array, order: int) -> Derivatives:
        """The predictor; for a copula, the log hazard of the event."""
        if not isinstance(self._rule, Copula) or self.link == _CLOGLOG:
            return self._rule.pool(scores, order)
        margins = self._margins(scores, lambda link, z: link.log_hazard(z, order))
        return through(self._rule.pool(margins.value, order), margins)

    def _margins(
        self, scores: Array, function: Callable[[links.Link, Array], Derivatives]
    ) -> Derivatives:
        if isinstance(self.link, tuple):
            return stacked(list(map(function, self.link, scores)))
        return function(self.link, scores)


def _no_event_when_odds_add(scores: Array, order: int) -> Derivatives:
    """The default model on its commonest rows, in one exponential for each score."""
    odds = np.exp(scores)
    total = odds.sum(axis=0)
    value = np.log1p(total)
    np.negative(value, out=value)
    if order == 0:
        return Derivatives(value)
    total += 1
    odds *= np.divide(-1.0, total, out=total)
    hessian = outer_plus_diagonal(odds, odds, odds).T if order == 2 else None
    return Derivatives(value, odds.T, hessian)
