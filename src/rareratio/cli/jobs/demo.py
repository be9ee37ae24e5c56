"""Write made-up tables, and run the real commands on them."""

import shlex
from pathlib import Path

from rareratio.cli.compare import Weighting, compare
from rareratio.cli.fit import fit
from rareratio.cli.jobs import simulated
from rareratio.cli.options import Columns, Output
from rareratio.cli.output import results_folder
from rareratio.files.writing import write_table


def run(out: Path | None) -> None:
    """Carry out ``rareratio demo``."""
    folder = results_folder(out, "demo", [], [])
    machines, survey, customers = (
        folder / f"demo-{name}.csv" for name in ("machines", "survey", "customers")
    )
    failures, target = simulated.machines(), simulated.customers(3_000, younger=True, seed=2)
    write_table(machines, [failures])
    write_table(survey, [simulated.customers(5_000, younger=False, seed=1)])
    write_table(customers, [target.drop("spend")])

    print("1. Machines fail in three ways. Can a fit find them, without being told the causes?")
    _show("fit", machines, "--event", "failure", "--ignore", "cause", "--out", folder / "fit")
    fit(
        machines,
        event="failure",
        columns=Columns(ignore=("cause",)),
        output=Output(out=folder / "fit"),
    )
    print("\nThe true causes:")
    causes = failures.filter(failure=1)["cause"].to_list()
    for cause, columns in simulated.CAUSES.items():
        share = causes.count(cause) / len(causes)
        print(f"  {cause}, from {columns} ({share:.0%})")

    print("\n2. A survey reached the wrong mix of people. What do the real customers spend?")
    _show(
        "compare",
        "--source",
        survey,
        "--target",
        customers,
        "--outcome",
        "spend",
        "--out",
        folder / "compare",
    )
    compare(
        source=survey,
        target=customers,
        weighting=Weighting(outcome=("spend",)),
        output=Output(out=folder / "compare"),
    )
    truth = target["spend"].to_numpy().mean()
    print(f"\nThe true mean of spend, which the command never saw: {truth:.1f}")

    print("\nOpen the two reports in a browser:")
    for name in ("fit", "compare"):
        print(f"  {(folder / name / 'report.html').resolve()}")


def _show(*words: object) -> None:
    print(f"\n$ rareratio {shlex.join(map(str, words))}\n", flush=True)
