"""Write made-up data, and run the real commands on it."""

import shlex
from pathlib import Path

from rareratio.cli.jobs import compare, fit, predict_map, presence, simulated
from rareratio.cli.options.compare import Weighting
from rareratio.cli.options.fit import AUTOMATIC
from rareratio.cli.options.presence import POINT_PROCESS, Places
from rareratio.cli.options.shared import ALL_COLUMNS, AS_FOUND, Columns, Output
from rareratio.cli.output import results_folder
from rareratio.files.writing import write_table
from rareratio.maps.example import example_island, island
from rareratio.maps.extra import geo, is_installed


def run(out: Path | None) -> None:
    """Carry out ``rareratio demo``."""
    folder = results_folder(out, "demo", ["demo-machines.csv"], [])
    _failures(folder / "demo-machines.csv", folder / "fit")
    _spending(folder / "demo-survey.csv", folder / "demo-customers.csv", folder / "compare")
    stories = ["fit", "compare"]
    if is_installed():
        _plant(folder / "demo-records.csv", folder / "demo-layers", folder / "presence")
        stories.append("presence")
    else:
        print("\nFor a third story, from records to a map: pip install 'rareratio[geo]'")
    print("\nOpen the reports in a browser:")
    for name in stories:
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


def _plant(records: Path, layers: Path, out: Path) -> None:
    from scipy.stats import spearmanr

    write_table(records, [example_island(layers)])
    _, liking = island()
    print("\n3. A plant was recorded 400 times on an island. Where else does it grow?")
    _show(
        "presence",
        "--presence",
        records,
        "--rasters",
        layers,
        "--categorical",
        "soil",
        "--out",
        out,
    )
    places, columns = Places(rasters=(layers,)), Columns(categorical=("soil",))
    presence.run([records], POINT_PROCESS, places, columns, Output(out=out), AS_FOUND)
    _show("predict", out / "model.json", layers, "--out", out / "map.tif")
    predict_map.run(out / "model.json", [layers], out / "map.tif", None, as_json=False)
    with geo().open(out / "map.tif") as file:
        agreement = spearmanr(file.read(1).ravel(), liking.ravel(), nan_policy="omit").statistic
    print("\nThe plant likes heights near 900, much rain and soil 2.")
    print(f"The map's rank correlation with that truth: {agreement:.2f}")


def _show(*words: object) -> None:
    print(f"\n$ rareratio {shlex.join(map(str, words))}\n", flush=True)
