"""Signed copulas: rules for how the groups' chances of triggering the event overlap."""

from rareratio.theory.copulas.archimedean import Clayton, Frank, Joe, Nelsen12
from rareratio.theory.copulas.base import Copula, MaxStable
from rareratio.theory.copulas.extreme import Galambos, HuslerReiss, Tawn
from rareratio.theory.copulas.gaussian import Gaussian
from rareratio.theory.copulas.gumbel import Comonotone, Gumbel, Independence, NestedGumbel
from rareratio.theory.copulas.user import Archimedean, Custom, ExtremeValue

__all__ = [
    "Archimedean",
    "Clayton",
    "Comonotone",
    "Copula",
    "Custom",
    "ExtremeValue",
    "Frank",
    "Galambos",
    "Gaussian",
    "Gumbel",
    "HuslerReiss",
    "Independence",
    "Joe",
    "MaxStable",
    "Nelsen12",
    "NestedGumbel",
    "Tawn",
]
