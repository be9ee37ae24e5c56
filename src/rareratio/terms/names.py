"""Names for the blocks of a basis, and a formula and a unit for each of their terms."""

from collections.abc import Sequence

import numpy as np

from rareratio.numerics.scaling import Scaling
from rareratio.tables.schema import Column, Term, level_term_name
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import Bumps, Curve, Levels, Product, TermBlock, sides
from rareratio.terms.warps import shifted_name

#: The name for the many columns of a sparse table that share a block.
OTHER_COLUMNS = "(other columns)"


def columns_read(block: TermBlock, terms: Sequence[Term]) -> tuple[str, ...]:
    """The table's columns that a block reads."""
    if block.kind == "sparse":
        return (OTHER_COLUMNS,)
    return tuple(dict.fromkeys(terms[min(side)].column for side in sorted(sides(block))))


def block_names(basis: Basis, terms: Sequence[Term]) -> list[str]:
    warped = _warped_names(basis, terms)

    def name(block: TermBlock) -> str:
        if isinstance(block, Product):
            return _product_name(block, [warped[j] for j in block.columns])
        if isinstance(block, Bumps):
            return f"kernel(width {1 / np.linalg.norm(block.stretch):.2g})"
        if isinstance(block, Curve):
            return f"{block.kind}({warped[block.columns[0]]})"
        read = ", ".join(columns_read(block, terms))
        return read if isinstance(block, Levels) else f"{block.kind}({read})"

    return list(map(name, basis.blocks))


def named_terms(
    basis: Basis, terms: Sequence[Term], columns: Sequence[Column] = ()
) -> tuple[tuple[str, ...], Scaling]:
    """A formula for each term, and the scaling that gives coefficients per unit of the formula.

    The `columns` tell the names of reference levels. The terms of curves are just numbered.
    """
    standard, warped, names = basis.standard, _warped_names(basis, terms), list[str]()
    centre, scale = np.zeros(basis.n_terms), np.ones(basis.n_terms)
    for block, span, name in zip(basis.blocks, basis.spans, block_names(basis, terms), strict=True):
        j = block.columns[0]
        if block.kind == "linear":
            centre[span], scale[span] = standard.centre[j], standard.scale[j]
            names.append(name)
        elif isinstance(block, Product):
            unit = standard.scale[list(block.columns)].prod()
            centre[span], scale[span] = block.centre * unit, block.scale * unit
            parts = [
                shifted_name(warped[i], standard.centre[i], bracket=True) for i in block.columns
            ]
            names.append(_product_name(block, parts))
        elif isinstance(block, Curve) and block.kind == "step":
            low, high = block.knots * standard.scale[j] + standard.centre[j]
            centre[span], scale[span] = (low + high) / 2, (high - low) / 2
            digits = 6 + int(np.log10(max(abs(low), abs(high)) / (high - low) + 1))
            names.append(f"{warped[j]} from {low:.{digits}g} to {high:.{digits}g}")
        elif isinstance(block, Levels):
            own = [terms[i] for i in block.columns]
            names += [term.name for term in own] + [_reference(own, columns)] * block.reference
            scale[span] = 1.0 if block.values is None else 1 / block.values.diagonal()
        else:
            names += [f"{name}[{k}]" for k in range(block.size)]
    return tuple(names), Scaling(centre, scale)


def _warped_names(basis: Basis, terms: Sequence[Term]) -> list[str]:
    return [warp.name(term.name) for warp, term in zip(basis.standard.warps, terms, strict=True)]


def _product_name(block: Product, parts: Sequence[str]) -> str:
    return f"{parts[0]}^2" if block.kind == "square" else " * ".join(parts)


def _reference(own: Sequence[Term], columns: Sequence[Column]) -> str:
    levels = next((c.levels for c in columns if c.name == own[0].column), ())
    rest = set(levels) - {term.level for term in own}
    return level_term_name(own[0].column, rest.pop() if len(rest) == 1 else "(the rest)")
