"""Links, predictors, copulas, the detectable model and its limit."""

from rareratio.theory import copulas, links, predictors

__all__ = ["copulas", "links", "predictors"]
