"""The rows of a long table that are worth tuning on: its events, and the rows that resemble them.

A row that is no event tells about as much as its risk. So such rows are drawn in proportion to
their risk under a quick first fit, and weighted to stand for the rest.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from rareratio.base.types import Array
from rareratio.fitting.thinning import thinned
from rareratio.fitting.tuner import Tuner
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.rows import Block
from rareratio.terms.basis import Basis, curves
from rareratio.terms.variables import Variables

#: So many rows are drawn for each event that they should give. That adds an eighth at most to the
#: variance of a gradient.
_ROWS_PER_EVENT = 8
#: The first fit may miss a route to the event, so every row gets this share of the mean risk more.
_DOUBT = 0.25
#: Fewer rows than this save no time.
_FEWEST_ROWS = 4_000
_PILOT_EVENTS, _PILOT_OTHERS, _PILOT_ROUNDS = 500, 1_500, 3


def informative_rows(sample: Block, variables: Variables) -> tuple[Block, Variables]:
    """Both as they are, unless a part of the `sample` tells nearly as much."""
    n_events = max(len(sample.event_rows), sample.totals.weight[1])
    wanted = max(_ROWS_PER_EVENT * n_events, _FEWEST_ROWS)
    if len(sample) < max(wanted, 2 * _FEWEST_ROWS):
        return sample, variables
    expected = sample.weights * _rough_risks(sample, variables)
    expected += _DOUBT * sample.weights * expected.sum() / sample.weights.sum()
    chance = np.minimum(expected * (wanted * (1 + _DOUBT) / expected.sum()), 1.0)
    chance[sample.event] = 1.0
    if chance.mean() > 0.8:
        return sample, variables
    (rows,) = np.diff(np.floor(np.cumsum(chance) + 0.5**0.5), prepend=0).nonzero()
    drawn = sample.drawn(rows, chance[rows])
    return drawn, variables.of_rows(drawn)


def _rough_risks(sample: Block, variables: Variables) -> Array:
    """From a logit of plain curves, fitted to a small case-control sample."""
    few = thinned(sample, _PILOT_EVENTS, _PILOT_OTHERS)
    few = replace(few.scaled(few.totals.count / few.totals.weight), values={})
    own, level = variables.of_rows(few), few.totals.log_odds
    start = 0.0 if few.offset is None else -float(few.offset.mean())
    tuner = Tuner(own.z, few, TwoSampleLogistic(level), start)
    tuner.offer(Basis.of("linear", variables).blocks)
    tuner.offer(*curves(own))
    fit = tuner.tune(_PILOT_ROUNDS).fit(tuner.active[0])
    scores = fit.coef[0, 0] + fit.basis.score(variables.z.x, fit.coef[0, 1:])
    offset = 0.0 if sample.offset is None else sample.offset
    return special.expit(scores + offset + sample.totals.log_odds)
