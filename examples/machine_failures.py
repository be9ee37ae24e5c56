"""Draw docs/images/machine-failures.png: what the default fit finds in a table of failures.

The data is the AI4I 2020 Predictive Maintenance Dataset (S. Matzka, doi:10.24432/C5HS5C,
CC BY 4.0). It records why each machine failed, and the model is not shown that.

    python examples/machine_failures.py ../shared/data/ai4i.csv.gz
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import rareratio as rr

CAUSES = {"TWF": "tool wear", "HDF": "heat", "PWF": "power", "OSF": "overstrain", "RNF": "random"}
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "machine-failures.png"

table = rr.read_table(sys.argv[1])
X, y = table.drop("failure", *CAUSES), table["failure"].to_numpy()
model = rr.DetectableClassifierCV().fit(X, y)

folds = StratifiedKFold(5, shuffle=True, random_state=0)
rivals = {
    "rareratio": rr.DetectableClassifierCV(),
    "logistic regression": rr.DetectableClassifier(),
}
risks = {
    name: cross_val_predict(rival, X, y, cv=folds, method="predict_proba")[:, 1]
    for name, rival in rivals.items()
}

# Only now are the recorded causes used, to see which of them each component has picked out.
failed = table.filter(failure=1)
shares = model.attribution(failed)
matches = shares.T @ failed.select(*CAUSES).to_numpy() / shares.sum(axis=0)[:, None]
names = [f"{list(CAUSES.values())[np.argmax(row)]}\n{row.max():.0%} match" for row in matches]

figure = Figure((12, 3.6), layout="constrained")
left, middle, right = figure.subplots(1, 3, gridspec_kw={"wspace": 0.06})
rr.plots.components(model, ax=left).set_yticks(range(len(names)), names)
left.set_ylabel("Component, by its recorded cause")
rr.plots.risk_profile(model, X, y, "torque", ax=middle).get_legend().remove()
middle.set_xlabel("Torque (bars predicted, dots observed)")
rr.plots.precision_recall(y, risks, ax=right)
right.legend(right.lines[:2], risks, loc=(0.02, 0.06), frameon=False)
titles = [
    "Finds the ways to fail, unaided",
    "Shows where each one strikes",
    "Predicts held-out failures",
]
for ax, title in zip(figure.axes, titles, strict=True):
    ax.set_title(title, loc="left", weight="bold")
figure.savefig(PICTURE, dpi=110)
print(model.summary().tables["components"], names, sep="\n")
