"""The density ratio to use when there is no reason to choose another."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from rareratio.base.checks import check_seed
from rareratio.base.display import Summary, Table
from rareratio.base.types import Array, Matrix, TableLike
from rareratio.features.stacking import row_count
from rareratio.numerics.rows import Block, Rows
from rareratio.ratio.base import BaseRatio, Samples
from rareratio.ratio.ensemble.members import fit_ensemble
from rareratio.ratio.ensemble.references import block_with_references, level_groups, with_references
from rareratio.ratio.smooth import bounded_sample, observations

#: The sample that is cross-fitted has about this many cells, within these bounds on its rows.
_CELLS, _ROWS = 12_000_000, (20_000, 400_000)


class DensityRatio(BaseRatio):
    """The automatic density ratio, with nothing to tune.

    It fits splines, kernel features, boosted trees and, where they suit, parametric densities.
    Each is calibrated on rows that it did not see, and they are averaged by how well they predict
    those rows. The result is near 1 when nothing shifted, and never leaves the range of the
    held-out ratios, however far out a new row lies. `summary` says which members it used.

    Weights are sampling weights, whose units do not matter, unless the rows and their weights
    form a frequency table.

    Parameters
    ----------
    normalize
        Scale the ratio to a mean of 1 over the source.
    categorical
        Columns of integer codes to treat as categories.
    target_label
        The value of ``y`` that marks the target, if it is not the larger number.
    random_state
        Seeds the folds, the trees, the kernel's points and the samples of a long table.

    Attributes
    ----------
    members_
        The weight of each member that is used, by name.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> target, source = rng.normal([1, 0], size=(1000, 2)), rng.normal(size=(1000, 2))
    >>> weights = DensityRatio().fit_samples(target=target, source=source).predict(source)
    >>> np.average(source, axis=0, weights=weights).round().tolist() == [1, 0]
    True
    """

    _fits_on_dask = True

    def __init__(
        self,
        *,
        normalize: bool = True,
        categorical: Any = None,
        target_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label
        self.random_state = random_state

    def _fit(self, samples: Samples) -> None:
        self._fit_ensemble(samples)

    def _fit_ensemble(self, samples: Samples) -> tuple[Block, Array]:
        """Fit, and return the sample that was cross-fitted with its held-out log ratios."""
        seed, rows = check_seed(self.random_state), observations(samples.rows)
        self.level_groups_ = level_groups(samples.terms)
        rows = rows.map(partial(block_with_references, self.level_groups_), same_totals=True)
        terms = [*samples.terms, *(samples.terms[group[0]] for group in self.level_groups_)]
        most = int(np.clip(_CELLS // max(len(terms), 1), *_ROWS))
        sample = bounded_sample(rows, most, seed)
        self.ensemble_, held_out = fit_ensemble(rows, sample, terms, seed)
        return sample, held_out

    def fit_held_out(
        self,
        *,
        target: TableLike,
        source: TableLike,
        target_weight: Any = None,
        source_weight: Any = None,
    ) -> tuple[Array, Array]:
        """Fit as `fit_samples` does, and return held-out log ratios of the target and the source.

        Each row's value comes from trees that did not see it, and from smooth members with its
        influence taken out. So these are cross-fitted weights for the cost of one fit.
        """
        sizes = row_count(target), row_count(source)
        data = self._load_samples(target, source, target_weight, source_weight)
        sides = zip((target_weight, source_weight), sizes, strict=True)
        weight = np.concatenate([np.full(n, 1 if w is None else w, float) for w, n in sides])
        log_ratio = np.full(len(weight), np.nan)

        def fit(samples: Samples) -> None:
            sample, held_out = self._fit_ensemble(replace(samples, rows=_numbered(samples.rows)))
            log_ratio[np.flatnonzero(weight)[sample.cluster]] = held_out

        self._fit_data(data, fit)
        parts = np.split(log_ratio, sizes[:1])
        for part, table in zip(parts, (target, source), strict=True):
            if (unsampled := np.isnan(part)).any():
                part[unsampled] = self.predict_log_ratio(table)[unsampled] - self.log_scale_
        if self.normalize:
            shares = weight[sizes[0] :] / weight[sizes[0] :].sum()
            log_ratio -= logsumexp(parts[1], b=shares)
        return parts[0], parts[1]

    def _log_ratio(self, x: Matrix) -> Array:
        return self.ensemble_.score(with_references(self.level_groups_, x))

    @property
    def members_(self) -> dict[str, float]:
        return {member.name: member.weight for member in self.ensemble_.members}

    def _details(self) -> Summary:
        members = sorted(self.ensemble_.members, key=lambda member: -member.weight)
        lowest, highest = np.exp(self.ensemble_.calibration.values[[0, -1]] + self.log_scale_)
        table = {
            "member": [member.name for member in members],
            "weight": [member.weight for member in members],
            "held-out gain": [member.gain for member in members],
        }
        return Summary(
            "Density ratio, target over source: automatic",
            {"lowest possible ratio": lowest, "highest possible ratio": highest},
            {"members": Table("Members", table)},
            notes=(
                "A member's gain is the log loss per held-out row that it saves over a ratio of 1. "
                "Weights that sum to less than 1 pull the ratio towards 1.",
            ),
        )


def _numbered(rows: Rows) -> Rows:
    """The rows with their positions as `cluster`, by which a sample can be traced back."""
    keys, lengths = zip(*rows.sum(lambda block: [(block.key, len(block))]), strict=True)
    starts = dict(zip(keys, np.cumsum(lengths) - lengths, strict=True))
    return rows.map(partial(_number, starts), keep=True)


def _number(starts: dict[tuple[int, ...], int], block: Block) -> Block:
    return replace(block, cluster=starts[block.key] + np.arange(len(block)))
