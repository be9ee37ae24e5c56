"""A line in all columns at once, for a signal that is spread thinly over many of them.

The splines keep only the columns that stand out, and of a text's embedding none does. Here all
slopes share one variance, which the marginal likelihood picks.
"""

from dataclasses import dataclass, replace

import numpy as np

from rareratio.base.types import Array, Indices
from rareratio.fitting.observations import left_out_change
from rareratio.numerics.functions import LinearScore
from rareratio.numerics.gram import dense
from rareratio.numerics.losses import Loss
from rareratio.numerics.rows import Block
from rareratio.terms.standard import StandardColumns

#: The candidates for the prior variance of the whole score.
_VARIANCES = np.geomspace(1e-3, 1e3, 61)
_MOST_STEPS = 6
#: The steps end when one moves the scores by less than this.
_SETTLED = 0.1


def fit_ridge(sample: Block, columns: Indices, loss: Loss) -> tuple[LinearScore, Array]:
    """The line in these columns, and each row's score had its cluster been left out."""
    slopes, sample = np.zeros(sample.x.shape[1]), replace(sample, x=dense(sample.x[:, columns]))
    standard = StandardColumns.fit(sample, tame=False)
    z = standard(sample.x)
    # Columns that share a unit, as an embedding's do, may matter in proportion to their spread.
    units = [np.ones(z.shape[1]), standard.scale]
    scores = np.zeros(len(z))
    for _ in range(_MOST_STEPS):
        here = _Expansion.at(scores, z, sample, loss)
        best = max((here.solved(unit) for unit in units), key=lambda found: found.evidence)
        units, before = [best.unit], scores
        scores = here.level + (z - here.centre) @ best.slopes
        if np.sqrt(np.average((scores - before) ** 2, weights=here.curvature)) < _SETTLED:
            break
    slopes[columns] = best.slopes / standard.scale
    intercept = here.level - here.centre @ best.slopes - standard.centre @ slopes[columns]
    x = np.column_stack(
        [np.full(len(z), here.curvature.sum() ** -0.5), (z - here.centre) @ best.root]
    )
    rows = loss.log_likelihood(scores[:, None], sample, 1)
    cluster = np.arange(len(z)) if sample.cluster is None else sample.cluster
    own = left_out_change(
        x, np.eye(x.shape[1]), sample.weights * rows.gradient[:, 0], here.curvature, cluster, 0.1
    )
    return LinearScore(float(intercept), slopes), scores - own


@dataclass(frozen=True, eq=False)
class _Solution:
    """The posterior of the slopes has this mean, and the covariance ``root @ root.T``."""

    unit: Array
    evidence: float
    slopes: Array
    root: Array


@dataclass(frozen=True, eq=False)
class _Expansion:
    """The loss as a quadratic in the slopes, with the columns centred to free the intercept."""

    curvature: Array
    centre: Array
    level: float
    hessian: Array
    drive: Array

    @staticmethod
    def at(scores: Array, z: Array, sample: Block, loss: Loss) -> "_Expansion":
        rows = loss.log_likelihood(scores[:, None], sample, 2)
        curvature = np.maximum(-sample.weights * rows.hessian[:, 0, 0], 1e-12)
        pull = curvature * scores + sample.weights * rows.gradient[:, 0]
        centre, level = curvature @ z / curvature.sum(), pull.sum() / curvature.sum()
        rooted = ((z - centre) * np.sqrt(curvature)[:, None]).astype(np.float32)
        hessian = (rooted.T @ rooted).astype(float)
        return _Expansion(curvature, centre, level, hessian, pull @ z - pull.sum() * centre)

    def solved(self, unit: Array) -> _Solution:
        """Under the likeliest prior whose slopes have standard deviations in these proportions."""
        unit = unit / np.linalg.norm(unit)
        information, axes = np.linalg.eigh(self.hessian * np.outer(unit, unit))
        axes, information = axes * unit[:, None], np.maximum(information, 0.0)
        drive, scaled = self.drive @ axes, np.outer(_VARIANCES, information)
        spreads = _VARIANCES[:, None] / (1 + scaled)
        evidence = spreads @ drive**2 - np.log1p(scaled).sum(axis=1)
        spread = spreads[evidence.argmax()]
        return _Solution(unit, evidence.max(), axes @ (spread * drive), axes * np.sqrt(spread))
