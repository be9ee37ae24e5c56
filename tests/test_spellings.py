"""A model that is fitted to one spelling of a table reads any rows of another, or says why not."""

import csv
import datetime as dt
import gzip
import json
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import rareratio as rr
from rareratio.cli import main
from rareratio.report.events import EventReport
from rareratio.report.page import Page

pytestmark = pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
N_ROWS = 240
LAWS = {
    "km": lambda rng: rng.integers(rng.choice([0, 200]), 9_000, N_ROWS),
    "load": lambda rng: rng.lognormal(rng.choice([0, 5]), 1, N_ROWS).round(rng.choice([1, 3])),
    "mass": lambda rng: rng.normal(70, 10, N_ROWS).round(1),
    "rate": lambda rng: rng.integers(rng.choice([0, 10]), 300, N_ROWS) / 1_000,
    "wind": lambda rng: np.where(rng.random(N_ROWS) < 0.1, -9999, rng.integers(20, 160, N_ROWS)),
    "born": lambda rng: np.datetime64("1950-01-01") + rng.integers(0, 20_000, N_ROWS),
    "smokes": lambda rng: rng.random(N_ROWS) < 0.4,
    "system": lambda rng: rng.choice(["10.0", "8.1", "Vista", "Köln"], N_ROWS),
    "postcode": lambda rng: rng.choice(["02134", "10001", "94110"], N_ROWS),
}
CHOICES = {
    "kind": [",", ";", "\t", "|", " ", "gz", "xlsx", "parquet", "dta", "frame", "frame of text"],
    "mark": [".", ","],
    "grouped": [False, True],
    "mass": ["", " kg"],
    "percent": [False, True],
    "date": ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"],
    "truths": [("No", "Yes"), ("false", "true"), ("FALSE", "TRUE"), ("0", "1")],
    "gap": ["", "NA", "null", "#N/A"],
    "encoding": ["utf-8", "utf-8-sig", "utf-16", "cp1252"],
}


def random_table(rng):
    names = rng.choice(list(LAWS), rng.integers(2, 6), replace=False).tolist()
    table = pl.DataFrame({name: LAWS[name](rng) for name in names})
    gaps = (pl.when(pl.Series(rng.random(N_ROWS) > rng.choice([0, 0.15]))).then(n) for n in names)
    ranks = table.select(pl.sum_horizontal(pl.all().rank() / N_ROWS - 0.5)).to_series().to_numpy()
    return table.select(gaps), rng.logistic(size=N_ROWS) < 2 * ranks - 1


@dataclass
class Spelling:
    said: dict

    @staticmethod
    def drawn(rng, **fixed):
        return Spelling({k: own[rng.integers(len(own))] for k, own in CHOICES.items()} | fixed)

    def cell(self, name, value):
        said = self.said
        if value is None or isinstance(value, str):
            return said["gap"] if value is None else value
        if isinstance(value, bool | dt.date):
            return said["truths"][value] if name == "smokes" else value.strftime(said["date"])
        percent = name == "rate" and said["percent"]
        text = (
            format(round(100 * value, 6) if percent else value, ",")
            if said["grouped"]
            else str(round(100 * value, 6) if percent else value)
        )
        text = text.translate(str.maketrans(",.", ".,")) if said["mark"] == "," else text
        return text + ("%" if percent else said["mass"] if name == "mass" else "")

    def written(self, table, stem):
        """A frame, or the path of a file."""
        kind, path = self.said["kind"], Path(f"{stem}.txt")
        rows = [[*map(self.cell, table.columns, row)] for row in table.iter_rows()]
        if kind.startswith("frame"):
            return (
                table.to_pandas() if kind == "frame" else pd.DataFrame(rows, columns=table.columns)
            )
        if kind == "parquet":
            table.write_parquet(path)
        elif kind == "dta":
            pytest.importorskip("pyreadstat").write_dta(
                table.cast({pl.Boolean: float}), path := path.with_suffix(".dta")
            )
        elif kind == "xlsx":
            with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
                sheet = book.add_worksheet()
                for at, row in enumerate([table.columns, *table.rows()]):
                    sheet.write_row(at, 0, row)
        else:
            opener = gzip.open if kind == "gz" else open
            with opener(path, "wt", encoding=self.said["encoding"], newline="") as file:
                quoting = csv.QUOTE_ALL if kind == " " else csv.QUOTE_MINIMAL
                writer = csv.writer(file, delimiter=kind.replace("gz", ","), quoting=quoting)
                writer.writerows([table.columns, *rows])
        return path


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command, without its report, and raises its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(EventReport, "page", lambda report: Page("", "", [], [], []))
    monkeypatch.setattr(Page, "html", lambda *_: "")

    def command(line):
        code, (out, err) = main([*line.split(), "--json"]), capsys.readouterr()
        if code:
            raise rr.InputError(err.splitlines()[-1])
        return json.loads(out)

    return command


