"""The order of a category's levels, and the level that the others are set against."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.tables.columns import Source, column_positions
from rareratio.tables.encoder import Encoder
from rareratio.tables.schema import Column, Term, indicator
from rareratio.tables.values import level_name


def named_references(reference: Any, names: Sequence[str]) -> dict[str, Any]:
    """The argument ``reference``, by the columns' names."""
    if not isinstance(reference, Mapping):
        raise InputError(f"reference must map columns to levels; got {reference!r}.")
    places = column_positions(list(reference), names, "reference")
    return {names[j]: level for j, level in zip(places, reference.values(), strict=True)}


def known_level(column: Column, value: Any) -> str | None:
    """A category's own spelling of one of its levels."""
    if (level := column.level_for(level_name(value))) not in column.listed:
        raise InputError(f"{column.name!r} has no level {value!r}, only {listing(column.levels)}.")
    return level


def with_references(encoder: Encoder, table: Source, reference: Mapping[str, Any]) -> Encoder:
    """An ordered category keeps its order, and is set against its first level unless told."""
    columns, terms = dict(zip(encoder.names, encoder.columns, strict=True)), list[Term]()
    place = {name: j for j, name in enumerate(encoder.names)}
    for name, run in groupby(encoder.terms, lambda term: term.column):
        column, own = columns[name], list(run)
        order = table.access.order(place[name]) if len(column.levels) > 1 else []
        if order or name in reference:
            rank = {column.level_for(level_name(value)): k for k, value in enumerate(order)}
            levels = sorted(column.levels, key=lambda level: rank.get(level, len(rank)))
            base = known_level(column, reference[name]) if name in reference else levels[0]
            shares = {term.level: term.mean for term in own}
            rest = 1 - sum(shares.values())
            own = [indicator(name, v, shares.get(v, rest)) for v in levels if v != base] or own
            columns[name] = replace(column, levels=tuple(levels))
        terms += own
    return replace(encoder, columns=tuple(columns.values()), terms=tuple(terms))
