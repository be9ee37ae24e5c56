"""What a command leaves in its folder, also if the folder is reused or the command is stopped."""

import signal
from pathlib import Path

import pytest

from rareratio.cli.jobs import predict

FIT = "fit pumps.csv --event failed --ignore serial --groups 1 --folds 0 --out"
COMPARE = "compare --source pumps.csv --target hot.csv --columns heat --method logistic --out"


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize("out", ["hot.csv/results", "hot.csv", "x" * 300])
def test_a_folder_that_cannot_be_written_is_refused_before_the_table_is_read(run, pumps, out):
    Path("pumps.csv").write_text("")
    assert "Cannot write" in run(FIT, out).err


@pytest.mark.parametrize("edited", [False, True])
def test_a_reused_folder_loses_our_stale_tables_and_nothing_else(run, pumps, edited):
    run(COMPARE, "out")
    Path("out/mine.csv").touch()
    with Path("out/weights.csv").open("a") as file:
        file.write("\n" * edited)
    run(FIT, "out")
    assert names("out") == ["mine.csv", "model.json", "report.html"] + ["weights.csv"] * edited


def test_sigterm_leaves_the_old_file_and_no_partial_one(run, pumps, monkeypatch):
    run(FIT, "out")
    Path("out/risks.csv").write_text("old")
    monkeypatch.setattr(predict, "with_result", lambda *_: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        run("predict out/model.json hot.csv --out out/risks.csv")
    assert names("out") == ["model.json", "report.html", "risks.csv"]
    assert Path("out/risks.csv").read_text() == "old"
