"""Links, predictors, copulas, the detectable model and its limit."""

from rareratio.theory import links, predictors

__all__ = ["links", "predictors"]
