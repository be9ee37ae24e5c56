"""Okuno's direct kernel estimator of a density ratio."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from rareratio.base.checks import check_choice, check_column, is_auto, listing
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Indices
from rareratio.numerics.functions import Function, chain
from rareratio.numerics.kernel_density import KernelSum
from rareratio.numerics.rows import thin
from rareratio.ratio.kernels.base import (
    BaseKernelRatio,
    KernelFit,
    check_max_rows,
    check_root,
    check_widths,
    fit_of,
    scott_widths,
    spread,
)
from rareratio.ratio.kernels.cube import KERNEL_SD, ProductDensity, over_normal
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.margins import normal_scores
from rareratio.ratio.kernels.rosenblatt import KernelCDF, Rosenblatt, linear_cdf
from rareratio.ratio.kernels.smoothed import fit_divided
from rareratio.tables.intake import Data

_BOUNDARIES = ("auto", "divide", "none", "reflect", "probit", "beta")
_CDFS = ("auto", "nadaraya-watson", "adjusted", "gaussian", "residual")


class DirectKernelRatio(BaseKernelRatio):
    """The ratio as a kernel density of the target, in coordinates that make the source uniform.

    With T the source's conditional CDFs, the density of T(target) is the ratio itself. `published`
    gives that estimator as Okuno defines it, which for one column is Cwik and Mielniczuk's.

    The default divides by the same estimate for the source. That cancels the bias at the boundary
    and errors in T, and allows ties and categories. It starts from the ratio of two normal laws on
    the normal scores, and adds kernel corrections while they help on rows that are left out.

    Parameters
    ----------
    boundary
        "divide" as above, "none", "reflect", "probit" (smooth the normal scores of T) or "beta"
        (Chen's beta kernels). "auto" is "divide", or "reflect" if a kernel or bandwidth is given.
    conditional_cdf
        "nadaraya-watson", "adjusted" (Hall, Wolff and Yao), "gaussian", "residual" (linear
        regressions with a smoothed CDF of the residuals), or an object with
        ``fit(source, sample_weight)`` and ``transform(x)``. "auto" is "nadaraya-watson", except
        that "divide" needs only each column's own CDF.
    kernel
        "gaussian", "uniform", "epanechnikov", "biweight" or "triweight".
    bandwidth
        On the scale of T or its normal scores: a number, one for each column, or the covariance
        matrix of a Gaussian kernel. For beta kernels it is Chen's b. "auto" is Scott's rule.
    cdf_bandwidth
        The standard deviation of the kernel in the conditional CDFs, in the columns' units.
    order
        The columns, by name or position, in the order of conditioning. Any others follow.
    max_rows
        Unless the boundary is "divide", sums are exact for samples up to this size, and binned or
        sampled beyond it. None keeps them exact, in quadratic time.
    normalize, categorical, target_label, weight_type
        As for `DensityRatio`.

    References
    ----------
    Okuno (2023), arXiv:2311.12380.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> target, source = rng.normal(0.5, 1, (2000, 2)), rng.normal(0, 1, (2000, 2))
    >>> ratio = DirectKernelRatio().fit_samples(target=target, source=source)
    >>> ratio.predict([[0.25, 0.25]]).round(1)
    array([1.])
    """

    def __init__(
        self,
        *,
        boundary: str = "auto",
        conditional_cdf: Any = "auto",
        kernel: str = "gaussian",
        bandwidth: Any = "auto",
        cdf_bandwidth: Any = "auto",
        order: Any = None,
        max_rows: int | None = 20_000,
        normalize: bool = True,
        categorical: Any = None,
        target_label: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.boundary = boundary
        self.conditional_cdf = conditional_cdf
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.cdf_bandwidth = cdf_bandwidth
        self.order = order
        self.max_rows = max_rows
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label
        self.weight_type = weight_type

    @classmethod
    def published(cls, **parameters: Any) -> Self:
        """Okuno's estimator: ``boundary="none", normalize=False``, and any other parameters."""
        return cls(**{"boundary": "none", "normalize": False, **parameters})

    def _fit_draws(self, draws: Draws, data: Data) -> KernelFit | None:
        boundary, order = self._boundary(), self._order(data)
        scores, tied = normal_scores(draws)
        if boundary != "divide":
            names = [data.terms[j].name for j in np.flatnonzero(tied)]
            text = (
                f"boundary={boundary!r} needs continuous columns, but one value is very common "
                f"in {listing(names)}, so the ratio is biased. Use boundary='divide'."
            )
            warnings = (Finding("tied columns", text),) if names else ()
            return KernelFit(self._on_cube(draws, data, order, boundary), warnings=warnings)
        transform: Function = chain()
        continuous = order[~tied[order]]
        if self.conditional_cdf != "auto" and len(continuous):
            transform = self._transform(draws, data, continuous, probit=True)
            scores, _ = normal_scores(draws := draws.at(transform(draws.x)))
        fitted = fit_divided(draws.at(scores(draws.x)), np.sort(continuous))
        return fit_of(chain(transform, scores), *fitted)

    def _on_cube(self, draws: Draws, data: Data, order: Indices, boundary: str) -> Function:
        probit, target = boundary == "probit", draws.sides[0]
        transform = self._transform(draws, data, order, probit)
        density = self._density(transform(draws.x[target]), draws.weight[target], boundary)
        half_a_row = density.log_peak + float(np.log(0.5 / draws.sizes.min()))
        return chain(transform, over_normal(density, len(order), half_a_row) if probit else density)

    def _boundary(self) -> str:
        boundary = check_choice("boundary", self.boundary, _BOUNDARIES)
        gaussian = check_choice("kernel", self.kernel, KERNEL_SD) == "gaussian"
        self_tuning = is_auto("bandwidth", self.bandwidth) and gaussian
        if boundary == "divide" and not self_tuning:
            raise InputError(
                "boundary='divide' chooses its own Gaussian kernels. Leave kernel and bandwidth "
                "out, or choose another boundary."
            )
        if boundary == "beta" and not gaussian:
            raise InputError(f"boundary='beta' has its own kernel; leave out {self.kernel!r}.")
        return ("divide" if self_tuning else "reflect") if boundary == "auto" else boundary

    def _order(self, data: Data) -> Indices:
        names, places = self.encoder_.names, dict[str, int]()
        for entry in () if self.order is None else np.ravel(np.array(self.order, object)):
            is_position = isinstance(entry, int | np.integer) and 0 <= entry < len(names)
            name = names[entry] if is_position else check_column(entry, names)
            if name in places:
                raise InputError(f"order names the column {name!r} twice.")
            places[name] = len(places)
        return np.argsort([places.get(t.column, len(places)) for t in data.terms], kind="stable")

    def _transform(self, draws: Draws, data: Data, columns: Indices, probit: bool) -> Rosenblatt:
        source, weight = draws.x[draws.sides[1]], draws.weight[draws.sides[1]]
        tail = 0.5 / max(2.0, weight.sum()) if probit else None
        choice = self.conditional_cdf
        if hasattr(choice, "fit") and hasattr(choice, "transform"):
            own, rows = clone(choice, safe=False), data.rows.collect()
            given = rows.take(~rows.event)
            own.fit(np.asarray(given.x[:, columns], float), sample_weight=given.weights)
            return Rosenblatt(columns, own.transform, tail)
        pooled = spread(draws.x, draws.weight)
        if check_choice("conditional_cdf", choice, _CDFS) in ("gaussian", "residual"):
            linear = linear_cdf(source[:, columns], weight, pooled[columns], choice == "gaussian")
            return Rosenblatt(columns, linear, tail)
        if is_auto("cdf_bandwidth", self.cdf_bandwidth):
            # The last column is never conditioned on, so it does not count as a dimension.
            earlier, widths = columns[:-1], pooled
            widths[earlier] = scott_widths(source[:, earlier], weight, pooled[earlier])
        else:
            widths = check_widths("cdf_bandwidth", self.cdf_bandwidth, len(pooled))
        kept, weight = thin(weight, check_max_rows(self.max_rows) or len(weight))
        cdf = KernelCDF(
            source[np.ix_(kept, columns)], weight, widths[columns], choice == "adjusted"
        )
        return Rosenblatt(columns, cdf, tail)

    def _density(self, points: Array, weight: Array, boundary: str) -> KernelSum | ProductDensity:
        max_rows, bandwidth = check_max_rows(self.max_rows), self.bandwidth
        if is_auto("bandwidth", bandwidth):
            widths = scott_widths(points, weight, 12**-0.5)
            bandwidth = 4 * widths**2 if boundary == "beta" else widths / KERNEL_SD[self.kernel]
        if self.kernel == "gaussian" and boundary in ("none", "probit"):
            root = check_root("bandwidth", bandwidth, points.shape[1])
            return KernelSum.density(points, weight, root, max_rows)
        widths = check_widths("bandwidth", bandwidth, points.shape[1])
        rows, shares = thin(weight / weight.sum(), max_rows or len(weight))
        return ProductDensity(points[rows], shares, widths, self.kernel, boundary)
