"""Means and shares that weights are to meet, and the gentlest change of weights that meets them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_number, listing
from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.base.types import Array, Matrix
from rareratio.numerics.functions import LinearScore
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Block, Rows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.shift.pair import shown_level
from rareratio.shift.weights import Weights
from rareratio.tables.columns import column_positions
from rareratio.tables.encoder import Encoder
from rareratio.tables.schema import Column, Term
from rareratio.tables.values import level_name
from rareratio.theory.derivatives import Derivatives

#: A margin is met within this many standard deviations.
_MET = 1e-6
#: This ridge settles collinear margins, and keeps an impossible tilt finite.
_FAINT_RIDGE = 1e-10
#: Published shares are rounded, so they may miss a total of 1 by this much.
_ROUNDING = 0.02


class Margin(NamedTuple):
    """The mean that the term at `position` should have, over rows that none of `gaps` marks.

    In those rows the term holds the `fill`.
    """

    term: Term
    position: int
    wanted: float
    scale: float
    gaps: Sequence[int] = ()
    fill: float = 0.0


class Gauge(NamedTuple):
    """A column for each margin, in which a row with a gap counts as lying at the margin.

    Its `scaling` gives the distances from the margins in standard deviations. That is kept apart
    from `read`, so that indicators can stay sparse.
    """

    read: LinearScore
    scaling: Scaling

    @staticmethod
    def of(margins: Sequence[Margin], width: int) -> "Gauge":
        slopes = sparse.dok_array((width, len(margins)))
        for k, margin in enumerate(margins):
            slopes[margin.position, k] = 1.0
            for gap in margin.gaps:
                slopes[gap, k] = margin.wanted - margin.fill
        wanted, scale = np.reshape([(m.wanted, m.scale) for m in margins], (-1, 2)).T
        centre = wanted * [margin.term.is_indicator for margin in margins]
        return Gauge(LinearScore(centre - wanted, slopes.tocsr()), Scaling(centre, scale))

    def misses(self, rows: Rows) -> Array:
        """The rows' mean distance from each margin."""
        means = rows.sum(lambda block: block.weights @ self.read(block.x)) / rows.totals.weight[0]
        return (means - self.scaling.centre) / self.scaling.scale

    def score(self, coef: Array, x: Matrix) -> Array:
        """An intercept, plus slopes times the distances."""
        raw = self.scaling.to_raw(coef)
        return raw[0] + self.read(x) @ raw[1:]


def read_margins(given: Mapping[Any, Any], encoder: Encoder) -> list[Margin]:
    """From a mean for each numeric column, and each category's shares or counts by level."""
    found: list[Margin] = []
    for key, wanted in given.items():
        name = encoder.names[column_positions([key], encoder.names, "margins")[0]]
        own = {j: term for j, term in enumerate(encoder.terms) if term.column == name}
        if not own:
            raise InputError(
                f"The column {name!r} is empty or names single rows: it has no margin."
            )
        is_category = encoder.types[name] == "category"
        if is_category and not hasattr(wanted, "items"):
            raise InputError(f"{name!r} is a category, so give a share for each of its levels.")
        if hasattr(wanted, "items") and not is_category:
            raise InputError(
                f"{name!r} holds numbers. Give its mean, or list it in " + option("categorical")
            )
        if is_category:
            found += _shares(encoder.columns[encoder.names.index(name)], wanted, own)
        else:
            position, *gaps = own
            mean = check_number(f"The mean of {name!r}", wanted)
            term = own[position]
            found.append(Margin(term, position, mean, term.sd or 1.0, gaps, term.mean))
    return found


def _shares(schema: Column, given: Mapping[Any, Any], own: dict[int, Term]) -> Iterator[Margin]:
    """Levels that are not listed share what is left. Rows with no level count only if listed."""
    name, positions = schema.name, {term.level: j for j, term in own.items()}
    shares = {
        schema.level_for(level_name(level)): check_number(
            f"The share of {name!r} = {level!r}", share, 0
        )
        for level, share in given.items()
    }
    if absent := [level for level, share in shares.items() if share and level not in positions]:
        raise InputError(
            f"The margin of {name!r} lists {listing(absent)}, which no row has. The rows have "
            f"{listing(positions)}. Recode the column to the margin's levels, or merge levels."
        )
    total, unlisted = (
        sum(shares.values()),
        [v for v in positions if v is not None and v not in shares],
    )
    if unlisted and total > 1 - 1e-9:
        raise InputError(
            f"The margin of {name!r} leaves nothing for {listing(unlisted)}. List every level, "
            "with 0 for rows that should get no weight."
        )
    if not unlisted and total < 1 - _ROUNDING:
        raise InputError(f"The shares of {name!r} add up to {total:g}, and not to 1.")
    gaps = [positions[None]] if None in positions and None not in shares else []
    averaged = any(own[gap].kind == "missing" for gap in gaps)  # too few gaps to be a level
    for level, share in shares.items():
        if (j := positions.get(level)) is not None:
            wanted = share if unlisted else share / total
            yield Margin(own[j], j, wanted, own[j].sd or 1.0, gaps, averaged * own[j].mean)


