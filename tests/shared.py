"""Public data and reference answers, kept in a folder beside the repository."""

import json
import os
from pathlib import Path

import polars as pl
import pytest

FOLDER = Path(__file__).parents[2] / "shared"


def path(name):
    """A shared file. Without it a test skips, except in CI, where it fails."""
    if not FOLDER.is_dir() and not os.environ.get("CI"):
        pytest.skip("needs the ../shared folder of public data and reference answers")
    return FOLDER / name


def table(name):
    return pl.read_csv(path(f"data/{name}.csv.gz"), infer_schema_length=None, null_values="NA")


def reference(name):
    return json.loads(path(f"reference/{name}.json").read_text())
