"""Saved models: identical after loading, open for ever, and never a traceback."""

import inspect
import json
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

import rareratio as rr
from rareratio import copulas, links, predictors
from rareratio.files import format, models
from rareratio.theory.combiner import Combiner
from tests.files.examples import EXAMPLES, GOLDEN, answers, data, fitted, predictions

pytestmark = pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")

GOLDEN_FILES = sorted(GOLDEN.glob("format-*/*.model.json"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_loaded_model_is_the_saved_one(name, path):
    model, (rows, _) = fitted(name), data()
    rr.save(model, path)
    loaded = rr.load(path)
    assert type(loaded) is type(model)
    np.testing.assert_array_equal(predictions(loaded, rows), predictions(model, rows))
    found, expected = (answers(each, rows[:20]) for each in (loaded, model))
    assert found == {name: value for name, value in expected.items() if name != "weights_"}
    first = path.read_bytes()
    rr.save(loaded, path)
    assert path.read_bytes() == first


def assert_holds(found, expected, where="answers"):
    """Everything expected is there. Another processor may round the last digits differently."""
    if isinstance(expected, dict):
        assert where == "answers" or found.keys() == expected.keys(), where
        for key, value in expected.items():
            assert key in found, f"{where} lacks {key}"
            assert_holds(found[key], value, f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for position, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{where}[{position}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-12), where
    else:
        assert found == expected, where


@pytest.mark.parametrize("file", GOLDEN_FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_golden_file_opens_whole_and_saves_again(file, path):
    expected = json.loads(file.with_name(file.name.replace(".model.", ".expected.")).read_text())
    rows = rr.read_table(GOLDEN / "rows.csv")
    assert_holds(answers(rr.load(file), rows), expected)
    rr.save(rr.load(file), path)
    assert json.loads(path.read_text())["version"] == models.VERSION
    expected.pop("weights_", None)  # one number for each training row, which no file may hold
    assert_holds(answers(rr.load(path), rows), expected)


def test_every_public_estimator_has_a_golden_file():
    public = [getattr(rr, name) for name in rr.__all__]
    estimators = {c.__name__ for c in public if inspect.isclass(c) and issubclass(c, BaseEstimator)}
    saved = {json.loads(file.read_text())["model"].get("estimator") for file in GOLDEN_FILES}
    assert len(estimators) >= 12
    assert estimators <= saved


def test_every_link_and_combiner_can_be_saved_unless_it_holds_a_function():
    hold_functions = {"QuasiLinear", "Custom", "Archimedean", "ExtremeValue"}
    classes = [
        c for m in (links, predictors, copulas) for c in vars(m).values() if inspect.isclass(c)
    ]
    wanted = {
        c.__name__
        for c in classes
        if issubclass(c, links.Link | Combiner) and not inspect.isabstract(c)
    }
    assert len(wanted) > 20
    assert wanted - hold_functions <= format.FAMILIES.keys()


def keys_of(layout):
    for key, (_, inner) in layout.keys.items():
        yield key
        yield from keys_of(inner) if inner else ()


def test_the_manual_explains_every_part_and_key():
    page = (Path(__file__).parents[2] / "docs/model-format.md").read_text()
    tagged = format.PARTS | format.BLOCKS
    names = {
        *tagged,
        *(key for layout in [format.FITTED, *tagged.values()] for key in keys_of(layout)),
    }
    assert names - set(re.findall(r"`([^`\n]+)`", page)) == set()


@pytest.mark.parametrize(
    "value",
    [
        (1, [2.5, None], {"a": True, 3: "東"}),
        [np.inf, -0.0, 5e-324, np.float32(0.1), np.int8(3)],
        np.asfortranarray(np.arange(6000.0).reshape(2, -1) / 7),
        np.array([[np.nan, -np.inf]], np.float32),
        np.array(["no", "yes"]),
        np.array([1, "a", None], object),
        np.array(["2024-01-02"], "datetime64[D]"),
        np.empty((0, 3), bool),
        np.array([2**64 - 1], np.uint64),
        copulas.NestedGumbel(1.5, 2.0, blocks=[[0, 1]]),
        predictors.LogSumExp(np.inf),
    ],
)
def test_values_come_back_exactly(value):
    back = format.read(json.loads(json.dumps(format.write(value), allow_nan=False)))
    assert repr(back) == repr(value)
    np.testing.assert_equal(back, value)


def test_only_a_model_that_keeps_rows_says_so(path):
    with pytest.warns(rr.RareRatioWarning, match="contains training rows"):
        rr.save(fitted("ULSIF"), path)
    with warnings.catch_warnings(action="error"):
        rr.save(fitted("DetectableClassifier"), path)


def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(path):
    class Mine(rr.DetectableClassifier):
        pass

    own = predictors.Custom(lambda z: np.logaddexp.reduce(z, axis=1))
    path.write_text("old")
    for model, cause in [
        (rr.DetectableClassifier(combine=own).fit(*data()), "your own function"),
        (rr.ClassifierRatio(LogisticRegression()).fit(*data()), "a LogisticRegression"),
        (Mine().fit(*data()), "a Mine"),
        (rr.DetectableClassifier(), "not fitted"),
        ("model.json", "got a str"),
    ]:
        with pytest.raises(rr.InputError, match=cause):
            rr.save(model, path)
    assert path.read_text() == "old"


def test_a_splitter_does_not_stop_a_model_from_being_saved(path):
    model = rr.DetectableClassifierCV(cv=StratifiedKFold(2)).fit(
        data()[0].select("heat"), data()[1]
    )
    with pytest.warns(rr.RareRatioWarning, match="without its cv="):
        rr.save(model, path)
    np.testing.assert_array_equal(rr.load(path).coef_, model.coef_)


def resealed(text):
    document = json.loads(text)
    return json.dumps(document | {"sha256": models.checksum(document["model"])})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "a,b\n1,2\n", "not a rareratio model"),
        (lambda text: '{"learner": {}}', "not a rareratio model"),
        (lambda text: "[" * 100_000, "not a rareratio model"),
        (lambda text: text.replace('"version":2', '"version":3'), "format 3.*Upgrade"),
        (lambda text: text.replace("0.0", "0.1", 1), "checksum"),
        (lambda text: resealed(text.replace('"Logit"', '"os.system"')), "'os.system'.*lacks"),
        (lambda text: resealed(text.replace('"DetectableClassifier"', '"load"')), "'load'.*lacks"),
        (lambda text: resealed(text.replace('"slopes"', '"fit"')), "'fit'.*lacks"),
        (lambda text: resealed(text.replace('"slopes"', '"alpha"')), "damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error(damage, cause, path):
    rr.save(fitted("DetectableClassifier"), path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(rr.InputError, match=cause):
        rr.load(path)


def test_indentation_and_windows_line_ends_do_no_harm(path):
    rr.save(fitted("DetectableClassifier"), path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), "utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(rr.load(path).coef_, fitted("DetectableClassifier").coef_)


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    name=st.sampled_from(["DetectableClassifier-copula", "LogisticRatio", "KLIEP", "MaxEnt"]),
    turns=st.lists(st.integers(0, 99), min_size=2, max_size=12),
    junk=st.sampled_from(
        [None, -1, 1e300, "text", [], {}, [[]], {"family": "Logit"}, {"tuple": []}]
    ),
)
def test_any_change_gives_a_working_model_or_a_clear_error(name, turns, junk, path):
    rr.save(fitted(name), path)
    document = json.loads(path.read_text())
    parent, key = document, "model"
    for turn in turns:
        if isinstance(node := parent[key], dict | list) and node:
            parent, key = (
                node,
                [*(node if isinstance(node, dict) else range(len(node)))][turn % len(node)],
            )
    parent[key] = junk
    path.write_text(resealed(json.dumps(document)))
    try:
        outcome = len(predictions(rr.load(path), data()[0][:5])) == 5
    except rr.InputError as error:
        outcome = "\n" not in str(error)
    assert outcome
