"""What a model knows of its table: each column, and the terms that it is encoded as."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Indices

#: What fewer rows than this have in common, a default model neither stores nor prints.
FEWEST_ROWS = 5
#: The level that stands for all such levels of a category.
POOLED = "(rare levels)"


@dataclass(frozen=True)
class Column:
    """An input column. Its type is number, boolean, date, category or identifier.

    `rare_share` is the share of the training rows whose level was too rare to be listed.
    """

    name: str
    type: str
    missing_rate: float = 0.0
    levels: tuple[str | None, ...] = ()
    rare_share: float = 0.0


@dataclass(frozen=True)
class Term:
    """A column of the encoded matrix. Its kind is number, date, level or missing.

    `mean` also stands in for a missing number, and for the indicators of an unseen level.
    """

    name: str
    column: str
    kind: str
    mean: float
    sd: float
    level: str | None = None

    @property
    def is_indicator(self) -> bool:
        return self.kind in ("level", "missing")


def level_term_name(column: str, level: str | None) -> str:
    """The name of the indicator of a level, or of a gap."""
    return f"{column} missing" if level is None else f"{column}={level}"


def level_groups(terms: Sequence[Term]) -> tuple[Indices, ...]:
    """For each category, the positions of the indicators of its levels."""
    groups: dict[str, list[int]] = {}
    for position, term in enumerate(terms):
        if term.kind == "level":
            groups.setdefault(term.column, []).append(position)
    return tuple(map(np.array, groups.values()))
