"""Links, predictors, copulas, the detectable model and its limit."""
