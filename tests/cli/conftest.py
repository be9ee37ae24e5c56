import json
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from rareratio.cli import main
from rareratio.report.page import Chart


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder. Charts are slow, and the reports' own tests draw them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Chart, "as_address", lambda chart: "data:,")

    def run(words, *more):
        code = main([*words.split(), *map(str, more)])
        return Run(code, *capsys.readouterr())

    return run


@pytest.fixture
def pumps(tmp_path):
    """pumps.csv, where the log-odds of failure are -3 + 1.5 heat + (line is B); and hot.csv."""
    rng = np.random.default_rng(0)
    heat, line = rng.normal(size=1_500).round(3), rng.choice(["A", "B"], 1_500)
    table = pl.DataFrame(
        {
            "serial": [f"{at:05}" for at in range(1_500)],
            "heat": heat,
            "wear": rng.uniform(size=1_500).round(2),
            "line": line,
            "failed": (rng.logistic(size=1_500) < -3 + 1.5 * heat + (line == "B")).astype(int),
        }
    )
    table.write_csv(tmp_path / "pumps.csv")
    table[:600].with_columns(pl.col("heat") + 0.7).drop("failed").write_csv(tmp_path / "hot.csv")
    return table
