"""Recorded causes of some of the events, each of which becomes a named component."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.numerics.losses import MASKED
from rareratio.numerics.rows import Block, Rows
from rareratio.tables.notation import has_no_value, plain_word, tidy
from rareratio.tables.values import Labels
from rareratio.terms.groups import MOST_GROUPS
from rareratio.theory.model import DetectableModel
from rareratio.theory.predictors import LogSumExp

_UNKNOWN = {"unknown", "undetermined", "masked", "missing", "not recorded"}
ASSUMPTION = (
    "Whether an event's cause is recorded may depend on its columns, but is assumed not to depend "
    "on the cause itself."
)


@dataclass(frozen=True, eq=False)
class Causes:
    """The causes' `names`, and for each row its cause's position there, or `MASKED`."""

    names: tuple[str, ...]
    codes: Array

    @staticmethod
    def read(cause: Any, groups: Any = None) -> "Causes":
        """If `groups` have names, those are the causes. Otherwise the commonest comes first."""
        values = np.asarray(cause, dtype=object if isinstance(cause, list | tuple) else None)
        if values.ndim != 1:
            raise InputError(f"cause must have a label or a gap for each row; got {cause!r:.40}.")
        labels = Labels.of(values)
        levels = _spelt_alike(labels)
        counts: dict[str | None, int] = {}
        for level, count in zip(levels, np.bincount(labels.codes), strict=False):
            counts[level] = counts.get(level, 0) + int(count)
        found = sorted(filter(None, counts), key=lambda name: (-counts[name], name))
        names = tuple(map(str, groups)) if isinstance(groups, Mapping | tuple) else tuple(found)
        if set(names) != set(found) and len(found) > 1:
            raise InputError(
                f"Each group must be named for a cause. The groups are {listing(names)}, and the "
                f"causes {listing(found)}."
            )
        if not 2 <= len(found) <= MOST_GROUPS:
            held = f"only {listing(found)}" if len(found) == 1 else f"{len(found):,}"
            raise InputError(f"There must be 2 to {MOST_GROUPS} recorded causes; found {held}.")
        place = np.array([MASKED if level is None else names.index(level) for level in levels])
        return Causes(names, place[labels.codes] / 1.0)

    def check(self, rows: Rows, model: DetectableModel) -> None:
        """The chance of a cause is its share of the pooled score, which only LogSumExp defines."""
        if not isinstance(model.combine, LogSumExp) or model.hard_maximum:
            raise InputError(
                "Recorded causes need combine=None, or LogSumExp with a finite tau. For "
                "independent causes, use link='cloglog'."
            )
        others, events = rows.sum(partial(_tally, len(self.names)))
        if others.any():
            names = [name for name, weight in zip(self.names, others, strict=True) if weight]
            raise InputError(
                f"Some rows without the event have a cause: {listing(names)}. Leave it empty there."
            )
        if not events.all():
            raise InputError(f"The events of {self.names[events.argmin()]!r} all have no weight.")

    def groups(self, groups: Any, columns: Sequence[str]) -> Mapping[str, Any]:
        """Unless the groups are named, each cause may use every column."""
        if isinstance(groups, Mapping):
            return groups
        if groups not in (1, len(self.names)):
            raise InputError(
                f"The {len(self.names)} causes are the components. Leave out groups={groups!r}, "
                "or map each cause to its columns."
            )
        return dict.fromkeys(self.names, columns)


def _spelt_alike(labels: Labels) -> list[str | None]:
    """Each level in its commonest spelling, or None if it says that the cause is not known."""
    words = [plain_word(tidy(level or "")) for level in labels.levels]
    order = np.argsort(np.bincount(labels.codes, minlength=len(words)), kind="stable")
    spelling = {words[k]: tidy(labels.levels[k] or "") for k in order}
    return [None if has_no_value(word) or word in _UNKNOWN else spelling[word] for word in words]


def _tally(count: int, block: Block) -> Array:
    known = block["cause"] != MASKED
    place = block.event[known] * count + block["cause"][known].astype(np.intp)
    return np.bincount(place, block.weights[known], 2 * count).reshape(2, count) / 1.0
