"""NannyML's side of `performance`: CBPE with its defaults, on each pair that a folder holds."""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd


def expected(pair):
    """CBPE has no Brier score, so that is the expected one under its calibrated risks."""
    import nannyml

    source, target = (
        pd.DataFrame({"risk": pair[name], "alert": 1 * (pair[name] >= 0.5)})
        for name in ("risk", "target")
    )
    estimator = nannyml.CBPE(
        metrics=["roc_auc"],
        y_pred_proba="risk",
        y_pred="alert",
        y_true="event",
        problem_type="classification_binary",
        chunk_number=1,
    ).fit(source.assign(event=pair["outcome"].astype(int)))
    auc = estimator.estimate(target).filter(period="analysis").to_df()["roc_auc", "value"].item()
    risk = chance = pair["target"]
    if estimator.needs_calibration:
        chance = estimator.calibrator.calibrate(risk)
    return auc, np.mean(chance * (1 - risk) ** 2 + (1 - chance) * risk**2)


if __name__ == "__main__":
    os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    np.save(folder / "found", [expected(np.load(path)) for path in sorted(folder.glob("*.npz"))])
