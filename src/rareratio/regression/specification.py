"""A model as the analyst specifies it: its groups, and its terms beyond the plain columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.numerics.rows import Rows
from rareratio.tables.encoder import Encoder
from rareratio.tables.intake import Data
from rareratio.tables.moments import Moments
from rareratio.tables.schema import Term
from rareratio.terms.added import AddedTerms
from rareratio.terms.formula import Formula, is_written_term
from rareratio.terms.groups import Groups, resolve_groups, without_redundant

#: Knots are placed among so many events, and so many other rows.
_KNOT_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Specification:
    """`rows` hold all the terms, which `whole` lists. The `encoder` makes those not `added`."""

    encoder: Encoder
    whole: Encoder
    added: AddedTerms | None
    groups: Groups
    rows: Rows

    @staticmethod
    def of(
        data: Data, groups: Any, terms: Any, n_clusters: int | None, *, combinations: bool
    ) -> "Specification":
        """With `combinations`, a term that is a combination of others is left out."""
        names, plain = data.encoder.names, data.encoder
        shared = [] if terms is None else [terms] if isinstance(terms, str) else list(terms)
        groups, own = _split(groups, names)
        found, added = resolve_groups(groups, data, n_clusters), None
        formula = Formula.read([*shared, *(text for texts in own for text in texts)], names)
        if formula.terms:
            added = AddedTerms.fit(formula, data.rows.sample(_KNOT_ROWS, _KNOT_ROWS), data.terms)
            found = _joined(found, added, plain, Formula.read(shared, names), own)
            data = _expanded(data, added)
        found, whole = without_redundant(found, data, combinations=combinations)
        return Specification(
            replace(plain, left_out=whole.left_out), whole, added, found, data.rows
        )

    def notes(self) -> tuple[str, ...]:
        """The knots of each spline, and the added terms that were left out."""
        if self.added is None:
            return ()
        columns, notes = dict(zip(self.encoder.names, self.encoder.columns, strict=True)), []
        for spline in self.added.splines:
            column = columns[self.encoder.terms[spline.column].column]
            knots = ", ".join(map(column.shown, spline.knots))
            notes.append(f"spline({column.name}) is a natural cubic spline with knots at {knots}.")
        names = (term.name for term in self.whole.terms[len(self.encoder.terms) :])
        left_out = [f"{n} ({why})" for n in names if (why := self.whole.left_out.get(n))]
        more = f" and {len(left_out) - 4} more" * (len(left_out) > 4)
        return (*notes, *[f"Left out {', '.join(left_out[:4])}{more}."] * bool(left_out))


def _split(groups: Any, names: tuple[str, ...]) -> tuple[Any, list[list[str]]]:
    """Named groups as lists of columns, and the terms that each has written among them."""
    if not isinstance(groups, Mapping):
        return groups, []
    plain, written = {}, []
    for name, entries in groups.items():
        listed: list[Any] = (
            [entries] if np.isscalar(entries) else [] if entries is None else list(entries)
        )
        written.append([entry for entry in listed if is_written_term(entry, names)])
        plain[name] = [entry for entry in listed if not is_written_term(entry, names)]
        plain[name] += Formula.read(written[-1], names).columns
    return plain, written


def _joined(
    groups: Groups, added: AddedTerms, encoder: Encoder, shared: Formula, own: list[list[str]]
) -> Groups:
    """A `shared` term joins each group that has all its columns."""
    factors, members = list(map(frozenset, added.factors(encoder.terms))), []
    for k, row in enumerate(groups.members):
        columns = {encoder.terms[j].column for j in np.flatnonzero(row)}
        terms = [term for term in shared.terms if all(f.column in columns for f in term)]
        terms += Formula.read(own[k] if own else [], encoder.names).terms
        members.append([term in set(map(frozenset, terms)) for term in factors])
    if not (used := np.any(members, axis=0)).all():
        name = ":".join(map(str, added.factors(encoder.terms)[used.argmin()]))
        raise InputError(f"No group has all the columns of {name!r}. List the term in a group.")
    return replace(groups, members=np.hstack([groups.members, members]))


def _expanded(data: Data, added: AddedTerms) -> Data:
    rows, count = data.rows.map(added.expand, keep=True, same_totals=True), len(data.terms)
    moments = rows.sum(lambda block: Moments.of_block(replace(block, x=block.x[:, count:])))
    labels = (":".join(map(str, term)) for term in added.factors(data.terms))
    spreads = np.where(moments.constant, 0.0, moments.sd).tolist()
    new = zip(added.names(data.terms), labels, moments.mean.tolist(), spreads, strict=True)
    terms = (Term(name, label, "number", mean, sd) for name, label, mean, sd in new)
    return replace(data, encoder=replace(data.encoder, terms=(*data.terms, *terms)), rows=rows)