def fitted(command, spelling, table, y):
    written = spelling.written(table.with_columns(y=y.astype(int)), "train")
    if isinstance(written, Path):
        command(f"fit {written} --event y --groups 1 --folds 0 --out .")
    else:
        rr.save(rr.DetectableClassifier().fit(written.drop(columns="y"), y), "model.json")


def risks(command, spelling, table, *, in_python):
    written = spelling.written(table.with_columns(key=pl.lit("k")), "new")
    if isinstance(written, Path) and not in_python:
        command(f"predict model.json {written} --out risks.parquet")
        return pl.read_parquet("risks.parquet")["probability"].to_numpy()
    return rr.load("model.json").predict_risk(
        rr.read_table(written) if isinstance(written, Path) else written
    )


def is_undecidable(first, second, rows):
    """01/02/1990 alone is read in the order of training, as nothing can tell that it changed."""
    swapped = {first.said["date"], second.said["date"]} == {"%d/%m/%Y", "%m/%d/%Y"}
    return swapped and "born" in rows.columns and (rows["born"].dt.day() <= 12).all()


@pytest.mark.parametrize("seed", range(33))
def test_any_rows_in_any_spelling_get_the_same_risks_or_an_error_that_names_the_column(
    command, seed
):
    rng = np.random.default_rng(seed)
    (table, y), first = random_table(rng), Spelling.drawn(rng, kind=CHOICES["kind"][seed % 11])
    expected = rr.DetectableClassifier().fit(table, y).predict_risk(table)
    try:
        fitted(command, first, table, y)
    except rr.InputError as error:
        assert "could mean" in str(error)  # noqa: PT017
        return
    assert risks(command, first, table, in_python=False) == pytest.approx(expected, abs=1e-6)
    for trial in range(8):
        second, rows = Spelling.drawn(rng), rng.choice(N_ROWS, rng.choice([1, 1, 3, 60]))
        in_python = trial % 2 and len(rows) > 3
        if is_undecidable(first, second, table[rows]):
            continue
        try:
            found = risks(command, second, table[rows], in_python=in_python)
        except rr.InputError as error:
            assert any(repr(name) in str(error) for name in table.columns), error  # noqa: PT017
        else:
            assert found == pytest.approx(expected[rows], abs=1e-6), (first, second, table[rows])


