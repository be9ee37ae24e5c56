"""A density ratio from logistic regression of target rows against source rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rareratio.base.checks import check_choice, check_number, check_seed, is_auto
from rareratio.base.display import Summary, Table
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Mask
from rareratio.fitting.evidence import RidgeFit, add_kernel, fit_effects
from rareratio.fitting.observations import observations
from rareratio.fitting.thinning import tuning_sample
from rareratio.numerics.functions import LinearScore
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.ratio.base import TITLE, BaseRatio
from rareratio.tables.intake import Data
from rareratio.tables.moments import Moments
from rareratio.tables.schema import Term
from rareratio.terms.basis import BASES, Basis
from rareratio.terms.names import block_names


class LogisticRatio(BaseRatio):
    """The log ratio as a linear combination of basis terms, fitted by the logistic loss.

    Use it when you want one readable model. The loss is
    ``mean(log(1 + W / r))`` over the target plus ``W mean(log(1 + r / W))`` over the source, and
    the true ratio minimises it for every ``W``, with no correction for the samples' sizes.

    Parameters
    ----------
    basis
        ``"linear"`` is an exponential tilt, and ``"quadratic"`` adds squares and products, which
        is exact for two Gaussians. ``"spline"`` warps skewed columns and adds curves in each;
        ``"kernel"`` adds Gaussian bumps in all relevant columns at once. The last two are flat
        beyond the training range.
    alpha
        ``"auto"`` learns a ridge weight for each block of terms from the marginal likelihood, and
        drops the blocks that do not matter. A number is one ridge weight for all standardised
        terms, on the mean loss; 0 is no penalty.
    source_mass
        ``W``. By default it is the source's size over the target's, so every row counts once.
        1 gives the balanced loss, and a large value the Poisson-process fit.
    normalize, categorical, target_label, weight_type
        As for `DensityRatio`.
    random_state
        Seeds the kernel's points, and the rows that tune a long table.

    Attributes
    ----------
    coef_, intercept_
        The straight part of the log ratio, per unit of each of `term_names_`. With the linear
        basis that is all of it.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> target, source = rng.normal([1, 0], size=(2000, 2)), rng.normal(size=(4000, 2))
    >>> ratio = LogisticRatio("linear").fit_samples(target=target, source=source)
    >>> abs(ratio.coef_).round(1)
    array([1., 0.])
    """

    function_: LinearScore
    _fits_on_dask = True

    def __init__(
        self,
        basis: str = "spline",
        *,
        alpha: float | str = "auto",
        source_mass: float | None = None,
        normalize: bool = True,
        categorical: Any = None,
        target_label: Any = None,
        weight_type: str = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.source_mass = source_mass
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label
        self.weight_type = weight_type
        self.random_state = random_state

    def _fit(self, data: Data) -> Summary:
        check_choice("basis", self.basis, BASES)
        seed = check_seed(self.random_state)
        if self.source_mass is not None:
            check_number("source_mass", self.source_mass, 0, strict=True)
        tuned = is_auto("alpha", self.alpha)
        rows = observations(data, by_side=True) if tuned else data.rows
        sample = tuning_sample(rows, len(data.terms), seed)
        fit = (self._tuned if tuned else self._fixed)(rows, sample, data.terms, seed)
        self._keep(fit.score, data)
        summary = self._details(fit.basis.effects(sample, fit.coef[1:]))
        return replace(
            summary,
            warnings=_separation(fit.score(sample.x), sample.event) if self.alpha == 0 else (),
        )

    def _loss(self, rows: Rows | Block) -> TwoSampleLogistic:
        odds = rows.totals.log_odds
        if self.source_mass is None:
            return TwoSampleLogistic(odds)
        return TwoSampleLogistic(-np.log(self.source_mass), self.source_mass * np.exp(odds))

    def _tuned(self, rows: Rows, sample: Block, terms: Sequence[Term], seed: int) -> RidgeFit:
        loss = self._loss(sample)
        fit = fit_effects(self.basis, sample, terms, loss).fit
        if self.basis == "kernel":
            fit = add_kernel(fit, sample, loss, seed).fit
        return fit if len(sample) == len(rows) else fit.refit(rows, self._loss(rows), 0.05)

    def _fixed(self, rows: Rows, sample: Block, terms: Sequence[Term], seed: int) -> RidgeFit:
        strength = check_number("alpha", self.alpha, 0) * rows.totals.weight.sum()
        basis = Basis.fit(self.basis, sample, terms, by_level=True)
        if self.basis == "kernel":
            basis = basis.with_bumps(sample, seed=seed)
        variances = Moments.of(MemoryRows(sample).map(basis.expand)).sd ** 2
        ridge = strength * basis.by_block(variances)
        return RidgeFit(basis, np.zeros(1 + basis.n_terms), ridge).refit(rows, self._loss(rows))

    @property
    def term_names_(self) -> list[str]:
        pairs = zip(self.function_.terms.standard.warps, self.encoder_.terms, strict=True)
        return [warp.name(term.name) for warp, term in pairs]

    @property
    def coef_(self) -> Array:
        return self._straight()[1:]

    @property
    def intercept_(self) -> float:
        return float(self._straight()[0] + self.function_.intercept + self.log_scale_)

    def _straight(self) -> Array:
        """What the lines and the levels add to the intercept, and then their slopes."""
        basis, standard = self.function_.terms, self.function_.terms.standard
        level, slopes = 0.0, np.zeros(len(standard.scale))
        for block, span in zip(basis.blocks, basis.spans, strict=True):
            own, columns = self.function_.slopes[span], list(block.columns)
            if block.kind == "linear":
                slopes[columns] = own / standard.scale[columns]
                level -= slopes[columns] @ standard.centre[columns]
            elif block.kind == "levels":
                level += own[-1] * block.reference
                slopes[columns] = own[: len(columns)] - own[-1] * block.reference
        return np.append(level, slopes)

    def _details(self, effects: Array) -> Summary:
        basis, slopes = self.function_.terms, self.coef_
        names = block_names(basis, self.encoder_.terms)
        order = np.argsort(-effects, kind="stable")
        blocks = [basis.blocks[k] for k in order]
        table = {
            "term": [names[k] for k in order],
            "effect": effects[order],
            "slope": [slopes[b.columns] if b.kind == "linear" else None for b in blocks],
        }
        return Summary(
            TITLE.format("logistic model"),
            {"basis": self.basis, "alpha": self.alpha},
            {"terms": Table("Terms", table)},
            notes=("A term's effect is the standard deviation of its part of the log ratio.",),
        )


def _separation(scores: Array, in_target: Mask) -> tuple[Finding, ...]:
    text = "The basis separates the samples, so alpha=0 has no optimum; use 'auto'."
    apart = scores[in_target].min() > scores[~in_target].max()
    return (Finding("separation", text),) if apart else ()
