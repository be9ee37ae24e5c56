"""Write made-up tables, and run the real commands on them."""

import shlex
from pathlib import Path

from rareratio.cli.jobs import compare, fit, simulated
from rareratio.cli.options.compare import Weighting
from rareratio.cli.options.fit import AUTOMATIC
from rareratio.cli.options.shared import ALL_COLUMNS, AS_FOUND, Columns, Output
from rareratio.cli.output import results_folder
from rareratio.files.writing import write_table


def run(out: Path | None) -> None:
    """Carry out ``rareratio demo``."""
    folder = results_folder(out, "demo", ["demo-machines.csv"], [])
    _failures(folder / "demo-machines.csv", folder / "fit")
    _spending(folder / "demo-survey.csv", folder / "demo-customers.csv", folder / "compare")
    print("\nOpen the two reports in a browser:")
    for name in ("fit", "compare"):
        print(f"  {(folder / name / 'report.html').resolve()}")


def _failures(path: Path, out: Path) -> None:
    machines = simulated.machines()
    write_table(path, [machines])
    print("1. Machines fail in three ways. Can a fit find them, without being told the causes?")
    _show("fit", path, "--event", "failure", "--ignore", "cause", "--out", out)
    fit.run(path, "failure", AUTOMATIC, Columns(ignore=("cause",)), Output(out=out), AS_FOUND)
    print("\nThe true causes:")
    causes = machines.filter(failure=1)["cause"].to_list()
    for cause, columns in simulated.CAUSES.items():
        print(f"  {cause}, from {columns} ({causes.count(cause) / len(causes):.0%})")


def _spending(source: Path, target: Path, out: Path) -> None:
    customers = simulated.customers(3_000, younger=True, seed=2)
    write_table(source, [simulated.customers(5_000, younger=False, seed=1)])
    write_table(target, [customers.drop("spend")])
    print("\n2. A survey reached the wrong mix of people. What do the real customers spend?")
    _show("compare", "--source", source, "--target", target, "--outcome", "spend", "--out", out)
    weighting = Weighting(outcome=("spend",))
    compare.run([source, target], weighting, ALL_COLUMNS, Output(out=out), AS_FOUND)
    truth = customers["spend"].to_numpy().mean()
    print(f"\nThe true mean of spend, which the command never saw: {truth:.1f}")


def _show(*words: object) -> None:
    print(f"\n$ rareratio {shlex.join(map(str, words))}\n", flush=True)
