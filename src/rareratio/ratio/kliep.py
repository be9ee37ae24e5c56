"""The Kullback-Leibler importance estimation procedure."""

from typing import Any

import numpy as np

from rareratio.ratio.kernels.base import BaseBasisRatio, KernelFit, fit_of
from rareratio.ratio.kernels.basis import KernelBasis
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.kliep_solver import fit_mixture, floored, mixture_gain, with_constant
from rareratio.tables.intake import Data

#: The target's rows are held as a matrix of kernels, of at most this many cells.
_MOST_CELLS = 20_000_000


class KLIEP(BaseBasisRatio):
    """The non-negative sum of kernels that makes the reweighted source most like the target.

    It maximises the mean log ratio over the target, subject to a mean ratio of 1 over the source.
    The kernels sit on rows of the target, and a constant joins them. Newton steps find the
    optimum, where few kernels are left.

    Parameters
    ----------
    bandwidth
        The standard deviation of the kernels, in the units of the columns: a number, or one for
        each. "auto" works on normal scores, and chooses the columns and the bandwidth that do best
        on rows that are left out. If none beats chance, the ratio is 1.
    centres
        How many rows to put kernels on, or the centres themselves.
    normalize, categorical, target_label, weight_type
        As for `DensityRatio`.

    References
    ----------
    Sugiyama, Nakajima, Kashima, von Buenau and Kawanabe (2008), NeurIPS 20.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> target, source = rng.normal(0, 0.5, (1000, 1)), rng.normal(0, 1, (1000, 1))
    >>> KLIEP().fit_samples(target=target, source=source).predict([[0.0], [2.0]]).round()
    array([2., 0.])
    """

    def __init__(
        self,
        *,
        bandwidth: Any = "auto",
        centres: Any = 100,
        normalize: bool = True,
        categorical: Any = None,
        target_label: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.centres = centres
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label
        self.weight_type = weight_type

    def _fit_draws(self, draws: Draws, data: Data) -> KernelFit | None:
        scores, draws, basis = self._choose_basis(draws, _gain, pooled=False)
        if basis is None:
            return None
        means = floored(np.append(basis.means(draws, draws.sides[1]), 1.0), draws.sizes[1])
        draws = draws.thinned(_MOST_CELLS // len(means))
        target = draws.sides[0]
        features = with_constant(basis.matrix(draws.x[target]))
        coef = fit_mixture(features, draws.shares[target], means, tolerance=1e-10)
        used = np.flatnonzero(coef[:-1] * means[:-1] > 1e-12)
        if not len(used):
            return None
        kept = KernelBasis(basis.columns, basis.centres[used], basis.bandwidth)
        function = kept.log_ratio(len(data.terms), coef[used], float(coef[-1]))
        return fit_of(scores, [kept.factor(function)], function)


def _gain(basis: KernelBasis, draws: Draws) -> float:
    return mixture_gain(with_constant(basis.matrix(draws.x)), draws)
