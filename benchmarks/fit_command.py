"""CPU seconds of ``rareratio fit`` on 50,000 rows of 10 columns, beside another release.

Run with ``python -m benchmarks.fit_command OTHER/src``, where OTHER is a checkout of that release.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy import optimize, special

from benchmarks.harness import show

ROWS, COLUMNS = 50_000, 10
#: The event rate, and the log-odds up to a constant.
TRUTHS = {
    "lines": (0.01, lambda x: x[0] - 0.7 * x[1] + 0.4 * x[2]),
    "two causes": (0.02, lambda x: np.logaddexp(2 * x[0] + x[1], 2 * x[2] - x[3])),
    "curves and a pair": (0.05, lambda x: x[0] + np.sin(2 * x[1]) + (x[2] > 1) + x[3] * x[4] / 2),
}


def table(rate, truth):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(COLUMNS, ROWS)).round(4)
    level = optimize.brentq(lambda a: special.expit(a + truth(x)).mean() - rate, -30, 0)
    event = rng.random(ROWS) < special.expit(level + truth(x))
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(x)} | {"event": event * 1})


def cpu_seconds(source, folder):
    """Of the whole command in a new process on one thread, with its imports and its report."""
    program = "import sys; from rareratio.cli import main; sys.exit(main())"
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [sys.executable, "-c", program, "fit", "table.csv", "--event", "event"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(Path(source).resolve()), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    records = []
    for name, (rate, truth) in TRUTHS.items():
        with tempfile.TemporaryDirectory() as folder:
            table(rate, truth).write_csv(Path(folder, "table.csv"))
            ours, other = (cpu_seconds(source, folder) for source in ("src", sys.argv[1]))
        records.append(
            {"truth": name, "events": rate, "ours": ours, "other": other, "ratio": other / ours}
        )
    show("CPU seconds of rareratio fit", records)


if __name__ == "__main__":
    main()
