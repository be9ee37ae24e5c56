"""Draw docs/images/plots.png: twelve of the plots, on made-up data."""

from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import rareratio as rr

rng = np.random.default_rng(0)
table = pl.DataFrame(rng.normal(size=(12_000, 3)), ["heat", "wear", "noise"])
heat, wear, _ = table.to_numpy().T
odds = np.exp(-5 + 2 * heat) + np.exp(-5.5 + 0.6 * heat - 2 * wear)
y = rng.random(len(odds)) < odds / (1 + odds)
train, test = slice(6_000), slice(6_000, None)

model = rr.DetectableClassifier({"hot": ["heat", "noise"], "new": ["heat", "wear"]})
risk = model.fit(table[train], y[train]).predict_risk(table[test])
source, target = (
    table[train],
    table[test].filter(rng.logistic(size=6_000) < (heat + wear**2 / 2)[test] - 1),
)
comparison = rr.compare(source=source, target=target)
process = rr.PointProcess().fit_samples(target=target, source=source)

panels = {
    "calibration": ([y[test], risk], {}),
    "precision_recall": ([y[test], risk], {}),
    "risk_profile": ([model, table[test], y[test], "wear"], {}),
    "components": ([model], {}),
    "coefficients": ([model], {}),
    "effect": ([model, "heat"], {}),
    "penalty_path": ([rr.DetectableClassifier().path(table, y)], {}),
    "balance": ([comparison], {}),
    "distributions": (
        ["heat"],
        {"source": source, "target": target, "weights": comparison.weights},
    ),
    "weights": ([comparison.weights], {}),
    "ratio_contours": ([comparison.estimator, source, "heat", "wear"], {}),
    "response": ([process, "wear"], {}),
}
figure = Figure((13, 12), layout="constrained")
for ax, (name, (given, named)) in zip(figure.subplots(4, 3).flat, panels.items(), strict=True):
    getattr(rr.plots, name)(*given, **named, ax=ax)
    ax.set_title(name, loc="left", weight="bold", pad=22)
figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "plots.png", dpi=72)
