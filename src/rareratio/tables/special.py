"""Values that are not what they seem: codes like -9999, and one number rounded in two ways.

A sample and the columns' ends mostly show that there are none. Only a suspicion costs a pass.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rareratio.base.types import Array, Indices, Mask
from rareratio.tables.moments import ends_of
from rareratio.tables.schema import FEWEST_ROWS, LARGEST_CODE, Column, is_same

#: At one end of a column, as in 996 to 999.
_MOST_CODES = 4
#: A column of fewer other values holds grades or doses, whose steps can be of any size.
_FEWEST_VALUES = 20
_TAIL = _MOST_CODES + _FEWEST_VALUES
#: A value that occurs r times as often as its neighbours must lie this / r reaches further.
_DOUBT = 20
#: A value that looks like the others, in its sign and its digits, may be a real cluster up to here.
_REAL_REACHES = 4
#: Nines, the limits of integer types, and as days 1900-01-01 and 9999-12-31.
_CUSTOMARY = re.compile(
    r"-?(9+[789](\.9+)?|777+|888+|255|3276[78]|65535|214748364[78]|1e\+20)|-9|-25567|2932896"
)
_FEWEST_SAMPLED, _MOST_SAMPLED = 75, 1_500
_STEPS = np.arange(_MOST_SAMPLED) * (5**0.5 - 1) / 2 % 1
#: By chance one step in a hundred is a hundred times shorter than usual. So many are not chance.
_TWINS = 0.05


@dataclass(frozen=True, eq=False)
class Cleaning:
    """Rounds the numeric `columns` that need it, and turns their special values into gaps."""

    columns: Sequence[Column]

    @cached_property
    def _codes(self) -> list[tuple[int, float]]:
        return [(j, code) for j, column in enumerate(self.columns) for code in column.special]

    @cached_property
    def _rounded(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.rounded]

    @cached_property
    def is_needed(self) -> bool:
        return bool(self._codes or self._rounded)

    @cached_property
    def marks(self) -> list[tuple[Column, str | None]]:
        """What a row can be marked for: a gap in each column, and then each special value."""
        codes = [(self.columns[j], self.columns[j].shown(code)) for j, code in self._codes]
        return [*((column, None) for column in self.columns), *codes]

    def __call__(self, x: Array) -> tuple[Array, Mask]:
        """The cleaned numbers, and each row's `marks`."""
        marks = [np.isnan(x)]
        if not self.is_needed:
            return x, marks[0]
        x = x.astype(float)
        for j, code in self._codes:
            marks.append(is_same(x[:, j], code))
            x[marks[-1], j] = np.nan
        x[:, self._rounded] = single(x[:, self._rounded])
        return x, np.column_stack(marks)


