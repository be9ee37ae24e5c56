"""What a comparison finds about its two samples, whatever is done to the weights afterwards."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rareratio.base.checks import listing
from rareratio.base.display import Table
from rareratio.base.findings import Finding, Text
from rareratio.shift.balance import Marginals, Yardstick
from rareratio.shift.divergences import divergence_table
from rareratio.shift.drivers import drivers_table, find_drivers
from rareratio.shift.margins import tilted
from rareratio.shift.overlap import Overlap, find_overlap, unusual_rows
from rareratio.shift.pair import Pair
from rareratio.shift.two_sample import permutation_p_value
from rareratio.shift.weights import Weights
from rareratio.tables.schema import Column

#: Weights have failed a column if they leave this share of its distance, and this much of it.
_UNIMPROVED, _NOTICEABLE = 0.7, 0.05
#: Weights are too uneven below this effective sample size, or if one row has this share of them.
_FEWEST_EFFECTIVE_ROWS, _LARGEST_SHARE = 30, 0.1
#: Above this p-value there is no shift to explain: no driver is listed, and every divergence
#: may be 0.
_SIGNIFICANT = 0.05
#: The usual limit on a standardised mean difference.
_BALANCED = 0.1
#: A tilt must keep this share of the effective sample size. Its ridge keeps it finite.
_LEAST_KEPT, _TILT_RIDGE = 0.5, 0.01
#: Roughly what a smooth curve spends.
_DF_PER_DRIVER = 3


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Each finding is worked out when it is first asked for."""

    pair: Pair
    fit_warnings: tuple[Finding, ...]
    #: Whether the ratios may be tilted to balance the means.
    balances: bool = False

    @cached_property
    def ratios(self) -> Weights:
        source = self.pair.source
        peak = source.sample_log_ratio.max()
        return Weights.of(source, np.exp(np.minimum(source.log_ratio - peak, 300)))

    @cached_property
    def weights(self) -> Weights:
        """The held-out ratios, tilted if they leave a mean unbalanced and that is not too dear."""
        ratios, stick = self.ratios, self.yardstick
        if not self.balances or stick.gaps(stick.margins(ratios.rows)).max(initial=0) <= _BALANCED:
            return ratios
        if self.p_value > _SIGNIFICANT:
            return ratios
        varying = np.flatnonzero(~self.pair.source.moments.constant & ~self.pair.minor).tolist()
        found = tilted(ratios, stick.wanted(varying), slack=_BALANCED / 2, ridge=_TILT_RIDGE)
        return found if found.effective_size >= _LEAST_KEPT * ratios.effective_size else ratios

    @cached_property
    def shifted(self) -> list[tuple[Column, list[int]]]:
        """The columns that have moved beyond chance, farthest first, with their terms."""
        stick = self.yardstick
        distances = stick.distances(stick.source)
        (moved,) = np.nonzero(distances > stick.chance_distances(self.pair.source.size))
        return [self.pair.columns[k] for k in moved[np.argsort(-distances[moved], kind="stable")]]

    @cached_property
    def yardstick(self) -> Yardstick:
        return Yardstick(self.pair)

    @cached_property
    def p_value(self) -> float:
        return permutation_p_value(self.pair)

    @cached_property
    def _effects(self) -> dict[tuple[str, ...], float]:
        return find_drivers(self.pair)

    @property
    def drivers(self) -> Table:
        return drivers_table(self._effects if self.p_value <= _SIGNIFICANT else {})

    @cached_property
    def overlap(self) -> Overlap:
        return find_overlap(self.pair, lambda: self._effects)

    @cached_property
    def divergences(self) -> Table:
        logs = self.pair.target.sample_log_ratio, self.pair.source.sample_log_ratio
        shifted, bounded = self.p_value <= _SIGNIFICANT, not self.overlap.warning
        effective_df = _DF_PER_DRIVER * len(self._effects)
        return divergence_table(*logs, effective_df, shifted=shifted, bounded=bounded)

    @cached_property
    def unusual(self) -> Table:
        return unusual_rows(self.pair)

    @cached_property
    def _unweighted_size(self) -> float:
        """The effective sample size under the design weights alone."""
        source = self.pair.source
        return source.size if source.is_simple else self.ratios.flattened(0.0).effective_size

    def independent_size(self, weights: Weights) -> float:
        """The effective sample size of some weights, less what related rows take from it."""
        return weights.effective_size * self.pair.source.size / self._unweighted_size

    def doubts(self, weights: Weights, margins: Marginals) -> tuple[Finding, ...]:
        """The reasons to distrust these weights."""
        apart = self.overlap.warning
        # The estimator's own word on overlap says less than ours.
        fitted = [f for f in self.fit_warnings if not (apart and f.code == apart.code)]
        found = (
            *fitted,
            apart,
            self._unimproved(weights, margins)
            or (None if apart else self._unbalanced(weights, margins)),
            too_few(weights, self._unweighted_size, "trimming or flattening the weights"),
        )
        return tuple(filter(None, found))

    def _unimproved(self, weights: Weights, margins: Marginals) -> Finding | None:
        stick = self.yardstick
        before, after = stick.distances(stick.source), stick.distances(margins)
        # A column that had shifted needs no allowance for the noise that the weights bring.
        shifted = before > stick.chance_distances(self.pair.source.size)
        real = np.where(shifted, after > _UNIMPROVED * before.max(initial=0.0), False)
        real |= (after > stick.chance_distances(self.independent_size(weights))) & (
            after > _UNIMPROVED * before
        )
        (failed,) = np.nonzero(real & (after > _NOTICEABLE))
        if not len(failed):
            return None
        failed = failed[np.argsort(-after[failed], kind="stable")]
        names = [self.pair.columns[k][0].name for k in failed]
        return Finding(
            "unimproved balance",
            f"The weights have not improved the balance of {listing(names)}: the distance from "
            f"the target goes from {before[failed[0]]:.2f} to {after[failed[0]]:.2f}. Weighted "
            "results do not stand for the target.",
        )

    def _unbalanced(self, weights: Weights, margins: Marginals) -> Finding | None:
        """For weights as fitted, since an adjustment gives up balance on purpose."""
        gaps = self.yardstick.gaps(margins)
        noise = np.sqrt(1 / self.independent_size(weights) + 1 / self.pair.target.size)
        chance = noise * np.sqrt(2 * np.log(10 * max(len(self.pair.terms), 1)))
        (failed,) = np.nonzero(gaps > max(_BALANCED, chance))
        if weights is not self.weights or not len(failed):
            return None
        names = [self.pair.columns[k][0].name for k in failed[np.argsort(-gaps[failed])]]
        return Finding(
            "unbalanced means",
            f"The weights leave the mean of {listing(names)} up to {gaps.max():.2f} standard "
            "deviations from the target's. "
            + Text("match_means()", "--match-means")
            + " closes that gap, if the source's rows can.",
        )


def too_few(weights: Weights, unweighted_size: float, remedy: str) -> Finding | None:
    size, rows = weights.effective_size, round(len(weights.side) * weights.side.unit)
    share = weights.largest / rows
    if size >= unweighted_size / 4 or (size >= _FEWEST_EFFECTIVE_ROWS and share <= _LARGEST_SHARE):
        return None
    return Finding(
        "uneven weights",
        f"A few rows carry the weight: the effective sample size is {size:.0f}, from {rows:,} "
        f"rows, and one row has {share:.0%}. Weighted results will be noisy; "
        + Text(remedy, "--clip")
        + " trades some balance for less noise.",
    )
