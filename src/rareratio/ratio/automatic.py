"""The density ratio to use when there is no reason to choose another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_seed
from rareratio.base.display import Summary, Table
from rareratio.base.errors import held_back
from rareratio.base.types import Array, TableLike
from rareratio.fitting.observations import observations
from rareratio.fitting.thinning import bounded_sample
from rareratio.numerics.functions import Function, LinearScore, chain
from rareratio.numerics.partitions import is_dask, rows_of
from rareratio.numerics.rows import Block
from rareratio.ratio.base import TITLE, BaseRatio
from rareratio.ratio.ensemble.held_out import HeldOut, positions
from rareratio.ratio.ensemble.members import fit_ensemble
from rareratio.ratio.minor_levels import dense_width
from rareratio.tables.intake import Data
from rareratio.tables.per_row import two_samples
from rareratio.tables.schema import Term, level_groups
from rareratio.tables.stacking import Stacked
from rareratio.terms.blocks import MOST_DENSE_LEVELS

#: The sample that is cross-fitted has about this many cells, within these bounds on its rows.
_CELLS, _ROWS = 12_000_000, (20_000, 400_000)


class DensityRatio(BaseRatio):
    """The automatic density ratio, with nothing to tune.

    It fits splines, kernel features, boosted trees and, where they suit, parametric densities.
    Each is calibrated on rows that it did not see, and they are averaged by how well they predict
    those rows. The result is near 1 when nothing shifted, and never leaves the range of the
    held-out ratios, however far out a new row lies. `summary` says which members it used.

    Parameters
    ----------
    normalize
        Scale the ratio to a mean of 1 over the source.
    categorical
        Columns of integer codes to treat as categories.
    target_label
        The value of ``y`` that marks the target, if it is not the larger number.
    weight_type
        ``"sampling"`` weights, whose unit does not matter, or ``"counts"`` of repeated rows.
        ``"auto"`` takes a frequency table for counts, and anything else for sampling weights.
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
    _most_dense_levels = MOST_DENSE_LEVELS

    def __init__(
        self,
        *,
        normalize: bool = True,
        categorical: Any = None,
        target_label: Any = None,
        weight_type: str = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label
        self.weight_type = weight_type
        self.random_state = random_state

    def _fit(self, data: Data, held_out: list[HeldOut] | None = None) -> Summary:
        """`held_out` gets the held-out log ratios of the sampled rows."""
        seed, (references, terms) = check_seed(self.random_state), _references(data.terms)
        rows = observations(data, by_side=True).map(partial(_applied, references), same_totals=True)
        most = _CELLS // dense_width(rows.preview(1).x, terms)
        sample = bounded_sample(rows, int(np.clip(most, *_ROWS)), seed)
        ensemble = fit_ensemble(rows, sample, terms, seed)
        weights, function, scores = ensemble.combine()
        self._keep(chain(references, function), data)
        if held_out is not None:
            held_out.append(HeldOut.of(sample, scores, data))
        members = [(m.name, w, m.gain) for m, w in zip(ensemble.members, weights, strict=True) if w]
        return self._details(members, np.array([scores.min(), scores.max()]))

    def fit_held_out(
        self,
        *,
        target: TableLike,
        source: TableLike,
        target_weight: Any = None,
        source_weight: Any = None,
        target_cluster: Any = None,
        source_cluster: Any = None,
    ) -> tuple[Array, Array]:
        """Fit as `fit_samples` does, and return held-out log ratios of the target and the source.

        Each row's value comes from trees that did not see it, and from smooth members with its
        influence taken out. So these are cross-fitted weights for the cost of one fit.
        A Dask table gives a lazy array.
        """
        both = Stacked.of(target=target, source=source)
        weights, clusters = (target_weight, source_weight), (target_cluster, source_cluster)
        (at_target, at_source), _ = self._fit_both_ways(both, weights, clusters)
        return at_target, at_source

    def _fit_both_ways(
        self, both: Stacked, weights: Sequence[Any], clusters: Sequence[Any]
    ) -> tuple[list[Any], list[Any]]:
        """The held-out log ratios of the two samples, and the fitted ones on the same scale."""
        per_row = two_samples(both, weights, clusters)
        data = self._load(both, target_label=1, position=positions(both), **per_row)
        found: list[HeldOut] = []
        self._fit_data(data, partial(self._fit, held_out=found))
        held_out = replace(found[0], scores=found[0].scores + self.log_scale_)
        firsts = 0, len(both.sides[0].parts) if both.is_lazy else 1
        with held_back():  # the rare levels of one sample are no news
            fitted: list[Any] = [self.predict_log_ratio(table) for table in both.tables]
        fitted = [logs.persist() if is_dask(logs) else logs for logs in fitted]
        held = list(map(held_out.among, fitted, firsts))
        if not self.normalize:
            return held, fitted
        ratios = rows_of(held[1][:, None], False, weight=weights[1]).sum(_ratio_totals)
        log_mean = np.log(ratios[0] / ratios[1])
        return [logs - log_mean for logs in held], [logs - log_mean for logs in fitted]

    @property
    def members_(self) -> dict[str, float]:
        return {row["member"]: row["weight"] for row in self.summary_.tables["members"].to_dict()}

    def _details(self, members: list[tuple[str, float, float]], ends: Array) -> Summary:
        """From each member's name, weight and gain, and the range of the unscaled log ratio."""
        members = sorted(members, key=lambda member: -member[1])
        names = "member", "weight", "held-out gain"
        table = {name: [member[k] for member in members] for k, name in enumerate(names)}
        lowest, highest = np.exp(ends + self.log_scale_)
        return Summary(
            TITLE.format("automatic"),
            {"lowest possible ratio": lowest, "highest possible ratio": highest},
            {"members": Table("Members", table)},
            notes=(
                "A member's gain is the log loss per held-out row that it saves over a ratio of 1. "
                "Weights that sum to less than 1 pull the ratio towards 1.",
            ),
        )


def _ratio_totals(block: Block) -> Array:
    """The weighted sum of the ratios, from a column of their logs, and the sum of the weights."""
    return np.array([block.weights @ np.exp(block.x[:, 0]), block.weights.sum()])


def _references(terms: Sequence[Term]) -> tuple[Function, list[Term]]:
    """The map that adds an indicator for each reference level, and a term for each result.

    A sparse prior or a tree can single out a level only if it has a term of its own.
    """
    several = [group for group in level_groups(terms) if 1 < len(group) <= MOST_DENSE_LEVELS]
    return with_complements(len(terms), several), [*terms, *(terms[own[0]] for own in several)]


def with_complements(width: int, groups: Sequence[Any]) -> Function:
    """All columns, and after them 1 less the sum of each group of columns."""
    if not groups:
        return chain()
    members = sparse.csr_array([np.isin(np.arange(width), group) / 1.0 for group in groups])
    slopes = sparse.hstack([sparse.eye_array(width), -members.T], format="csr")
    return LinearScore(np.repeat([0.0, 1.0], [width, len(groups)]), slopes)


def _applied(function: Function, block: Block) -> Block:
    return replace(block, x=function(block.x))
