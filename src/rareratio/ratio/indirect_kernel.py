"""The ratio of two kernel density estimates."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from rareratio.base.checks import check_choice, check_number, is_auto
from rareratio.base.errors import InputError
from rareratio.base.threads import thread_map
from rareratio.numerics.functions import Sum
from rareratio.numerics.kernel_density import KernelSum
from rareratio.ratio.kernels.base import (
    BaseKernelRatio,
    KernelFit,
    check_max_rows,
    check_root,
    fit_of,
    scott_widths,
)
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.margins import normal_scores
from rareratio.ratio.kernels.smoothed import fit_quotient
from rareratio.tables.intake import Data


class IndirectKernelRatio(BaseKernelRatio):
    """The target's Gaussian kernel density estimate over the source's.

    A pseudo-count joins both estimates, so the ratio cannot explode where the source has no rows,
    and it returns to 1 far from all of them. By default the estimates are taken on normal scores,
    and the columns, bandwidth and pseudo-count are those that do best on rows that are left out.

    Parameters
    ----------
    bandwidth
        "auto" as above; "scott" for Scott's rule in each sample; or, in the columns' own units, a
        number, one for each column, or the kernel's covariance matrix.
    pseudo_count
        How many rows of the smaller sample are imagined at the point asked for. With a bandwidth
        that is not tuned, "auto" is 0.5, and 0 gives the plain quotient.
    max_rows
        With a bandwidth that is not tuned, sums are exact for samples up to this size, and binned
        or sampled beyond it. None keeps them exact, in quadratic time.
    normalize, categorical, target_label, weight_type
        As for `DensityRatio`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> target, source = rng.normal(1, 1, (2000, 1)), rng.normal(0, 1, (2000, 1))
    >>> ratio = IndirectKernelRatio().fit_samples(target=target, source=source)
    >>> ratio.predict([[-1.0], [0.5], [1.6]]).round()
    array([0., 1., 3.])
    """

    def __init__(
        self,
        *,
        bandwidth: Any = "auto",
        pseudo_count: float | str = "auto",
        max_rows: int | None = 20_000,
        normalize: bool = True,
        categorical: Any = None,
        target_label: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.pseudo_count = pseudo_count
        self.max_rows = max_rows
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label
        self.weight_type = weight_type

    @classmethod
    def published(cls, **parameters: Any) -> Self:
        """The plain quotient: ``bandwidth="scott", pseudo_count=0, normalize=False``."""
        return cls(**{"bandwidth": "scott", "pseudo_count": 0, "normalize": False, **parameters})

    def _fit_draws(self, draws: Draws, data: Data) -> KernelFit | None:
        named = isinstance(self.bandwidth, str)
        tuned_count = is_auto("pseudo_count", self.pseudo_count)
        if named and check_choice("bandwidth", self.bandwidth, ("auto", "scott")) == "auto":
            if not tuned_count:
                raise InputError("A pseudo_count needs a bandwidth too: a number, or 'scott'.")
            scores, _ = normal_scores(draws)
            return fit_of(scores, *fit_quotient(draws.at(scores(draws.x))))
        count = 0.5 if tuned_count else check_number("pseudo_count", self.pseudo_count, 0)

        def density(side: slice) -> KernelSum:
            x, weight = draws.x[side], draws.weight[side]
            bandwidth = (
                scott_widths(x, weight, data.encoder.scaling.scale) if named else self.bandwidth
            )
            root = check_root("bandwidth", bandwidth, x.shape[1])
            return KernelSum.density(x, weight, root, check_max_rows(self.max_rows))

        target, source = thread_map(density, draws.sides)
        # The same density joins both: that of so many rows of the smaller sample, at their peak.
        level = count / draws.sizes.min()
        above = replace(target, level=level * float(np.exp(source.log_peak - target.log_peak)))
        return KernelFit(Sum((above, replace(source, level=level)), (1.0, -1.0)))
