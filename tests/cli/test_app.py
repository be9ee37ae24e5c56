import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import rareratio as rr
from rareratio.cli.jobs import simulated


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("fit absent.csv --event failed", 1, "no file absent.csv"),
        ("fit pumps.csv --event faild", 1, "Did you mean 'failed'"),
        ("fit pumps.csv --event failed --ignore waer", 1, "Did you mean 'wear'"),
        ("fit calm.csv --event failed", 1, "holds only 0"),
        ("fit pumps.csv --event wear", 1, "should hold two values"),
        ("fit pumps.csv --event failed --event-value 2", 1, "has no '2'"),
        ("fit pumps.csv --event failed --weights heat", 1, "row 3 of pumps.csv has -0.132"),
        ("fit pumps.csv --event failed --prevalence 2", 1, "--prevalence must be"),
        ("fit pumps.csv --event failed --groups heat", 1, "NAME=COLUMN"),
        ("fit pumps.csv --event failed --columns failed", 1, "No column"),
        ("fit pumps.csv --event failed --out hot.csv/x", 1, "a file is in the way"),
        ("fit pumps.csv --event failed --scheduler here", 1, "needs a table in Parquet"),
        ("fit . --event failed", 1, "no Parquet files"),
        ("compare --source pumps.csv --target hot.csv", 1, "hot.csv lacks 'failed'"),
        ("compare --source weights.csv --target hot.csv --out .", 1, "overwrite an input"),
        ("predict pumps.csv hot.csv --out out.csv", 1, "not a rareratio model"),
        ("predict model.json hot.csv --out ./hot.csv", 1, "overwrite an input"),
        ("predict model.json hot.csv --out out.xlsx", 1, "Name a .csv"),
        ("fit pumps.csv", 2, "--event"),
        ("fit pumps.csv --event failed --folds 1", 2, "at least 2"),
        ("fitt", 2, "fit"),
    ],
)
def test_a_mistake_gets_one_line_and_an_exit_code(run, pumps, command, code, cause):
    pumps.with_columns(failed=0).write_csv("calm.csv")
    pumps.write_csv("weights.csv")
    before = sorted(Path().iterdir())
    done = run(command)
    assert (done.code, done.out, done.err.count("\n")) == (code, "", 1)
    assert cause in done.err
    assert sorted(Path().iterdir()) == before


def test_ctrl_c_stops_quietly_and_leaves_the_old_results(run, pumps, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    Path("model.json").write_text("old")
    monkeypatch.setattr(rr.DetectableClassifierCV, "fit", interrupted)
    done = run("fit pumps.csv --event failed --out .")
    assert (done.code, done.err) == (130, "Interrupted.\n")
    assert Path("model.json").read_text() == "old"


def test_names_cannot_steer_the_terminal(run, pumps):
    pumps.rename({"heat": "\x1b[31m[bold]熱", "serial": "\x1b[2J"}).write_csv("pumps.csv")
    done = run("fit pumps.csv --event failed --groups 1 --folds 0")
    assert "\\x1b[31m[bold]熱" in done.out
    assert "\x1b" not in done.out + done.err


def test_a_name_typed_under_an_ascii_locale_is_found(run, pumps):
    pumps.rename({"failed": "故障"}).write_csv("pumps.csv")
    typed = "故障".encode().decode("ascii", "surrogateescape")
    assert "故障 = 1" in run("fit pumps.csv --groups 1 --folds 0 --event", typed).out


def test_help_has_examples_and_loads_nothing_heavy():
    code = (
        "import sys; from rareratio.cli import main; main(['--help']); main(['fit', '--help']);"
        "assert not {'numpy', 'polars', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "rareratio fit machines.csv" in done.stdout


def test_the_demo_finds_its_three_causes_and_ends_with_its_reports(run):
    done = run("demo")
    found = " ".join(done.out.partition("The true causes")[0].split())
    for cause in simulated.CAUSES.values():
        assert cause in found or " and ".join(cause.split(" and ")[::-1]) in found
    reports = [Path(line.strip()) for line in done.out.splitlines()[-3:]]
    assert [(path.name, path.is_file()) for path in reports] == [("report.html", True)] * 3
    assert float(done.out.partition("with that truth:")[2].split()[0]) > 0.95
    assert pl.read_csv(reports[1].with_name("weights.csv"))["weight"].mean() == pytest.approx(1)


def test_a_missing_openmp_runtime_gets_one_line_with_the_remedy(run, monkeypatch):
    class Broken:
        def find_spec(self, name, *_):
            if name == "lightgbm":
                raise OSError("dlopen(lib_lightgbm.dylib): Library not loaded: libomp.dylib")

    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(sys, "meta_path", [Broken(), *sys.meta_path])
    for seed, name in enumerate(["a.csv", "b.csv"]):
        simulated.customers(200, younger=bool(seed), seed=seed).write_csv(name)
    done = run("compare --source a.csv --target b.csv")
    assert done.code == 1
    assert "brew install libomp" in done.err.splitlines()[-1]
