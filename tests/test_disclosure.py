"""No default model gives a row, a cell or a name away, in its file or in its report."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import rareratio as rr
from rareratio.cli import main
from rareratio.files.codec import decode

DEFAULTS = [
    rr.DetectableClassifier,
    rr.DetectableClassifierCV,
    rr.DensityRatio,
    rr.LogisticRatio,
    rr.PointProcess,
]
pytestmark = pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")


def people(visits):
    """Salary, age and BMI, with an outcome that draws in curves, kernels and trees."""
    rng = np.random.default_rng(0)
    x = np.column_stack(
        [rng.lognormal(10, 0.5, 240), rng.normal(50, 9, 240), rng.normal(26, 4, 240)]
    )
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    y = rng.logistic(size=240) < 2 - 1.5 * (z**2).sum(axis=1) + 2 * z[:, 1] * z[:, 2]
    return x.repeat(visits, axis=0), y.repeat(visits)


def leaves(model, path):
    """Every array and every float in the saved file."""
    rr.save(model, path)

    def walk(value):
        if isinstance(value, dict | list | tuple):
            for item in value.values() if isinstance(value, dict) else value:
                yield from walk(item)
        elif (
            isinstance(value, float | np.ndarray | np.floating)
            and np.asarray(value).dtype.kind == "f"
        ):
            yield np.asarray(value, float)

    def plain(node):
        return {key: decode(item, plain) for key, item in node.items()}

    return list(walk(decode(json.loads(path.read_text())["model"], plain)))


def rows_among(points, x):
    """How many people the points are, on the columns' standard scale or on that of their logs.

    Points that are rows keep their ratios to them, so the scale of each column is searched for.
    """
    found = 0
    for plain in (x, np.column_stack([np.log(x[:, 0]), x[:, 1:]])):
        scores = np.unique((plain - plain.mean(axis=0)) / plain.std(axis=0), axis=0)
        guess = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)
        for _ in range(40):
            nearest = scores[cdist(guess, scores).argmin(axis=1)]
            lines = (np.polyfit(guess[:, j], nearest[:, j], 1) for j in range(3))
            guess = np.column_stack([np.polyval(line, guess[:, j]) for j, line in enumerate(lines)])
        found = max(found, int((cdist(guess, scores).min(axis=0) < 0.01).sum()))
    return found


def recovered(arrays, x):
    tables = [
        a
        for a in arrays
        if a.ndim == 2 and a.shape[1] == 3 and len(a) >= 20 and a.std(axis=0).all()
    ]
    return max((rows_among(table, x) for table in tables), default=0)


@pytest.mark.parametrize("visits", [1, 4, 12])
@pytest.mark.parametrize("kind", [*DEFAULTS, rr.MaxEnt])
def test_no_row_can_be_recovered(kind, visits, tmp_path):
    x, y = people(visits)
    model = kind().fit(x, y)
    with warnings.catch_warnings(action="error"):
        arrays = leaves(model, tmp_path / "model.json")
    assert recovered(arrays, x) == 0
    stored = np.concatenate([array.ravel() for array in arrays])
    cells = np.isclose(x.reshape(-1, 1), stored[np.abs(stored) > 5], rtol=1e-11, atol=0).any(axis=1)
    # As maxnet does, MaxEnt clamps each column to its exact range.
    assert len(np.unique(x.ravel()[cells])) == (6 if kind is rr.MaxEnt else 0)


def test_the_search_for_rows_finds_those_of_a_kernel_estimator(tmp_path):
    x, y = people(4)
    with pytest.warns(rr.RareRatioWarning, match="contains training rows"):
        arrays = leaves(rr.ULSIF(bandwidth=x.std(axis=0)).fit(x, y), tmp_path / "model.json")
    assert recovered(arrays, x) > 50


def patients(visits, *, lasting):
    """A `lasting` illness shows at every visit. Otherwise only the age ties a patient's rows."""
    rng = np.random.default_rng(0)
    patient = np.arange(120).repeat(visits)
    ill = (rng.random(120) < 0.15)[patient] if lasting else rng.random(len(patient)) < 0.15
    table = {
        "patient": [f"Name{k}" for k in patient],
        "pressure": rng.normal(120, 10, len(patient)),
    }
    return pl.DataFrame(
        table | ({} if lasting else {"age": rng.integers(20, 90, 120)[patient]}) | {"y": ill}
    )


