"""How far cells lie outside what a model was fitted to.

This is the negative part of MESS, the multivariate environmental similarity surface of Elith,
Kearney and Phillips (2010): the distance beyond the range, in percent of its width, in the layer
where that is greatest.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.types import Array, Indices, TableLike
from rareratio.tables.columns import Reader, Source
from rareratio.tables.notation import level_key
from rareratio.tables.schema import Column

#: A class that training lacked counts as a whole range's width away.
_NEW_CLASS = -100.0


@dataclass(frozen=True, eq=False)
class Experience:
    """The `columns` that a model uses, and the `ranges` of those that are numbers."""

    columns: list[Column]
    ranges: dict[str, tuple[float, float]]

    @staticmethod
    def of(model: Any, reference: TableLike | None = None) -> "Experience":
        """The ranges are those of the `reference` rows, or else those that the model stores."""
        encoder = model.encoder_
        used = {term.column for term in encoder.terms}
        columns = [column for column in encoder.columns if column.name in used]
        numbers = {t.column: j for j, t in enumerate(encoder.terms) if not t.is_indicator}
        if reference is not None:
            reader = Reader(encoder.names, dict.fromkeys(numbers, "number"), encoder.by_name)
            x = reader.read(Source.of(reference)).matrix()
            ends = zip(np.nanmin(x, axis=0), np.nanmax(x, axis=0), strict=True)
            return Experience(columns, dict(zip(numbers, ends, strict=True)))
        if niche := getattr(model, "niche_", None):  # the schema's ranges are rounded, and wider
            return Experience(
                columns, {n: (niche.low[j], niche.high[j]) for n, j in numbers.items()}
            )
        return Experience(columns, {c.name: c.range for c in columns if c.range})

    def outside(self, values: Mapping[str, Array], size: int) -> tuple[Array, Indices]:
        """For each cell its MESS or 0, and the number of the column to blame, from 1, or 0."""
        mess, blamed = np.zeros(size), np.zeros(size, np.intp)
        for number, column in enumerate(self.columns, 1):
            at, own = self._beyond(column, values[column.name])
            worse = own < mess[at]
            mess[at[worse]], blamed[at[worse]] = own[worse], number
        return mess, blamed

    def _beyond(self, column: Column, values: Array) -> tuple[Indices, Array]:
        if column.type == "category":
            known = [
                key for v in column.levels if v and isinstance(key := level_key(v), float | int)
            ]
            (at,) = np.nonzero(np.isin(values, np.array(known, np.int64), invert=True))
            return at, np.full(len(at), _NEW_CLASS)
        low, high = map(float, self.ranges.get(column.name, (-np.inf, np.inf)))
        (at,) = np.nonzero((values < low) | (values > high))
        own = values[at].astype(float)
        return at, 100 * np.minimum(own - low, high - own) / ((high - low) or abs(high) or 1.0)
