"""Checks of the two parts of a model: one link or a link for each group, and a combiner."""

from typing import Any

from rareratio.base.errors import InputError
from rareratio.theory import links
from rareratio.theory.combiner import Combiner
from rareratio.theory.copulas import Copula
from rareratio.theory.predictors import LogSumExp


def check_combiner(combine: object) -> Combiner:
    """A predictor or a copula; None means ``LogSumExp(1)``."""
    if combine is None:
        return LogSumExp()
    if not isinstance(combine, Combiner):
        raise InputError(
            "combine must be a predictor such as predictors.LogSumExp(1), or a copula such as "
            f"copulas.Gumbel(2); got {combine!r}."
        )
    return combine


def resolve_links(link: Any, combine: Combiner) -> links.Link | tuple[links.Link, ...]:
    """One link, or with a copula a tuple of them."""
    if not isinstance(link, list | tuple) or not link:
        return links.resolve(link)
    if not isinstance(combine, Copula):
        raise InputError(
            f"A link for each group needs a copula, but combine is the predictor {combine!r}, "
            "which pools the scores before a single link."
        )
    return tuple(map(links.resolve, link))


def check_link_count(link: object, n_groups: int) -> None:
    """Refuse a tuple that does not have one entry for each group."""
    if isinstance(link, tuple) and len(link) != n_groups:
        raise InputError(f"There are {len(link)} links, one for each group, but {n_groups} groups.")
