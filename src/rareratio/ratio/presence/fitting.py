"""Fitting an intensity: by maximum likelihood, under a given penalty, or under a tuned one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rareratio.base.checks import listing
from rareratio.base.types import Array, Mask
from rareratio.features.bases import Basis
from rareratio.features.encoder import Term
from rareratio.features.groups import Groups
from rareratio.fitting.components import best_start, event_shares, polish
from rareratio.fitting.covariance import invert, observed_information
from rareratio.fitting.estimates import Estimates
from rareratio.fitting.starts import flat_start
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.poisson import PoissonProcess
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import MOST_NEWTON_COEFFICIENTS, Solution, Status, minimise
from rareratio.ratio.presence import tuning
from rareratio.ratio.presence.intensity import Intensity, named_terms
from rareratio.ratio.presence.survey import Survey
from rareratio.theory.limit import Limit
from rareratio.theory.logscale import ln_q_exp

#: An event whose log intensity tops all of the background's by this much has escaped from it.
_ESCAPE = 5.0
#: How far a tuned or heavy-tailed log intensity may rise above its highest value in training.
_HEADROOM = 1.0
_STARTS = 8


@dataclass(frozen=True, eq=False)
class Fit:
    """An intensity, its sums over the training rows, and what there is to say about it."""

    intensity: Intensity
    survey: Survey
    facts: dict[str, object]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Problem:
    """`rows` are balanced and encoded; `sample` is a bounded part of them, or `whole`."""

    rows: Rows
    sample: Block
    whole: bool
    terms: tuple[Term, ...]
    groups: Groups
    limit: Limit
    basis: Basis
    seed: int

    @cached_property
    def members(self) -> Mask:
        """A group has the blocks that read only its own columns."""
        allowed = [self.groups.members[:, block.columns].all(axis=1) for block in self.basis.blocks]
        by_block = np.array(allowed, bool).reshape(-1, len(self.groups.names))
        return by_block.repeat(self.basis.sizes, axis=0).T

    @cached_property
    def _is_linear(self) -> bool:
        standard, blocks = self.basis.standard, self.basis.blocks
        return np.isinf(standard.low).all() and all(block.kind == "linear" for block in blocks)

    @cached_property
    def _expanded_sample(self) -> Rows:
        return MemoryRows(self.sample if self._is_linear else self.basis.expand(self.sample))

    def _objective(self, saturation: float, *, every_row: bool = True) -> Objective:
        rows, standard = self._expanded_sample, self.basis.standard
        if every_row and not self.whole:
            rows = self.rows if self._is_linear else self.rows.map(self.basis.expand)
        scaling = Scaling.identity(self.basis.n_terms)
        if self._is_linear:
            scaling = Scaling(standard.centre, standard.scale)
        return Objective(rows, PoissonProcess(self.limit, saturation), scaling)

    def _start(self, saturation: float, penalty: Penalty) -> Array:
        count = len(self.members)
        flat = np.array([ln_q_exp(-np.log(count), q) for q in np.broadcast_to(self.limit.q, count)])
        if count == 1:
            return flat_start(self.members, flat)
        objective = self._objective(saturation, every_row=False)
        return best_start(objective, penalty, flat, _STARTS, self.seed)

    def tuned(self) -> Fit:
        """Ridge weights from the marginal likelihood, on the loss that no event can run off with."""
        on_sample = self._objective(tuning.SATURATION, every_row=False)
        prior = tuning.Prior.of(self.basis, self.members)
        near, penalty = prior.learn(on_sample, self._start(tuning.SATURATION, prior.penalty))
        objective = self._objective(tuning.SATURATION)
        if len(self.members) == 1:
            solution = minimise(objective, penalty, near, tolerance=1e-4, warm=True)
        else:
            solution, penalty = polish(objective, penalty, near, self.limit.attribution)
        return self._describe(objective, solution, penalty, "ridge, by marginal likelihood")

    def exact(self, alpha: float, l1_ratio: float) -> Fit:
        """The Poisson likelihood under a given penalty, unless that has no finite maximum."""
        if alpha == 0 and self.members.sum() >= min(len(self.sample) - 1, MOST_NEWTON_COEFFICIENTS):
            problem = f"{self.members.sum():,} terms are too many for an unpenalised fit"
            return self._instead(problem)
        objective = self._objective(np.inf)
        asked = Penalty.elastic_net(self.members, alpha * self.rows.totals.weight[1], l1_ratio)
        # Under the Poisson loss the best start would be a spike on an outlying event.
        start = self._start(tuning.SATURATION, asked)
        if not np.isfinite(objective.value(start)):
            start = self._start(np.inf, asked)
        solution, penalty = polish(objective, asked, start, self.limit.attribution)
        named = f"alpha {alpha:g}, l1_ratio {l1_ratio:g}" if alpha else "none"
        fit = self._describe(objective, solution, penalty, named)
        if solution.status is Status.CONVERGED and np.array_equal(penalty.l2, asked.l2):
            return fit
        if alpha and solution.status is Status.FLAT:
            return fit
        columns = listing(self._steepest(solution.coef))
        background_top, event_top = fit.survey.top
        if solution.status is not Status.CONVERGED or event_top > background_top + _ESCAPE:
            return self._instead(
                f"Some events lie outside the background in {columns}, so the likelihood has no "
                "finite maximum"
            )
        message = (
            f"Part of the background has no events at all, along {columns}, so the likelihood has "
            "no finite maximum. A weak ridge penalty keeps the estimates finite."
        )
        return replace(fit, facts=fit.facts | {"penalty": "a weak ridge"}, warnings=(message,))

    def _instead(self, problem: str) -> Fit:
        return replace(self.tuned(), warnings=(f"{problem}. This is the fit of alpha='auto'.",))

    def _steepest(self, coef: Array) -> list[str]:
        sizes = np.abs(coef[:, 1:]).max(axis=0)
        owners = np.arange(len(self.basis.blocks)).repeat(self.basis.sizes)
        steep = [owners[j] for j in np.argsort(-sizes) if sizes[j] > sizes.max() / 3]
        positions = (j for block in steep for j in self.basis.blocks[block].columns)
        return list(dict.fromkeys(self.terms[j].column for j in positions))

    def _describe(self, objective: Objective, fit: Solution, penalty: Penalty, named: str) -> Fit:
        estimated = penalty.free & ((fit.coef != 0) | (penalty.l1 == 0))
        facts: dict[str, object] = {"penalty": named}
        covariance = None
        if not penalty.l1.any() and estimated.sum() <= MOST_NEWTON_COEFFICIENTS:
            ridge = penalty.l2[estimated]
            covariance = invert(observed_information(objective, fit, estimated) + np.diag(ridge))
            facts["standard errors"] = "posterior" if ridge.any() else "observed information"
            if ridge.any():
                facts["effective parameters"] = len(ridge) - ridge @ covariance.diagonal()
        names, scaling = named_terms(self.basis, [term.name for term in self.terms])
        shares = event_shares(objective, fit.coef, self.limit.attribution)
        estimates = Estimates(
            self.groups.names, names, scaling, fit.coef, estimated, shares, np.nan, covariance
        )
        if self.groups.free and self.limit.exchangeable(len(shares)):
            estimates = estimates.reordered(np.argsort(-shares, kind="stable"))
        intensity = Intensity(self.limit, None if self._is_linear else self.basis, estimates)
        survey = Survey.of(
            MemoryRows(self.sample) if self.whole else self.rows, intensity.log_ratio
        )
        assert isinstance(objective.loss, PoissonProcess)
        bounded = objective.loss.saturation < np.inf
        if bounded or np.max(self.limit.q) > 1:
            top = survey.top[0] if bounded else survey.top.max()
            intensity = replace(intensity, ceiling=top + _HEADROOM)
        events = self.rows.totals.weight[1]
        log_likelihood = survey.log_at_events - events * (survey.log_mean + 1)
        estimates = replace(estimates, log_likelihood=log_likelihood)
        return Fit(replace(intensity, estimates=estimates, log_mean=survey.log_mean), survey, facts)
