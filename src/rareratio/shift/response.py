"""Weights for missing values: the rows that have one stand in for like rows that do not."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rareratio.base.errors import warn
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Mask
from rareratio.shift.outcome_model import fit_chances, modelled_rows
from rareratio.shift.pair import Pair, PerRow
from rareratio.shift.values import Values

#: No row stands for more than 50, which is also where a region counts as uncovered.
LEAST_CHANCE = 0.02
#: The share of a target that may be of such rows without a warning.
_MOST_SILENT = 0.05


@dataclass(frozen=True, eq=False)
class Response:
    """The `chance` that a row's value is known, and each row's `factor`: 0, or 1 over that."""

    factor: PerRow = 1.0
    chance: Callable[[Array], Array] | None = None

    @staticmethod
    def of(pair: Pair, values: Values) -> "Response":
        """This takes values to be missing at random, given the columns."""
        if not values.n_missing:
            return Response()
        side = values.side
        rows = modelled_rows(pair, side.related(side.carrying(outcome=values.known)))
        terms = [pair.terms[j] for j in pair.modelled]
        _, predict = fit_chances(rows.x[:, pair.modelled], terms, rows)
        chance = partial(_of_columns, predict, pair.modelled)
        return Response(values.known / np.maximum(side.each(chance), LEAST_CHANCE), chance)

    def silent(self, x: Array) -> Mask:
        """Which of these rows are of a kind that next to never has a value."""
        return np.zeros(x.shape[0], bool) if self.chance is None else self.chance(x) < LEAST_CHANCE


def warn_of_silence(chance: Array, weights: Array) -> None:
    """From the `chance` that each of the target's rows has its outcome."""
    if (share := np.average(chance < LEAST_CHANCE, weights=weights)) > _MOST_SILENT:
        text = (
            f"{share:.0%} of the target is of a kind that next to never has its outcome. Those "
            "rows are taken to be as expected, so a drift among them would go unseen."
        )
        warn(Finding("missing outcomes", text))


def _of_columns(predict: Callable[[Array], Array], columns: list[int], x: Array) -> Array:
    return predict(x[:, columns])
