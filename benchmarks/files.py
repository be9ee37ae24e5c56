"""Reading tables beside a bare polars.read_csv, and the time that each command takes.

Run with ``python -m benchmarks.files [reads] [commands]``.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import rareratio as rr
from benchmarks.harness import race, show

ROWS, COLUMNS = 1_000_000, 20


def tables() -> dict[str, pl.DataFrame]:
    rng = np.random.default_rng(0)
    numbers = pl.DataFrame(rng.normal(size=(ROWS, COLUMNS)))
    extra = {
        **{f"count {i}": rng.poisson(30, ROWS) for i in range(5)},
        **{
            f"city {i}": pl.Series(["Köln", "Paris", "東京"]).gather(rng.integers(3, size=ROWS))
            for i in range(3)
        },
        "failed": rng.random(ROWS) < 0.01,
        "day": pl.Series(rng.integers(19_000, 20_000, ROWS)).cast(pl.Date),
    }
    rounded = numbers.select(pl.all().round(4))
    mixed = rounded[:, :10].with_columns(**{name: pl.Series(v) for name, v in extra.items()})
    return {"numbers, all digits": numbers, "numbers, 4 places": rounded, "mixed types": mixed}


def reading(path: Path, name: str, table: pl.DataFrame, **dialect) -> dict[str, object]:
    table.write_csv(path, **dialect)
    seconds, results = race(
        {"polars": lambda: pl.read_csv(path, **dialect), "ours": lambda: rr.read_table(path)}
    )
    assert results["ours"].equals(table)
    return {"table": name, **seconds, "ratio": seconds["ours"] / seconds["polars"]}


def reads() -> None:
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as folder:
        path, made = Path(folder) / "table.csv", tables()
        records = [reading(path, name, table) for name, table in made.items()]
        european = {"separator": ";", "decimal_comma": True}
        records.append(reading(path, "decimal commas", made["numbers, 4 places"], **european))
    show(f"Seconds to read a {ROWS:,} x {COLUMNS} CSV", records)


def commands() -> None:
    """Whole commands on the demo's tables, each in a new process, reports included."""
    lines = (
        "--help",
        "fit demo-machines.csv --event failure --ignore cause --out fit",
        "predict fit/model.json demo-machines.csv --out risks.csv",
        "compare --source demo-survey.csv --target demo-customers.csv --outcome spend --out shift",
        "presence --presence demo-customers.csv --background demo-survey.csv --ignore spend",
    )
    with tempfile.TemporaryDirectory() as folder:

        def run(line: str) -> None:
            program = Path(sys.executable).with_name("rareratio")
            subprocess.run([program, *line.split()], cwd=folder, capture_output=True, check=True)

        run("demo --out .")
        seconds, _ = race({line.split()[0]: partial(run, line) for line in lines})
    show("Seconds to answer", [{"rareratio": name, "seconds": s} for name, s in seconds.items()])


if __name__ == "__main__":
    for name in sys.argv[1:] or ("reads", "commands"):
        {"reads": reads, "commands": commands}[name]()
