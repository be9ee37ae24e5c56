"""The imbalance limit: what a detectable model becomes as its events grow rare."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.checks import check_number
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.theory import copulas, links
from rareratio.theory.checks import check_combiner, check_link_count, resolve_links
from rareratio.theory.combiner import Combiner, shares
from rareratio.theory.copulas.numerical import Induced
from rareratio.theory.derivatives import (
    Derivatives,
    by_group,
    by_row,
    only_group,
    quiet,
    stacked,
    through,
)
from rareratio.theory.logscale import log_exp_q_derivatives
from rareratio.theory.predictors import LogSumExp, Predictor


class DegenerateLimitError(InputError):
    """``n G`` has no finite limit, so there is no intensity to compute."""


@dataclass(frozen=True)
class Limit:
    """The intensity ``g(z) = lim n G(c_n + d_n z) = ell(exp_q(z_1), ..., exp_q(z_K))``.

    `DetectableModel.limit` gives the limit of a model; one can also be built directly.

    Parameters
    ----------
    q : float or sequence of float, default 1
        The tail index, of all groups or of each.
    combine : copula or predictor, optional
        A copula stands for its attractor, whose stable tail dependence function is ell. Without
        `link`, a predictor acts on the groups' log intensities, so that ``LogSumExp(tau)`` means
        ``Gumbel(tau)``. By default the intensities add up.
    link : link or sequence of links, optional
        The link that the limit comes from. It must have the tail index `q`.

    Examples
    --------
    >>> Limit(q=2).intensity([[0.0, 0.5]])
    array([3.])
    >>> Limit(combine=copulas.Joe(2)).copula
    Gumbel(theta=2.0)
    """

    q: Any = 1.0
    combine: Any = None
    link: Any = None

    def __post_init__(self) -> None:
        several = np.ndim(self.q) > 0
        q = tuple(check_number("q", each) for each in (self.q if several else [self.q]))
        object.__setattr__(self, "q", q if several else q[0])
        object.__setattr__(self, "combine", check_combiner(self.combine))
        if self.link is not None:
            object.__setattr__(self, "link", resolve_links(self.link, self.combine))
            if tail_index(self.link) != self.q:
                raise InputError(f"{self.link!r} has q={tail_index(self.link)}, not {self.q}.")

    @property
    def degenerate(self) -> bool:
        """Whether ``n G`` is known to diverge when there are two groups or more."""
        smooth = isinstance(self.combine, LogSumExp) and self.combine.tau < np.inf
        return smooth and self.link is not None and self.q <= 1 and not self.link.exponential_tail

    @property
    def copula(self) -> copulas.Copula:
        """The extreme copula. A degenerate limit has none, and raises an error."""
        combine: Combiner = self.combine
        if isinstance(combine, copulas.Copula):
            return combine.attractor
        if not isinstance(combine, LogSumExp):
            assert isinstance(combine, Predictor)
            return Induced(self.link or links.CLogLog(), combine).attractor
        if self.degenerate:
            raise DegenerateLimitError(
                f"The limit of {self.link!r} with {combine!r} is degenerate: this link's scale "
                "d_n shrinks to 0 and the predictor's does not, so n G diverges for two groups or "
                f"more. Use combine=copulas.Gumbel({combine.tau:g}), or the logit or cloglog link."
            )
        # A heavy tail stretches the scores without end, and only the top one is left.
        if combine.tau == np.inf or (self.link is not None and self.q > 1):
            return copulas.Comonotone()
        return copulas.Gumbel(combine.tau)

    def normalising(self, n: float) -> tuple[Any, Any]:
        """The constants ``(c_n, d_n)``; with a link for each group, two arrays of length K."""
        if not isinstance(self.q, tuple):
            return (self.link or links.GEV(self.q - 1)).normalising(n)
        each = self.link or [links.GEV(q - 1) for q in self.q]
        centres, scales = np.transpose([link.normalising(n) for link in each])
        return centres, scales

    def check_groups(self, n_groups: int) -> None:
        """Raise an `InputError` unless the limit exists for so many groups."""
        check_link_count(self.q, n_groups)
        if n_groups > 1:
            self.copula.check_groups(n_groups)

    def exchangeable(self, n_groups: int) -> bool:
        """Whether the groups can be reordered without changing the intensity."""
        return n_groups == 1 or (len(np.unique(self.q)) == 1 and self.copula.exchangeable(n_groups))

    @quiet
    def intensity(self, z: Any) -> Array:
        """``g(z)`` for scores of shape (n, K)."""
        return np.exp(self._log_intensity(by_group(z), 0).value)

    @quiet
    def log_intensity(self, z: Any, order: int = 0) -> Derivatives:
        """``log g(z)``, with its gradient (n, K) from order 1 and Hessian (n, K, K) at order 2.

        For ``q > 1`` it is infinite once a score reaches ``1 / (q - 1)``. For ``q < 1``, a group
        drops out once its score falls to there.
        """
        return by_row(self._log_intensity(by_group(z), order))

    @quiet
    def attribution(self, z: Any) -> Array:
        """Each group's share of the intensity's slope, of shape (n, K)."""
        scores = by_group(z)
        return shares(self._log_intensity(scores, 1).gradient, scores)

    def _log_intensity(self, scores: Array, order: int) -> Derivatives:
        self.check_groups(len(scores))
        if len(scores) > 1 and self.q == 1:
            return self.copula.pool(scores, order)
        if isinstance(self.q, tuple):
            pairs = zip(scores, self.q, strict=True)
            margins = stacked([log_exp_q_derivatives(z, q, order) for z, q in pairs])
        else:
            margins = log_exp_q_derivatives(scores, self.q, order)
        if len(scores) == 1:
            return only_group(margins)
        return through(self.copula.pool(margins.value, order), margins)


def tail_index(link: Any) -> Any:
    """The q of one link, or a tuple with that of each."""
    return tuple(each.q for each in link) if isinstance(link, tuple) else link.q
