"""Plots. Each function draws on the axes passed as `ax`, or on a new figure, and returns them."""

from rareratio.report.plots.effects import effect, effect_sizes
from rareratio.report.plots.models import coefficients, components, penalty_path
from rareratio.report.plots.performance import (
    calibration,
    capture,
    decision_curve,
    precision_recall,
    risk_profile,
)
from rareratio.report.plots.ratios import importance, ratio_contours, response
from rareratio.report.plots.shift import balance, distributions, weights

__all__ = [
    "balance",
    "calibration",
    "capture",
    "coefficients",
    "components",
    "decision_curve",
    "distributions",
    "effect",
    "effect_sizes",
    "importance",
    "penalty_path",
    "precision_recall",
    "ratio_contours",
    "response",
    "risk_profile",
    "weights",
]
