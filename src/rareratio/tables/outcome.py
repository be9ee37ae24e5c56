"""Binary labels: which two there are, and which of them is the event."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Mask
from rareratio.tables.values import level_name

_NO_AND_YES = [("0", "1"), ("-1", "1"), ("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t")]
_TRIALS = " If it counts events, or is their share, pass the counts as y, and trials= beside it."


@dataclass(frozen=True, eq=False)
class Outcome:
    """The two labels in sorted order, and the position of the one that marks the event.

    They came from a `column`, if its name is known. If that had more than two values, they say
    whether it held this `value`.
    """

    classes: Any
    position: int
    column: str | None = None
    value: str | None = None

    @property
    def label(self) -> Any:
        return self.classes.tolist()[self.position]

    def marks(self, y: Any) -> Mask:
        """Which rows are events. Labels other than the two are an error."""
        labels = read_labels(y)
        event, other = (labels == self.classes[k] for k in (self.position, 1 - self.position))
        if not (event | other).all():
            strangers = dict.fromkeys(labels[~(event | other)].tolist())
            raise InputError(
                f"y holds {listing(strangers)}; the labels are {listing(self.classes)}."
            )
        return event


def read_labels(y: Any, n_rows: int | None = None) -> Any:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError(f"y must be the labels, not a column's name: pass table[{y!r}].")
    labels = y if type(y) is np.ndarray else np.asarray(y)
    if labels.ndim > 1 and labels.shape[1:] != (1,):
        raise InputError(
            f"y should be a 1d array of labels, but its shape is {labels.shape}. To give a ratio "
            "two samples, use fit_samples(target=..., source=...)."
        )
    if labels.ndim != 1 or labels.dtype.kind == "c":
        from sklearn.utils.validation import column_or_1d  # slow, and Dask workers do without it

        labels = column_or_1d(labels, warn=True)
    if n_rows is not None and len(labels) != n_rows:
        raise InputError(f"y has {len(labels):,} values, but X has {n_rows:,} rows.")
    if labels.dtype.kind in "fO":
        absent = ~np.isfinite(labels) if labels.dtype.kind == "f" else _absent(labels)
        if absent.any():
            row = int(absent.argmax())
            raise InputError(
                f"y is missing or not finite in {absent.sum():,} rows, first in row {row} "
                f"({labels[row]}). Leave those rows out."
            )
    return labels


def _absent(labels: Any) -> Mask:
    gaps = {id(value) for value in set(labels.tolist()) if level_name(value) is None}
    return np.array([id(value) in gaps for value in labels] if gaps else [], bool)


def label_weights(labels: Any, weight: Array | None) -> dict[Any, float]:
    """The total weight of each label. Beyond two labels, only the first few are listed."""
    totals: dict[Any, float] = {}
    waiting = np.ones(len(labels), bool)
    while waiting.any() and len(totals) < 10:
        first = int(waiting.argmax())
        same = labels == labels[first]
        totals[labels[first]] = float(np.count_nonzero(same) if weight is None else weight @ same)
        waiting &= ~same
    return totals


def two_classes(totals: dict[Any, float]) -> Any:
    """The two labels, sorted."""
    if len(totals) > 2:
        totals = {label: weight for label, weight in totals.items() if weight}
    found = sorted(totals, key=lambda label: (isinstance(label, str), label))
    if len(found) > 2:
        fractions = any(isinstance(v, float | np.floating) and v % 1 for v in found)
        kind = "continuous" if fractions else "multiclass"
        raise InputError(
            f"Only binary classification is supported. The outcome is {kind}: it has the values "
            f"{listing(found[:8])}{' and more' * (len(found) > 8)}. Recode it to two values."
            + _TRIALS
            * all(isinstance(v, Real) and float(v) >= 0 for v in found)
        )
    if not any(totals.values()):
        raise InputError("Every sample weight is zero; at least one must be positive.")
    if len(present := [label for label in found if totals[label] > 0]) < 2:
        raise InputError(
            f"The outcome has only one class, {listing(present)}: a fit needs both events and "
            "non-events."
        )
    mixed = isinstance(found[0], str) != isinstance(found[1], str)
    return np.array(found, dtype=object if mixed else None)


def position_of(label: Any, classes: Any, argument: str) -> int:
    names = [level_name(value) for value in classes.tolist()]
    if level_name(label) not in names:
        raise InputError(f"{argument}={label!r} is not among the labels {listing(classes)}.")
    return names.index(level_name(label))


def event_outcome(totals: dict[Any, float], event: Any) -> Outcome:
    """The event is the named label; or True, 1 or yes; or else the rarer label."""
    classes = two_classes(totals)
    if event is not None:
        return Outcome(classes, position_of(event, classes, "event"))
    names = [str(level_name(value)).strip().casefold() for value in classes.tolist()]
    for no, yes in _NO_AND_YES:
        if set(names) == {no, yes}:
            return Outcome(classes, names.index(yes))
    return Outcome(classes, int(totals[classes[1]] <= totals[classes[0]]))


def target_outcome(totals: dict[Any, float], target_label: Any) -> Outcome:
    """The target is the named label, or else the larger number."""
    classes = two_classes(totals)
    if target_label is not None:
        return Outcome(classes, position_of(target_label, classes, "target_label"))
    if classes.dtype.kind not in "fiub":
        raise InputError(
            f"The labels {listing(classes)} do not say which sample is the target. "
            "Name it with target_label=."
        )
    return Outcome(classes, 1)
