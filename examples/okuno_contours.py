"""Redraw the contour figure of Okuno (2023): ``python examples/okuno_contours.py [FILE.png]``."""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal

import rareratio as rr

target_law = multivariate_normal([0, -0.5], [[0.3, 0.1], [0.1, 0.3]])
source_law = multivariate_normal([0, 0], [[0.5, 0.1], [0.1, 0.5]])
rng = np.random.default_rng(0)
target, source = (law.rvs(10_000, random_state=rng) for law in (target_law, source_law))

estimators = {
    "Indirect, as published": rr.IndirectKernelRatio.published(),
    "Direct, as published": rr.DirectKernelRatio.published(cdf_bandwidth=0.1 / np.sqrt(2)),
    "Direct, default": rr.DirectKernelRatio(),
}
axis = np.linspace(-1.5, 1.5, 61)
grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
ratios = {"Truth": target_law.pdf(grid) / source_law.pdf(grid)}
for name, estimator in estimators.items():
    ratios[name] = estimator.fit_samples(target=target, source=source).predict(grid)

figure = Figure(figsize=(11, 3), layout="constrained")
panels = figure.subplots(1, len(ratios), sharey=True)
for panel, (name, ratio) in zip(panels, ratios.items(), strict=True):
    error = np.average(np.abs(ratio - ratios["Truth"]), weights=source_law.pdf(grid))
    print(f"{name:<24} mean absolute error {error:.3f}")
    filled = panel.contourf(
        axis, axis, ratio.reshape(len(axis), -1), levels=np.arange(0, 3.6, 0.25), extend="max"
    )
    panel.set(title=name, aspect="equal", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
figure.colorbar(filled, ax=panels, label="target / source", shrink=0.9)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "okuno-contours.png", dpi=80)
