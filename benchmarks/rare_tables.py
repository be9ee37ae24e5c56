"""Public tables with a rare outcome, and the folds on which models are compared."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from benchmarks import harness

# The outcome, and the columns that leak it or identify a row.
_TABLES = {
    "ai4i": ("failure", ["TWF", "HDF", "PWF", "OSF", "RNF"]),
    "churn": ("churn", ["state", "area_code", "^.*_charge$"]),
    "ctg": ("pathologic", ["pattern", "recording"]),
    "thyroid": ("dysfunction", ["cause"]),
    "shuttle": ("valve", ["state"]),
    "satellite": ("damp", ["cover"]),
    "caravan": ("Purchase", []),
    "flchain": ("death5", ["cause"]),
    "nki70": ("event", ["time", "Diam", "N", "ER", "Grade", "Age"]),
}
NAMES = tuple(_TABLES)


@dataclass(frozen=True)
class RareTable:
    X: pl.DataFrame
    y: Any
    groups: Any = None

    def folds(self, seed: int = 0) -> Iterator[tuple[Any, Any]]:
        splitter = StratifiedKFold if self.groups is None else StratifiedGroupKFold
        return splitter(5, shuffle=True, random_state=seed).split(self.y, self.y, self.groups)


def load(name: str) -> RareTable:
    outcome, dropped = _TABLES[name]
    table = harness.table(name)
    if name == "shuttle":  # every event, and every sixth other row
        y = table[outcome].to_numpy()
        table = table[np.sort(np.append(np.flatnonzero(y), np.flatnonzero(y == 0)[::6]))]
    groups = table["recording"].to_numpy() if name == "ctg" else None
    return RareTable(table.select(pl.exclude(outcome, *dropped)), table[outcome].to_numpy(), groups)
