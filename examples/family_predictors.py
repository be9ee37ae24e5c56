"""Draw the predictor that each copula family induces: python examples/family_predictors.py PNG."""

import sys

import numpy as np
from matplotlib.figure import Figure

from rareratio import DetectableModel, copulas

FAMILIES = {
    "Independence()": copulas.Independence(),
    "Comonotone()": copulas.Comonotone(),
    "Gumbel(2)": copulas.Gumbel(2),
    "NestedGumbel(1, 4), z3 = -3": copulas.NestedGumbel(1, 4),
    "Tawn(5, [0.9, 0.4])": copulas.Tawn(5, [0.9, 0.4]),
    "Galambos(0.7)": copulas.Galambos(0.7),
    "HuslerReiss(0.5)": copulas.HuslerReiss(0.5),
    "Clayton(4)": copulas.Clayton(4),
    "Frank(-5)": copulas.Frank(-5),
    "Joe(0.6), signed": copulas.Joe(0.6),
    "Nelsen12(1.5)": copulas.Nelsen12(1.5),
    "Gaussian(0.7)": copulas.Gaussian(0.7),
}
LEVELS = np.arange(-6, 5, 2)


def draw(axes, family):
    grid = np.meshgrid(*[np.linspace(-8, 4.5, 126)] * 2)
    z = np.column_stack([side.ravel() for side in grid])
    if isinstance(family, copulas.NestedGumbel):
        z = np.column_stack([z, np.full(len(z), -3.0)])
    for combine, style in (
        (copulas.Independence(), {"colors": "0.7", "linestyles": "dashed", "linewidths": 0.8}),
        (family, {"colors": "#1f5fa8", "linestyles": "solid", "linewidths": 1.4}),
    ):
        q = DetectableModel("logit", combine).predictor(z)
        lines = axes.contour(*grid, q.reshape(grid[0].shape), LEVELS, **style)
    axes.clabel(lines, fontsize=7, manual=[(-7, level) for level in LEVELS if level >= q.min()])
    axes.set(aspect="equal", xlabel="z1", ylabel="z2")
    axes.label_outer()


if __name__ == "__main__":
    figure = Figure(figsize=(10, 7.9), layout="constrained")
    panels = figure.subplots(3, 4, sharex=True, sharey=True).flat
    for axes, (name, family) in zip(panels, FAMILIES.items(), strict=True):
        draw(axes, family)
        axes.set_title(name, fontsize=10)
    figure.savefig(sys.argv[1] if sys.argv[1:] else "family-predictors.png", dpi=80)
