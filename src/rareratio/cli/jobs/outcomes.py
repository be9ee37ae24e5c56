"""The outcomes, events and risks that ``compare`` reads, and what it answers with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.cli.inputs import read_alike
from rareratio.cli.jobs.event import read_event
from rareratio.cli.jobs.per_row import read_risks
from rareratio.cli.options.compare import Weighting
from rareratio.cli.output import Log
from rareratio.files.tables import TableFile
from rareratio.report.targets import Answers
from rareratio.shift.gap import Gap
from rareratio.shift.means import TargetMean
from rareratio.tables.schema import POOLED


@dataclass(frozen=True, eq=False)
class Questions:
    """Each outcome's values in the source and, if it has them, in the target.

    `model` holds the arguments of `performance`, for the `event` in words.
    """

    outcomes: dict[str, list[Any]]
    by: str | None
    model: dict[str, Any]
    event: str

    @staticmethod
    def read(files: Sequence[TableFile], options: Weighting, log: Log) -> "Questions":
        if (options.event is None) != (options.risk is None):
            raise InputError("--event and --risk go together. For an event's rate, use --outcome.")
        if options.by and not options.outcome:
            raise InputError("--by needs an --outcome to estimate.")
        outcomes = {
            files[0].find(name): list(map(_as_values, _in_each(files, name, log)))
            for name in options.outcome
        }
        by = options.by and files[0].find(options.by)
        if options.event is None or options.risk is None:
            return Questions(outcomes, by, {}, "")
        words, events = _read_events(files, options.event, options.event_value, log)
        model: dict[str, Any] = dict(zip(("outcome", "target_outcome"), events, strict=False))
        for name, file in zip(("source_risk", "target_risk"), files, strict=True):
            model[name] = read_risks(file, options.risk, log)
        return Questions(outcomes, by, model | {"threshold": options.threshold}, words)

    @property
    def has_target_outcomes(self) -> bool:
        return "target_outcome" in self.model or any(len(own) > 1 for own in self.outcomes.values())

    def answered(self, weighted: Any) -> Answers:
        """By a comparison, or by a raking if there is one table."""
        found = Answers(event=self.event)
        means, details, gaps = found.means, found.details, found.gaps
        for name, (source, *target) in self.outcomes.items():
            try:
                mean = weighted.mean(source)
            except InputError as error:
                raise InputError(f"For the outcome {name!r}: " + error.text) from None
            if isinstance(mean, TargetMean):
                means[name] = mean
                if target:
                    gaps[name] = weighted.gap(source, target[0])
            else:
                details |= {f"{name} = {level}": share for level, share in mean.items()}
                if target:
                    gaps |= _gaps_of_shares(weighted, name, list(mean), source, target[0])
            for key, part in weighted.mean(source, by=self.by).items() if self.by else ():
                group, what = (key[0], f"{name} = {key[1]}") if type(key) is tuple else (key, name)
                details[f"{what}, where {self.by} is {group}"] = part
        performance = weighted.performance(**self.model) if self.model else None
        return replace(found, performance=performance)


def _gaps_of_shares(comparison: Any, name: str, levels: list[str], *sides: Any) -> dict[str, Gap]:
    """Their intervals hold together, so that many levels raise no more false alarms than two."""
    level, named = 1 - 0.05 / (1 if len(levels) == 2 else len(levels)), set(levels) - {POOLED}

    def has(own: str, values: Any) -> list[bool | None]:
        return [None if v is None else (v if v in named else POOLED) == own for v in values]

    return {
        f"{name} = {own}": comparison.gap(*(has(own, side) for side in sides), level=level)
        for own in levels
    }


def _in_each(files: Sequence[TableFile], name: str, log: Log) -> list[pl.Series]:
    """A column of the source, and of the target if that has any values in it."""
    holders = [files[0], *(file for file in files[1:] if file.spelling_of(name))]
    frames = read_alike([file.whole_column(name) for file in holders], [name], {}, log)
    source, *target = (frame.fill_nan(None).to_series() for frame in frames)
    if source.dtype.is_temporal():
        raise InputError(f"The outcome {name!r} must hold numbers or labels, and not dates.")
    return [source, *(own for own in target if own.count())]


def _as_values(column: pl.Series) -> Any:
    is_number = column.dtype.is_numeric() or column.dtype == pl.Boolean
    return column.cast(pl.Float64 if is_number else pl.String).to_numpy()


class _Unheard(Log):
    def note(self, *notes: str) -> None:
        """Rows with no outcome are weighted for here, so a note that they are left out is wrong."""


def _read_events(
    files: Sequence[TableFile], name: str, value: str | None, log: Log
) -> tuple[str, list[Array]]:
    """The event in words, and for each table that has outcomes 1, 0, or NaN for none."""
    event = read_event(files[0], name, value, _Unheard())
    read = _in_each(files, name, log)
    source, *target = columns = list(map(_as_values, read))
    is_text, gaps = source.dtype == object, [own.is_null().to_numpy() for own in read]
    if target and (new := set(target[0][~gaps[1]]) - set(source[~gaps[0]])) and event.is_binary:
        raise InputError(
            f"In {files[1].label}, {name!r} holds {listing(sorted(new))}, which the source does "
            "not. Write outcomes alike in both, and leave unknown ones empty."
        )
    marks = (own == (str(event.value) if is_text else event.value) for own in columns)
    return event.words, [np.where(gap, np.nan, own) for gap, own in zip(gaps, marks, strict=True)]
