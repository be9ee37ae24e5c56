"""Tables with a rare outcome from the shared folder, two of them with recorded causes."""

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


def single_causes(name: str) -> tuple[Any, Any]:
    """The events with exactly one known cause, and that cause. Low and high power count apart."""
    table = harness.table(name)
    events = table[_TABLES[name][0]].to_numpy() == 1
    if name == "thyroid":
        return np.flatnonzero(events), table["cause"].to_numpy()[events]
    modes = table.select("TWF", "HDF", "PWF", "OSF").to_numpy()
    watts = (table["torque"] * table["speed"]).to_numpy() * np.pi / 30
    cause = np.where(modes[:, 2] & (watts < 3_500), 4, modes.argmax(axis=1))
    rows = np.flatnonzero(events & (modes.sum(axis=1) == 1))
    return rows, cause[rows]
