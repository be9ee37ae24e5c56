"""A deployed model's figures on an unlabelled target, beside NannyML's CBPE.

Run ``python -m benchmarks.performance PYTHON``, where PYTHON is the interpreter of an environment
that has nannyml and statsmodels. It pins older libraries than rareratio needs.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import rareratio as rr
from benchmarks.deployed import DEPLOYED
from benchmarks.harness import show

TRIALS, ROWS = 10, 4_000


def cbpe(python, pairs):
    """The AUC and the Brier score that CBPE expects, for each source and target."""
    with tempfile.TemporaryDirectory() as folder:
        for k, (source, target) in enumerate(pairs):
            np.savez(
                f"{folder}/{k:04}", outcome=source.outcome, risk=source.risk, target=target.risk
            )
        script = Path(__file__).with_name("cbpe.py")
        subprocess.run([python, "-I", script, folder], check=True)
        return np.load(f"{folder}/found.npy")


def ours(source, target):
    c = rr.compare(source=source.table, target=target.table)
    risks = {"source_risk": source.risk, "target_risk": target.risk}
    return c.performance(source.outcome, **risks, threshold=0.5, target_outcome=target.outcome)


def main(python, *, like_source, trials=TRIALS) -> None:
    """The truth is the figure that the target's own outcomes give."""
    pairs = [
        own(seed + trials * like_source, ROWS, like_source=like_source)
        for own in DEPLOYED.values()
        for seed in range(trials)
    ]
    tables, peer = [ours(*pair) for pair in pairs], cbpe(python, pairs)
    found = {key: np.array([table[key] for table in tables]) for key in tables[0].columns}
    names, observed = tables[0]["metric"].tolist(), found["observed"]
    errors = {}
    for k, name in enumerate(["AUC", "Brier score"]):
        j = names.index(name)
        estimates = {
            "source": found["source"][:, j],
            "CBPE": peer[:, k],
            "ours": found["estimate"][:, j],
        }
        errors |= {f"{name}, {who}": np.abs(v - observed[:, j]) for who, v in estimates.items()}
    spans = {name: slice(k * trials, (k + 1) * trials) for k, name in enumerate(DEPLOYED)}
    records = [
        {"table": name} | {key: error[span].mean() for key, error in errors.items()}
        for name, span in (spans | {"all": slice(None)}).items()
    ]
    training = "rows like the source" if like_source else "all kinds of rows"
    show(f"Mean absolute error, for models of {training}", records)
    defined = np.isfinite(observed)  # with no alert there is no precision
    covered = ((found["low"] <= observed) & (observed <= found["high"])).mean(axis=0, where=defined)
    alarms = ((found["gap_low"] > 0) | (found["gap_high"] < 0)).mean(axis=0, where=defined)
    records = [
        {"metric": name, "covered": share, "false alarms": rate}
        for name, share, rate in zip(names, covered, alarms, strict=True)
    ]
    show(f"95% intervals in {len(pairs)} trials", records)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rr.RareRatioWarning)
    for like_source in (True, False):
        main(sys.argv[1], like_source=like_source)