@pytest.mark.parametrize(("visits", "lasting"), [(3, False), (4, True), (9, True), (9, False)])
def test_a_report_names_no_patient(visits, lasting, tmp_path, capsys):
    patients(visits, lasting=lasting).write_csv(tmp_path / "t.csv")
    assert (
        main(
            ["fit", str(tmp_path / "t.csv"), "--event", "y", "--folds", "0", "--out", str(tmp_path)]
        )
        == 0
    )
    assert "looks like a --cluster" in capsys.readouterr().err
    for name in ("report.html", "model.json"):
        assert "Name1" not in (tmp_path / name).read_text()


@pytest.mark.parametrize("rare", [["astronaut"], ["astronaut", "spy", "king"] * 4])
@pytest.mark.parametrize("command", ["fit", "compare", "presence"])
def test_rare_levels_are_neither_stored_nor_printed(rare, command, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    job = np.append(rare, rng.choice(["clerk", "nurse", "driver"], 600))
    y = np.isin(job, rare) | (rng.random(len(job)) < np.where(job == "nurse", 0.5, 0.1))
    table = pl.DataFrame({"job": job, "y": y})
    for name, part in {
        "t": table,
        "a": table.filter(y).drop("y"),
        "b": table.filter(~y).drop("y"),
    }.items():
        part.write_csv(f"{name}.csv")
    arguments = {
        "fit": "t.csv --event y",
        "compare": "--source b.csv --target a.csv",
        "presence": "--presence a.csv --background b.csv",
    }
    assert main([command, *arguments[command].split(), "--out", "."]) == 0
    texts = [
        *capsys.readouterr(),
        *((tmp_path / n).read_text() for n in ("report.html", "model.json")),
    ]
    assert not any("astronaut" in text for text in texts)
    assert "nurse" in texts[-1]


def test_a_specified_model_keeps_its_levels_and_a_default_one_pools_them():
    rng = np.random.default_rng(0)
    job = np.append(np.repeat([f"rare {k}" for k in range(15)], 4), rng.choice(["a", "b"], 900))
    table, y = pl.DataFrame({"job": job}), rng.random(960) < np.where(np.arange(960) < 60, 0.6, 0.1)
    assert "job=rare 3" in rr.DetectableClassifier().fit(table, y).term_names_
    model = rr.DetectableClassifierCV().fit(table, y)
    with warnings.catch_warnings(action="error"):
        assert model.predict_risk(table)[:60] == pytest.approx(0.55, abs=0.15)
    with pytest.warns(rr.RareRatioWarning, match="'new' in 50 rows.*rare levels"):
        model.predict_risk(pl.DataFrame({"job": ["new"] * 50}))


@pytest.mark.parametrize("rows", ["visits", "copies", "counts", "on Dask"])
def test_one_person_with_many_rows_is_still_one_person(rows, tmp_path):
    rng = np.random.default_rng(0)
    job, income = rng.choice(["clerk", "nurse"], 300).astype("U20"), rng.normal(3e4, 3e3, 300)
    job[0], job[1:7], income[0] = "archbishop", "baker", 5_000_000
    each = np.arange(300).repeat(1 if rows == "counts" else 6)
    X, y = pl.DataFrame({"job": job, "income": income})[each], (rng.random(300) < 0.3)[each]
    given = {"sample_weight": np.full(300, 6)} if rows == "counts" else {}
    if rows in ("visits", "on Dask"):
        X, given = X.with_columns(pulse=rng.normal(size=len(X))), {"groups": each}
    if rows == "on Dask":
        X = pytest.importorskip("dask.dataframe").from_pandas(X.to_pandas(), npartitions=2)
    with warnings.catch_warnings(action="error", category=rr.RareRatioWarning):
        model = rr.DetectableClassifierCV(weight_type="counts").fit(X, y, **given)
    rr.save(model, tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert [word in text for word in ("baker", "archbishop", "5000000")] == [True, False, False]


def test_a_level_of_a_few_large_sites_is_kept():
    site = np.arange(2_400) // 80
    X = pl.DataFrame({"region": np.array(["east", "north", "south"])[np.digitize(site, [2, 15])]})
    model = rr.DetectableClassifierCV().fit(X, np.arange(2_400) % 5 == 0, groups=site)
    assert "east" in model.encoder_.columns[0].levels
