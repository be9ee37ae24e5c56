"""Terms that add nothing: constants, duplicates, and combinations of earlier terms."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import lapack

from rareratio.base.types import Array, Mask
from rareratio.numerics.gram import Selection
from rareratio.numerics.newton import MOST_NEWTON_COEFFICIENTS
from rareratio.numerics.rows import Block, Rows
from rareratio.numerics.scaling import Scaling
from rareratio.tables.schema import Term

#: A term is a combination of others if they leave less than this share of its variance.
_UNEXPLAINED = 1e-11


def redundant_terms(
    rows: Rows, terms: Sequence[Term], scaling: Scaling, among: Mask, *, combinations: bool
) -> dict[int, str]:
    """The reason to leave out each redundant term `among` the given ones. Earlier terms stay.

    A preview of the rows mostly shows that there are none; only a suspicion costs a pass.
    """
    constant = among & np.array([term.sd == 0 for term in terms], bool)
    reasons = dict.fromkeys(np.flatnonzero(constant).tolist(), "constant")
    (positions,) = np.nonzero(among & ~constant)
    if len(positions) < 2:
        return reasons
    if combinations and len(positions) < min(len(rows) - 1, MOST_NEWTON_COEFFICIENTS):
        gram = Selection(np.append(True, among & ~constant)[None], scaling).weighted_gram
        if _is_regular(gram(rows.preview(max(500, 8 * len(positions))))):
            return reasons
        whole = rows.sum(gram)
        found = {} if _is_regular(whole) else _combinations(whole)
    else:
        sketch = partial(_sketch, scaling)
        if not _duplicates(sketch(rows.preview(1_000))[:, positions]):
            return reasons
        found = _duplicates(rows.sum(sketch)[:, positions])
    for position, others in found.items():
        names = [terms[positions[other]].name for other in others]
        listed = ", ".join(names[:4]) + (" and others" if len(names) > 4 else "")
        relation = "duplicate of" if len(names) == 1 else "collinear with"
        reasons[int(positions[position])] = f"{relation} {listed}"
    return reasons


def _is_regular(gram: Array) -> bool:
    factor, failed = lapack.dpotrf(gram, lower=True)
    return not failed and bool((factor.diagonal() ** 2 > 1e-7 * gram.diagonal()).all())


def _combinations(gram: Array) -> dict[int, list[int]]:
    """Cholesky in the given order, skipping each term that the earlier ones explain."""
    gram = gram[1:, 1:] / gram[0, 0]
    factor, kept, found = np.zeros_like(gram), list[int](), {}
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > _UNEXPLAINED:
            factor[j:, j] = rest / np.sqrt(rest[0])
            kept.append(j)
        else:
            share = lapack.dtrtrs(factor[np.ix_(kept, kept)], factor[j, kept], lower=True, trans=1)
            found[j] = [kept[k] for k in np.flatnonzero(np.abs(share[0]) > 1e-5)]
    return found


def _sketch(scaling: Scaling, block: Block) -> Array:
    """Two random projections of each standardised term. Duplicates share both, up to sign."""
    directions = np.random.default_rng([1, *block.key]).normal(size=(2, len(block)))
    sums = np.column_stack([directions.sum(axis=1), directions @ block.x])
    return scaling.gradient(sums)[:, 1:]


def _duplicates(sketch: Array) -> dict[int, list[int]]:
    sizes = np.abs(sketch)
    order = np.argsort(sizes[0], kind="stable")
    close = (np.abs(np.diff(sizes[:, order])) <= 1e-9 * sizes.mean()).all(axis=0)
    runs = np.split(order, np.flatnonzero(~close) + 1) if close.any() else []
    return {int(j): [int(run.min())] for run in runs for j in run if j != run.min()}
