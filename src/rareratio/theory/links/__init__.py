"""Links: the distribution functions that turn one score into a probability."""

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.theory.links.base import Link
from rareratio.theory.links.deformed import GEV, TLogistic, Uniform
from rareratio.theory.links.heavy import Cauchit, StudentT
from rareratio.theory.links.light import CLogLog, Logit, LogLog, Probit
from rareratio.theory.logscale import exp_q, ln_q

__all__ = [
    "GEV",
    "NAMED",
    "CLogLog",
    "Cauchit",
    "Link",
    "LogLog",
    "Logit",
    "Probit",
    "StudentT",
    "TLogistic",
    "Uniform",
    "exp_q",
    "ln_q",
    "resolve",
]

#: The links that need no parameter, by name.
NAMED: dict[str, Link] = {
    type(link).__name__.lower(): link
    for link in (Logit(), CLogLog(), Probit(), LogLog(), Cauchit(), Uniform())
}


def resolve(link: object) -> Link:
    """A link, given either itself or its name.

    >>> resolve("probit")
    Probit()
    """
    if isinstance(link, Link):
        return link
    if isinstance(link, str) and link.lower() in NAMED:
        return NAMED[link.lower()]
    raise InputError(
        f"link must be one of {listing(NAMED)}, or an object such as links.StudentT(4); "
        f"got {link!r}."
    )