def single(x: Array) -> Array:
    """Numbers of any size, rounded to the digits of single precision."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(fraction.astype(np.float32).astype(float), exponent)


def sampled_rows(labels: Any, weight: Array | None) -> Indices:
    """Rows from all over each label's rows. Of a table and its copy, they are the same ones."""
    kept = None if weight is None else np.flatnonzero(weight)
    own = labels if kept is None else labels[kept]
    first, size = own == own[0], min(max(len(own) // 150, _FEWEST_SAMPLED), _MOST_SAMPLED)
    sides = np.flatnonzero(first), np.flatnonzero(~first)
    rows = np.concatenate([side[spread(len(side), size)] for side in sides])
    return rows if kept is None else kept[rows]


def spread(n_rows: int, size: int) -> Indices:
    """Steps of the golden ratio cover any order evenly, and fall in step with no pattern."""
    return np.arange(n_rows) if n_rows <= size else (_STEPS[:size] * n_rows).astype(np.intp)


def _sorted(x: Array) -> Array:
    """Each column sorted by itself, with its gaps last."""
    x = x.T.astype(float, order="C")
    x[np.abs(x) > LARGEST_CODE] = np.nan
    x.sort()
    return x.T


def rounded_twice(sample: Array) -> list[int]:
    """The sorted columns that hold numbers in two roundings, like 36.6 and 36.599998.

    Such twins are equal in single precision, and far closer than the column's other values are.
    One pair is enough if it is plainly a number and its rounding.
    """
    steps, found = sample[1:] - sample[:-1], []
    for j in np.flatnonzero(((steps > 0) & (steps < 2e-7 * np.abs(sample[1:]))).any(axis=0)):
        values = np.unique(sample[:, j][~np.isnan(sample[:, j])])
        own, whole = np.diff(values), values % 1 == 0
        twins = (np.diff(single(values)) == 0) & ~(whole[1:] & whole[:-1])
        usual = np.inf if twins.all() else np.median(own[~twins])
        in_small_sets = twins.sum() <= 2 * (1 + (~twins).sum())
        twins &= own < usual / 100
        exact = single(values) == values
        plain = twins & (exact[1:] | exact[:-1] | (own < 1e-14 * np.abs(values[1:])))
        if in_small_sets and (plain.any() or twins.mean() > _TWINS):
            found.append(int(j))
    return found


def inspected(
    column: Callable[[int], Column],
    some: Array,
    ends: Array,
    tally: Callable[[Callable[..., Any]], Any],
) -> dict[str, Column]:
    """The numeric columns that have special values or need rounding, from `some` rows.

    `column` gives what is known of each by its position. `tally` sums a function of some numbers,
    and of how often each row counts, over the whole table.
    """
    sample = _sorted(some)
    twice = map(column, rounded_twice(sample))
    found = {own.name: replace(own, rounded=True) for own in twice if own.type == "number"}
    outward = {(j, sign): np.sort(sign * sample[:, j]) for j, sign in _suspects(sample, ends)}
    if not outward:
        return found
    distinct = {key: np.unique(values[~np.isnan(values)]) for key, values in outward.items()}
    fences = {key: own[-_TAIL] if len(own) >= _TAIL else -np.inf for key, own in distinct.items()}
    for (j, sign), tail in zip(outward, tally(partial(_tails, fences)), strict=True):
        values, counts = np.array(sorted(tail.items(), reverse=True)[:_TAIL]).T
        codes = _codes(values, counts, outward[j, sign], sign, column(j))
        for code in (sign * codes + 0.0).tolist():
            own = found.get(column(j).name, column(j))
            if not is_same(np.array(own.special), code).any():
                found[own.name] = replace(own, special=(*own.special, code))
    return found


def plain_values(parts: Sequence[Array], kind: str) -> list[Array]:
    """One column of several tables, in one rounding, and with gaps for its special values."""
    x, column = np.concatenate(parts)[:, None], Column("", kind)
    x[np.abs(x) > LARGEST_CODE], some = np.nan, x[spread(len(x), _MOST_SAMPLED)]
    found = inspected(lambda _: column, some, ends_of(x), lambda f: f(x, np.ones(len(x))))
    cleaned = Cleaning([found.get("", column)])(x)[0][:, 0]
    return np.split(cleaned, np.cumsum([len(part) for part in parts[:-1]], dtype=int))


def _suspects(sample: Array, ends: Array) -> list[tuple[int, int]]:
    """The columns, each with a side as -1 or 1, whose outermost values may be codes.

    A code is a short number or a repeated one, and a wide gap parts it from the rest.
    """
    with np.errstate(all="ignore"):
        scale = 10.0 ** (5 - np.floor(np.log10(np.abs(ends))))
        short = (ends % 1 == 0) | (np.abs(np.round(ends * scale) / scale / ends - 1) < 1e-7)
    repeated = (sample[3:] == sample[:-3]).any(axis=0)
    (chosen,) = np.nonzero((short.any(axis=0) | repeated) & (ends[0] < ends[1]))
    if not len(chosen):
        return []
    x = np.vstack([ends[:1, chosen], sample[:, chosen], ends[1:, chosen]])
    x = np.sort(np.hstack([-x, x]), axis=0)
    steps = x[1:] - x[:-1]
    reach = x[:-1] - x[3 * np.arange(len(steps)) // 4]
    least = np.fmin.reduce(steps, where=steps > 0, initial=np.inf)
    outer = np.cumsum(steps[::-1] > 0, axis=0)[::-1] <= _MOST_CODES
    (found,) = np.nonzero(((steps > np.maximum(reach, 2 * least)) & outer).any(axis=0))
    return [(chosen[k % len(chosen)], -1 if k < len(chosen) else 1) for k in found]


def _tails(fences: dict[tuple[int, int], float], x: Array, counts: Array) -> tuple[Any, ...]:
    """For each column and side, how often its outermost values occur. They are turned outward."""
    tails = []
    for (j, sign), fence in fences.items():
        outward = np.multiply(x[:, j], sign, dtype=float)
        (rows,) = np.nonzero(outward >= fence)
        rows = rows[(counts[rows] > 0) & (np.abs(outward[rows]) < LARGEST_CODE)]
        values, places = np.unique(outward[rows], return_inverse=True)
        pairs = zip(values[-_TAIL:], np.bincount(places, counts[rows])[-_TAIL:], strict=True)
        tails.append(Counter(dict(pairs)))
    return tuple(tails)


def _codes(values: Array, counts: Array, sample: Array, sign: int, column: Column) -> Array:
    """The codes among the outermost values, which are in falling order.

    They are repeated, or customary like -9999, and the gap to the other values is wider than the
    reach of those beyond their quartile. The fewer their rows, the wider it must be.
    """
    zero = (values == 0) & (column.type != "date")
    customary = np.array([is_customary(sign * value) for value in values])
    # A customary code is as telling as a repeated value, unless it is alone and could be measured.
    telling = customary & ((counts > 1) | (sign * values < 0) | (values > 1e30))
    # One person's value is repeated too if all rows are, but then so are its neighbours.
    short = np.array([float(f"{value:.3g}") == value for value in values])
    may_be = (
        customary | (counts >= FEWEST_ROWS) & (short | (counts > 2 * np.median(counts)))
    ) & ~zero
    for k in range(min(_MOST_CODES, len(values) - 2), 0, -1):
        rest, is_usual = values[k:], customary[:k].all()
        if not may_be[:k].all() or (len(rest) < _FEWEST_VALUES and not is_usual):
            continue
        quartile = np.quantile(np.append(sample[sample <= rest[0]], rest[-1]), 0.75)
        reach = rest[0] - min(quartile, rest[:4][-1])
        repeats = max(
            counts[:k].max() / np.median(counts[k:]),
            FEWEST_ROWS if telling[:k].any() and is_usual else 1,
        )
        gap = values[k - 1] - rest[0]
        least = 1 if is_usual or values[k - 1] > 0 >= rest[0] else _REAL_REACHES
        if gap > reach * (least + _DOUBT / repeats) and not is_same(rest[:1], values[k - 1]).any():
            return values[:k]
    return values[:0]


def is_customary(value: float) -> bool:
    """Whether a number is one of those that often stand for a gap."""
    digits = f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e15 else f"{value:.6g}"
    return abs(value) > 1e30 or bool(_CUSTOMARY.fullmatch(digits))