@pytest.fixture
def german(command):
    """The risk of a row under a model of cells like 20,0%, 70,0 kg and 8.000."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {name: LAWS[name](rng) for name in ("rate", "mass", "km", "born", "smokes")}
    )
    said = {"mark": ",", "grouped": True, "mass": " kg", "percent": True, "date": "%d/%m/%Y"}
    fitted(
        command,
        Spelling.drawn(rng, kind="\t", truths=("No", "Yes"), **said),
        table,
        rng.random(N_ROWS) < table["rate"].to_numpy(),
    )

    def risk(**changes):
        row = {
            "rate": "20,0%",
            "mass": "70,0 kg",
            "km": "8.000",
            "born": "13/02/1990",
            "smokes": "Yes",
        } | changes
        Path("new.tsv").write_text("\t".join(row) + "\n" + "\t".join(row.values()))
        command("predict model.json new.tsv --out risks.csv")
        return pl.read_csv("risks.csv")["probability"].item()

    return risk


def test_a_model_remembers_how_its_table_was_written(german):
    row = {"rate": 0.2, "mass": 70, "km": 8_000, "born": dt.date(1990, 2, 1), "smokes": True}
    with warnings.catch_warnings(action="error"):
        expected = rr.load("model.json").predict_risk(pl.DataFrame(row)).item()
    for changes in ({}, {"rate": "20%", "mass": "70 kg"}, {"mass": "70", "smokes": "1"}):
        assert german(born="01/02/1990", **changes) == pytest.approx(expected)
    assert german(born="01/02/90") == pytest.approx(expected)


def test_another_unit_or_other_codes_are_an_error_that_names_the_column(german):
    for name, cell in [("rate", "20"), ("mass", "154 lb"), ("km", "5 mi"), ("smokes", "2")]:
        with pytest.raises(rr.InputError, match=rf"'{name}'"):
            german(**{name: cell})
    row = {"rate": 20, "mass": 70, "km": 8_000, "born": dt.date(1990, 2, 1), "smokes": True}
    with pytest.raises(rr.InputError, match=r"'rate' is written without a unit.*'%'"):
        rr.load("model.json").predict_risk(pl.DataFrame(row))


@pytest.mark.parametrize(
    ("trained", "given"), [("MF", [1, 2]), (["no", "yes"], [1, 2]), ("12", ["M", "F"])]
)
def test_numbers_in_place_of_words_or_the_reverse_are_an_error(trained, given):
    model = rr.DetectableClassifier().fit(pl.DataFrame({"v": [*trained] * 30}), [0, 0, 1] * 20)
    with pytest.raises(rr.InputError, match=r"'v' has (numbers|words) such as"):
        model.predict_risk(pl.DataFrame({"v": given}))


def test_two_tables_are_read_by_one_schema(command):
    mass = np.random.default_rng(0).normal(70, 10, 200).round(1)
    for name, unit in [("a", " kg"), ("b", ""), ("c", " lb")]:
        Path(f"{name}.csv").write_text("mass,k\n" + "".join(f"{v}{unit},1\n" for v in mass))
    facts = command("compare --source a.csv --target b.csv --method logistic")["tables"]["balance"]
    assert facts[0]["smd_before"] == 0
    with pytest.raises(rr.InputError, match=r"'mass' is written in 'lb'.*in 'kg'"):
        command("compare --source a.csv --target c.csv")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["NA", *map(str, range(18, 80))], "number"),
        ([f"{k},5 kg" for k in range(40)], "number"),
        ([f"{day}/1/2024" for day in range(1, 32)], "date"),
        ([*map(str, range(10_001, 10_031))], "category"),
        (["136A", *map(str, range(30))], "category"),
        (["1", "2", "3"], "category"),
        (["yes", "no"], "category"),
    ],
)
def test_text_in_a_frame_is_read_as_in_a_file_unless_it_is_text_on_purpose(cells, kind):
    table = pl.DataFrame({"v": cells * 120}).with_row_index("x")
    model = rr.DetectableClassifier().fit(table, np.arange(len(table)) % 7 % 2)
    assert model.encoder_.types["v"] == kind


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
@pytest.mark.parametrize("ages", [[0, *range(2, 50)], range(98)], ids=["a stray", "a century"])
def test_a_model_reads_two_digit_years_as_it_did_in_training(ages):
    first = dt.date.today().year - (102 if len(ages) < 50 else 98)
    born = pl.DataFrame({"born": [dt.date(first + age, 6, 15) for age in ages] * 4})
    text, y = born.select(pl.col("born").dt.strftime("%d-%b-%y")), np.arange(len(born)) % 7 < 2
    expected = rr.DetectableClassifier().fit(born, y).predict_risk(born)
    np.testing.assert_allclose(rr.DetectableClassifier().fit(text, y).predict_risk(text), expected)
