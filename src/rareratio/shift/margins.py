"""Means and shares that weights are to meet, and the gentlest change of weights that meets them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rareratio.base.checks import check_number, listing
from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.base.types import Array
from rareratio.numerics.gram import column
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
from rareratio.terms.standard import by_column
from rareratio.theory.derivatives import Derivatives

#: A margin is met within this many standard deviations.
_MET = 1e-6
#: This ridge settles collinear margins, and keeps an impossible tilt finite.
_FAINT_RIDGE = 1e-10
#: Published shares are rounded, so they may miss a total of 1 by this much.
_ROUNDING = 0.02


class Margin(NamedTuple):
    """The mean that the term at `position` should have, over rows that none of `gaps` marks."""

    term: Term
    position: int
    wanted: float
    scale: float
    gaps: Sequence[int] = ()

    def known(self, x: Any) -> Any:
        return 1 - x[:, list(self.gaps)].sum(axis=1) if self.gaps else 1.0

    def deviation(self, x: Any) -> Any:
        """How far each row is from the margin, in standard deviations."""
        return self.known(x) * (column(x, self.position) - self.wanted) / self.scale


def deviations(margins: Sequence[Margin], x: Array) -> Array:
    x = by_column(x)
    return np.reshape([margin.deviation(x) for margin in margins], (len(margins), x.shape[0])).T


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
            found.append(Margin(own[position], position, mean, own[position].sd or 1.0, gaps))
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
    total, unlisted = sum(shares.values()), [v for v in positions if v not in (*shares, None)]
    if unlisted and total > 1 - 1e-9:
        raise InputError(
            f"The margin of {name!r} leaves nothing for {listing(unlisted)}. List every level, "
            "with 0 for rows that should get no weight."
        )
    if not unlisted and total < 1 - _ROUNDING:
        raise InputError(f"The shares of {name!r} add up to {total:g}, and not to 1.")
    gaps = [positions[None]] if None in positions and None not in shares else []
    for level, share in shares.items():
        if (j := positions.get(level)) is not None:
            yield Margin(own[j], j, share if unlisted else share / total, own[j].sd or 1.0, gaps)


def meeting(weights: Weights, margins: Sequence[Margin], cap: float = np.inf) -> Weights:
    """The weights nearest to these, in KL, that meet the margins and grow `cap`-fold at most."""
    result = tilted(weights, margins, cap=cap)
    misses = np.abs(result.rows.sum(lambda b: b.weights @ deviations(margins, b.x)))
    misses /= len(weights.side)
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
    rows = weights.rows.map(partial(_against_margins, margins))
    objective = Objective(rows, _Tilt(np.log(cap)), Scaling.identity(count))
    penalty = Penalty.on_slopes(
        np.ones((1, count), bool), l1=slack * len(side), l2=ridge * len(side)
    )
    coef = minimise(objective, penalty, np.zeros((1, 1 + count)), warm=True).coef[0]
    logs = side.each(lambda x: coef[0] + deviations(margins, x) @ coef[1:])
    return Weights.of(side, weights.ratio * np.exp(np.clip(logs, -300, min(np.log(cap), 300))))


def _against_margins(margins: Sequence[Margin], block: Block) -> Block:
    """The rows measured from the margins, and one equally heavy event at the margins."""
    source = Block(deviations(margins, block.x), block.event, block.weights)
    event = Block(np.zeros((1, len(margins))), np.ones(1, bool), block.weights.sum(keepdims=True))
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

    def sums(block: Block) -> Array:
        known = [(block.weights * margin.known(block.x)).sum() for margin in margins]
        return np.array([block.weights @ deviations(margins, block.x), known])

    wanted, scale = np.array([(margin.wanted, margin.scale) for margin in margins]).T
    return {
        "column": [margin.term.column for margin in margins],
        "level": [shown_level(m.term) if m.term.is_indicator else "" for m in margins],
        **{name: wanted + scale * np.divide(*rows.sum(sums)) for name, rows in samples.items()},
        "target": wanted,
    }