def meeting(weights: Weights, margins: Sequence[Margin], cap: float = np.inf) -> Weights:
    """The weights nearest to these, in KL, that meet the margins and grow `cap`-fold at most."""
    result = tilted(weights, margins, cap=cap)
    misses = np.abs(Gauge.of(margins, weights.side.x.shape[1]).misses(result.rows))
    if (misses <= _MET).all():
        return result
    unmet = [m for m, miss in zip(margins, misses, strict=True) if not miss < misses.max() / 4]
    named = ", ".join(map(_in_words, unmet[:8])) + " together" * (len(unmet) > 1)
    limit, remedy = (
        (f" of at most {cap:g}", "Raise the cap, drop") if cap < np.inf else ("", "Drop")
    )
    raise InputError(
        f"No weights{limit} give {named}: the source's rows cannot average to that. "
        f"{remedy} a margin, or merge levels."
    )


def _in_words(margin: Margin) -> str:
    kind = "share" if margin.term.is_indicator else "mean"
    return f"{margin.term.name!r} a {kind} of {margin.wanted:.4g}"


def tilted(
    weights: Weights,
    margins: Sequence[Margin],
    *,
    cap: float = np.inf,
    slack: float = 0.0,
    ridge: float = _FAINT_RIDGE,
) -> Weights:
    """Weights times ``min(exp(a + b'x), cap)``, which miss each margin by `slack` at most.

    This is the dual of entropy balancing (Hainmueller 2012), in which the slack is a lasso.
    """
    side, count = weights.side, len(margins)
    gauge = Gauge.of(margins, side.x.shape[1])
    rows = weights.rows.map(partial(_against_margins, gauge), keep=sparse.issparse(side.x))
    objective = Objective(rows, _Tilt(np.log(cap)), gauge.scaling)
    penalty = Penalty.on_slopes(
        np.ones((1, count), bool), l1=slack * len(side), l2=ridge * len(side)
    )
    coef = minimise(objective, penalty, np.zeros((1, 1 + count)), warm=True).coef[0]
    logs = side.each(partial(gauge.score, coef))
    return Weights.of(side, weights.ratio * np.exp(np.clip(logs, -300, min(np.log(cap), 300))))


def _against_margins(gauge: Gauge, block: Block) -> Block:
    """The rows measured from the margins, and one equally heavy event at the margins."""
    source = Block(gauge.read(block.x), block.event, block.weights)
    at = gauge.scaling.centre[None]
    at = sparse.csr_array(at) if sparse.issparse(source.x) else at
    event = Block(at, np.ones(1, bool), block.weights.sum(keepdims=True))
    return replace(Block.join([source, event]), key=block.key)


@dataclass(frozen=True)
class _Tilt:
    """A Poisson process whose intensity, ``exp(z)``, goes on as a straight line above a cap."""

    log_cap: float

    def log_likelihood(self, z: Array, block: Block, order: int) -> Derivatives:
        z, event = z[:, 0], block.event
        capped = np.minimum(z, min(self.log_cap, 300))
        ratio = np.exp(capped)
        value, slope = np.where(event, z, -ratio * (1 + z - capped)), np.where(event, 1.0, -ratio)
        curvature = np.where(event | (z > capped), 0.0, -ratio)
        return Derivatives(*(value, slope[:, None], curvature[:, None, None])[: order + 1])


def margin_columns(margins: Sequence[Margin], **samples: Rows) -> dict[str, Any]:
    """The columns of a table: each margin, and what these weighted rows make of it."""

    def means(rows: Rows) -> Array:
        terms = rows.sum(lambda block: block.weights @ block.x) / rows.totals.weight[0]
        own, fill = terms[[m.position for m in margins]], np.array([m.fill for m in margins])
        return fill + (own - fill) / [1 - terms[list(margin.gaps)].sum() for margin in margins]

    return {
        "column": [margin.term.column for margin in margins],
        "level": [shown_level(m.term) if m.term.is_indicator else "" for m in margins],
        **{name: means(rows) for name, rows in samples.items()},
        "target": np.array([margin.wanted for margin in margins]),
    }
