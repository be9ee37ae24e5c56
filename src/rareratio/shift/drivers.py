"""The columns and pairs of columns that drive a shift."""

from dataclasses import replace

import numpy as np

from rareratio.base.display import Table
from rareratio.base.types import Array
from rareratio.fitting.evidence import fit_evidence
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.shift.pair import Pair
from rareratio.terms.basis import Basis
from rareratio.terms.standard import balanced_weights

_MOST_ROWS, _MOST_CELLS = 6_000, 2_000_000
#: An effect is listed if it stands out from the noise, and is this share of the largest.
_LEAST_SHARE = 0.05


def find_drivers(pair: Pair) -> dict[tuple[str, ...], float]:
    """The standard deviation of each part of an additive model of the log ratio, largest first.

    The model is sparse and holds all columns at once, so a column that only follows another
    gets no credit, though its balance is off.
    """
    terms = [pair.terms[j] for j in pair.modelled]
    sample = pair.pooled(min(_MOST_ROWS, _MOST_CELLS // pair.source.width))
    n_target = len(sample.event_rows)
    n_source = len(sample) - n_target
    if not terms:
        return {}
    loss = TwoSampleLogistic(float(np.log(n_target / n_source)))
    fit = fit_evidence(Basis.fit("spline", sample, terms), sample, loss).fit
    weights = balanced_weights(replace(sample, weight=None))
    parts: dict[tuple[str, ...], Array] = {}
    for _, b, part in fit.basis.parts(sample.x, fit.coef[None, 1:]):
        names = tuple(dict.fromkeys(terms[j].column for j in fit.basis.blocks[b].columns))
        parts[names] = parts.get(names, 0.0) + part
    effects = {k: float(np.sqrt(weights @ (v - weights @ v) ** 2)) for k, v in parts.items()}
    noise = min(np.sqrt(2 * np.log(10 * len(terms)) * (1 / n_target + 1 / n_source)), 1.0)
    least = max(noise, _LEAST_SHARE * max(effects.values(), default=0.0))
    ranked = sorted(effects.items(), key=lambda item: -item[1])
    return {names: effect for names, effect in ranked if effect > least}


def drivers_table(drivers: dict[tuple[str, ...], float]) -> Table:
    effects = np.array(list(drivers.values()))
    return Table(
        "What drives the shift",
        {
            "column": [names[0] for names in drivers],
            "with": [names[1] if len(names) > 1 else "" for names in drivers],
            "effect": effects,
            "share": (effects**2 / (effects @ effects)).round(4),
        },
    )
