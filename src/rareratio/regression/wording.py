"""Each effect of a fitted classifier in words and the user's units, and how much it matters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rareratio.base.types import Array, Matrix
from rareratio.numerics.gram import dense
from rareratio.numerics.rows import Block
from rareratio.regression.effects import effect_table
from rareratio.regression.explanation import parts, path_slopes
from rareratio.regression.record import Record
from rareratio.regression.shapes import FLAT, SLIGHT, amount, of_curve, of_levels, shown
from rareratio.tables.schema import FEWEST_ROWS, Term, level_term_name
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import Curve
from rareratio.terms.names import OTHER_COLUMNS
from rareratio.terms.standard import balanced_weights, by_column

_PLACES = np.linspace(0.005, 0.995, 199)


@dataclass(frozen=True, eq=False)
class Effect:
    """A column, a pair or any trees, and the mean size of its part of the log-odds, as a share.

    For each component it has a `size`, a `shape`, and what `raises` the score: "high torque".
    """

    columns: tuple[str, ...]
    importance: float
    sizes: Array
    shapes: list[str]
    raises: list[str]

    @property
    def name(self) -> str:
        return " & ".join(self.columns) or "(trees)"


def read_effects(record: Record, sample: Block) -> list[Effect]:
    """The effects on these encoded rows, largest first. Events and other rows count equally."""
    x, weights, raw = by_column(sample.x), balanced_weights(sample), record.estimates.raw
    z = record.scores(x, raw, sample.offset)
    slopes = path_slopes(record.loss.model, record.mean_scores(raw)[None], z).T
    by_effect: dict[tuple[str, ...], Array] = {}
    for k, columns, values in parts(record, x, raw):
        by_effect.setdefault(columns, np.zeros(slopes.shape))[k] += values
    if record.tuned and (trees := record.tuned.trees):
        readable = sum(by_effect.values(), np.zeros(slopes.shape))
        by_effect[()] = trees(x) - trees.forest.average - trees.discount * readable
    sizes = {key: weights @ np.abs((slopes * own).sum(axis=0)) for key, own in by_effect.items()}
    reader, effects = _Reader(record, x, weights), []
    for columns in sorted(sizes, key=lambda key: -sizes[key]):
        values = by_effect[columns] - (by_effect[columns] @ weights)[:, None]
        if np.ptp(values, axis=1).max() < FLAT:
            continue
        shapes, raises = map(list, zip(*reader.words(columns, values), strict=True))
        importance = float(sizes[columns] / (sum(sizes.values()) or 1.0))
        effects.append(Effect(columns, importance, np.sqrt(values**2 @ weights), shapes, raises))
    return effects


def leading_words(effects: Sequence[Effect], k: int, most: int = 3) -> list[str]:
    """What raises a component's score: the columns that matter beside the strongest."""
    own = sorted((e for e in effects if e.raises[k]), key=lambda effect: -effect.sizes[k])
    return [effect.raises[k] for effect in own[:most] if effect.sizes[k] > 0.25 * own[0].sizes[k]]


