"""How the time and the memory of `compare`, its estimates and `PointProcess` grow.

Run ``python -m benchmarks.shift_scale [levels] [growth]``.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import polars as pl
from scipy.special import expit

import rareratio as rr
from benchmarks.harness import show

COMMANDS = {
    "compare": "compare --source source.csv --target target.csv --ignore event risk",
    "compare --event": "compare --source source.csv --target target.csv --event event --risk risk",
    "presence": "presence --presence target.csv --background source.csv --ignore event risk",
}
#: Rows a side, numeric columns and levels: a small table, and ten times each.
SIZES = (2_000, 5, 30), (20_000, 5, 30), (200_000, 5, 30), (20_000, 50, 30), (20_000, 5, 300)


def samples(rows, columns, levels):
    """The first number and the shares of the places shift, and both matter to an event."""
    rng = np.random.default_rng(0)
    lean, found = rng.normal(0, 0.5, levels), {}
    for side, shift in (("source", 0), ("target", 1)):
        x = rng.normal(0.5 * shift * (np.arange(columns) == 0), 1, (rows, columns)).round(3)
        place = rng.choice(levels, rows, p=np.exp(shift * lean) / np.exp(shift * lean).sum())
        found[side] = pl.DataFrame(x).with_columns(
            place=pl.Series(np.char.add("p", place.astype(str))),
            risk=expit(x[:, 0] - 2).round(4),
            event=rng.logistic(size=rows) < x[:, 0] + lean[place] - 2,
        )
    return found


def command(words, tables):
    """The CPU seconds and the peak megabytes of a process, whose peak starts at this one's."""
    with tempfile.TemporaryDirectory() as folder:
        for side, table in tables.items():
            table.write_csv(f"{folder}/{side}.csv")
        call = [
            sys.executable,
            "-c",
            "from rareratio.cli import main; exit(main())",
            *words.split(),
        ]
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        _, status, used = os.wait4(subprocess.Popen(call, cwd=folder, **quiet).pid, 0)
    assert status == 0, words
    return {"seconds": used.ru_utime + used.ru_stime, "MB": used.ru_maxrss / 1024}


def timed(times, name, call):
    start = time.process_time()
    result = call()
    times[name] = time.process_time() - start
    return result


def calls(tables):
    """The CPU seconds of each call in Python."""
    source, target = tables.values()
    given, times = {side: own.drop("event", "risk") for side, own in tables.items()}, {}
    risks = {f"{side}_risk": own["risk"] for side, own in tables.items()}
    c = timed(times, "compare", lambda: rr.compare(**given))
    timed(times, "summary", c.summary)
    timed(times, "mean", lambda: c.mean(source["event"]))
    timed(times, "gap", lambda: c.gap(source["event"], target["event"]))
    timed(times, "performance", lambda: c.performance(source["event"], **risks))
    timed(times, "PointProcess", lambda: rr.PointProcess().fit_samples(**given))
    if source["place"].n_unique() < source.height / 20:  # each level needs rows to be raked
        margins = {"column_0": 0.5, "place": dict(target["place"].value_counts().iter_rows())}
        timed(times, "rake", lambda: rr.rake(given["source"], margins).mean(source["event"]))
    return times


def levels() -> None:
    tables = {count: samples(20_000, 2, count) for count in (300, 6_000)}
    records = [
        {"command": name, "levels": count, **command(words, own)}
        for name, words in COMMANDS.items()
        for count, own in tables.items()
    ]
    show("Commands on 20,000 rows a side", records)
    calls(samples(500, 2, 5))  # loads the libraries
    show("CPU seconds in Python", [{"levels": k, **calls(own)} for k, own in tables.items()])


def growth() -> None:
    calls(samples(500, 2, 5))
    records = []
    for size in SIZES:
        tables, record = samples(*size), dict(zip(("rows", "columns", "levels"), size, strict=True))
        whole = command(COMMANDS["compare --event"], tables)
        records.append(record | calls(tables) | {"command": whole["seconds"]})
    show("CPU seconds", records)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rr.RareRatioWarning)
    parts = {part.__name__: part for part in (levels, growth)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