@dataclass(frozen=True, eq=False)
class _Reader:
    record: Record
    x: Matrix
    weights: Array

    def words(self, columns: tuple[str, ...], values: Array) -> list[tuple[str, str]]:
        """For each component, the shape of an effect with these values, and what raises it."""
        if not columns:
            return [("any columns together", "")] + [("", "")] * (len(values) - 1)
        if columns == (OTHER_COLUMNS,):
            return [("many small slopes", "")] * len(values)
        if len(columns) > 2:
            return [("these columns together", "")] * len(values)
        if len(columns) == 2:
            return [(self._of_pair(columns, own), "") for own in values]
        name, encoder = columns[0], self.record.encoder
        if encoder.columns[encoder.names.index(name)].levels:
            table = effect_table(self.record, name, None, None)
            curves = [table[k] for k in self.record.estimates.component_names]
            return [of_levels(name, table.columns["value"], curve) for curve in curves]
        return self._of_number(name, values)

    def _own(self, name: str) -> list[tuple[Term, Array]]:
        terms = enumerate(self.record.encoder.terms)
        return [(t, dense(self.x[:, j : j + 1])[:, 0]) for j, t in terms if t.column == name]

    def _of_number(self, name: str, values: Array) -> list[tuple[str, str]]:
        own = self._own(name)
        flags = [(term, column > 0.5) for term, column in own if term.is_indicator]
        seen = ~np.any([np.zeros(len(self.weights), bool), *(rows for _, rows in flags)], axis=0)
        found = [("", "")] * len(values)
        if not own[0][0].is_indicator and seen.any():
            term, places = own[0][0], _quantiles(own[0][1][seen], self.weights[seen], _PLACES)
            places = self._with_steps(term, places)
            table = effect_table(self.record, name, places, None)
            curves = [table[k] for k in self.record.estimates.component_names]
            found = [
                of_levels(name, ("no", "yes"), curve[[0, -1]])
                if self.record.encoder.types[name] == "boolean"
                else of_curve(term, places, curve)
                for curve in curves
            ]
        for k, effect in enumerate(values):
            words = [found[k][0]]
            for term, rows in flags:
                gap = effect[rows].mean() - effect[seen].mean() if rows.any() and seen.any() else 0
                if abs(gap) > SLIGHT * np.ptp(effect):
                    words.append(f"{amount(gap):+g} if {term.level or 'missing'}")
            found[k] = "; ".join(filter(None, words)), found[k][1]
        return found

    def _with_steps(self, term: Term, places: Array) -> Array:
        """Also the two ends of each of a column's steps, so that the words place it exactly."""
        basis, j = self.record.curves, self.record.encoder.terms.index(term)
        if not isinstance(basis, Basis):
            return places
        ends = [
            basis.standard.original(j, block.knots)
            for block in basis.blocks
            if isinstance(block, Curve) and block.kind == "step" and block.columns == (j,)
        ]
        return np.sort(np.concatenate([places, *ends]).clip(places[0], places[-1]))

    def _of_pair(self, columns: tuple[str, ...], values: Array) -> str:
        """The part of the table where the pair adds most, beyond its columns' own effects."""
        (first, in_first), (second, in_second) = map(self._regions, columns)
        cells = (in_first * self.weights * values) @ in_second.T
        cells /= np.sqrt((in_first * self.weights) @ in_second.T + 1e-300)
        cells[in_first @ in_second.T < 2 * FEWEST_ROWS] = 0.0
        a, b = np.unravel_index(np.abs(cells).round(9).argmax(), cells.shape)
        if not cells[a, b]:
            return ""
        size = amount(np.average(values, weights=in_first[a] * in_second[b] * self.weights))
        return f"{size:+g} more where {first[a]} and {second[b]}"

    def _regions(self, name: str) -> tuple[list[str], Array]:
        """A column's levels, or its low, middle and high values, and the rows in each."""
        own, encoder = self._own(name), self.record.encoder
        regions = {term.name: column > 0.5 for term, column in own if term.is_indicator}
        rest = ~np.any([*regions.values(), 0 * own[0][1]], axis=0)
        (term, column), levels = own[0], encoder.columns[encoder.names.index(name)].levels
        if term.is_indicator:
            others = set(levels) - {term.level for term, _ in own}
            regions[level_term_name(name, others.pop()) if others else f"{name} given"] = rest
        elif len(distinct := np.unique(column[rest])) <= 2:
            regions |= {f"{name}={value:g}": rest & (column == value) for value in distinct}
        else:
            show = partial(shown, term)
            low, high = _quantiles(column[rest], self.weights[rest], np.array([0.25, 0.75]))
            regions[f"{name} <= {show(low)}"] = rest & (column <= low)
            regions[f"{show(low)} < {name} < {show(high)}"] = (
                rest & (low < column) & (column < high)
            )
            regions[f"{name} >= {show(high)}"] = rest & (column >= high)
        return list(regions), np.array(list(regions.values()), float)


def _quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """They stop short of the few outermost rows."""
    order = np.argsort(values, kind="stable")
    at = np.searchsorted(np.cumsum(weights[order]), levels * weights.sum())
    margin = min(FEWEST_ROWS - 1, (len(values) - 1) // 2)
    return values[order[np.clip(at, margin, len(values) - 1 - margin)]]
