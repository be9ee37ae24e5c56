"""Fitting an intensity: by maximum likelihood, under a given penalty, or under a tuned one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np
from scipy import special

from rareratio.base.checks import listing
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Mask
from rareratio.fitting.block_prior import DensePrior
from rareratio.fitting.components import best_start, event_shares, polish
from rareratio.fitting.covariance import observed_information
from rareratio.fitting.estimates import Estimates
from rareratio.fitting.ridge_fit import RidgeFit
from rareratio.fitting.starts import flat_start
from rareratio.fitting.thinning import tally, thinned
from rareratio.fitting.tuner import Tuner
from rareratio.numerics.kernel_grid import column_range
from rareratio.numerics.losses import Loss
from rareratio.numerics.newton import MOST_NEWTON_COEFFICIENTS, Solution, Status
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.poisson import PoissonProcess
from rareratio.numerics.quadratic import invert
from rareratio.numerics.rows import Block, MemoryRows, Rows, even_slices
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.presence.intensity import Intensity
from rareratio.presence.survey import Survey
from rareratio.tables.schema import Term
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import Product, is_sparse
from rareratio.terms.groups import Groups
from rareratio.terms.inputs import Inputs
from rareratio.terms.names import named_terms
from rareratio.terms.standard import balanced_weights
from rareratio.theory.limit import Limit
from rareratio.theory.logscale import ln_q_exp

#: An event whose log intensity tops all of the background's by this much has escaped from it.
_ESCAPE = 5.0
#: How far a tuned or heavy-tailed log intensity may rise above its highest value in training.
_HEADROOM = 1.0
_STARTS, _SEARCH_SATURATION = 8, 20.0
_TUNING_EVENTS, _TUNING_OTHERS = 2_500, 3_000
#: With so many sampled rows for each event, a tuned fit gains little from more background.
_AMPLE = 10
_TUNING_ROUNDS, _LEAST_BELIEF = 2, 1e-3
#: In a kernel's distances, an indicator counts for this share of a numeric column.
_INDICATOR_RELEVANCE = 0.125
_MOST_PAIRED_COLUMNS = 16


def dense_basis(
    kind: str, sample: Block, terms: Sequence[Term], members: Mask, seed: int, *, by_level: bool
) -> Basis:
    """The shared basis, as suits a prior that selects nothing. Each group gets its own kernel."""
    basis = Basis.fit(kind, sample, terms, by_level=by_level)
    if basis.left_out.get("pair"):
        # Pairs that the events picked would all look real: take all pairs of numbers, or none.
        numeric = [j for j, term in enumerate(terms) if not term.is_indicator]
        pairs = combinations(numeric, 2) if len(numeric) <= _MOST_PAIRED_COLUMNS else ()
        z, weights = Inputs(sample.x, basis.standard), balanced_weights(sample)
        products = [Product.fit(z, weights, *pair) for pair in pairs]
        basis = basis.keeping(~basis.of_kind("pair")).plus(products)
    if kind == "kernel":
        relevance = np.array([_INDICATOR_RELEVANCE if term.is_indicator else 1 for term in terms])
        for own in np.unique(members, axis=0):
            basis = basis.with_bumps(sample, own * relevance, seed)
    return basis


@dataclass(frozen=True, eq=False)
class Fit:
    """An intensity, its sums over the training rows, and what there is to say about it."""

    intensity: Intensity
    survey: Survey
    facts: dict[str, object]
    warnings: tuple[Finding, ...] = ()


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
    def _used(self) -> Mask:
        """A group has the blocks that read only its own columns."""
        allowed = [self.groups.members[:, block.columns].all(axis=1) for block in self.basis.blocks]
        return np.array(allowed, bool).reshape(-1, len(self.groups.names)).T

    @cached_property
    def members(self) -> Mask:
        return self._used.repeat(self.basis.sizes, axis=1)

    @cached_property
    def _is_linear(self) -> bool:
        """Whether the terms are the encoded columns."""
        basis = self.basis
        is_whole = basis.n_terms == len(self.terms) and not any(map(is_sparse, basis.blocks))
        return (
            is_whole
            and all(np.isinf(basis.standard.low))
            and all(basis.of_kind("linear", "levels"))
        )

    @property
    def _all_rows(self) -> Rows:
        return MemoryRows(self.sample) if self.whole else self.rows

    def _objective(self, rows: Rows, saturation: float) -> Objective:
        loss = PoissonProcess(self.limit, saturation)
        if self._is_linear:
            return Objective(rows, loss, named_terms(self.basis, self.terms)[1])
        keep = rows is not self.rows
        if any(map(is_sparse, self.basis.blocks)) and not rows.passes_are_costly:
            rows = MemoryRows(*rows.sum(self._in_runs))
        expanded = rows.map(self.basis.expand, keep=keep, same_totals=True)
        return Objective(expanded, loss, Scaling.identity(self.basis.n_terms))

    def _in_runs(self, block: Block) -> list[Block]:
        """Sparse rows come in long blocks, whose dense terms would fill the memory."""
        width = sum(own.size for own in self.basis.blocks if not is_sparse(own))
        runs = even_slices(len(block), width // 4)
        return [replace(block.take(run), key=(*block.key, run.start)) for run in runs]

    def _start(self, objective: Callable[[], Objective], penalty: Penalty) -> Array:
        count = len(self.members)
        flat = np.array([ln_q_exp(-np.log(count), q) for q in np.broadcast_to(self.limit.q, count)])
        if count == 1:
            return flat_start(self.members, flat)
        return best_start(objective(), penalty, flat, _STARTS, self.seed).coef

    @cached_property
    def _n_others(self) -> float:
        """How many draws the background is worth. If it holds every event's row, it is exact."""
        events, others = tally(self.sample)[1] > 0
        return float(others.sum() / max(np.mean(~others[events]), 1e-9))

    @cached_property
    def _tuning_rows(self) -> Block:
        """Few rows, whose weights claim no more information than they hold."""
        few, totals = thinned(self.sample, _TUNING_EVENTS, _TUNING_OTHERS), self.rows.totals
        share = min(1.0, self._n_others / totals.weight[1])
        if len(few.event_rows) < len(self.sample.event_rows):
            share = min(share, _TUNING_EVENTS / totals.count[1])
        return replace(few, weight=few.weights * share)

    def tuned(self) -> Fit:
        """Ridge weights from the marginal likelihood, under the logistic form of the loss."""
        # Few events need efficiency, and many can afford robustness. Beyond the ratio of the two
        # counts, the loss would take the background's noise for signal.
        saturation = float(np.clip(min(400, self._n_others) / self.rows.totals.weight[1], 1, 8))
        penalty, near = self._learnt_ridge(saturation)
        cheap = self._is_linear and len(self.members) == 1
        ample = len(self.sample) > _AMPLE * len(self.sample.event_rows) and not cheap
        rows = MemoryRows(self.sample) if ample else self._all_rows
        objective, solution = self._objective(rows, saturation), None
        if len(self.members) > 1:
            solution, penalty = polish(objective, penalty, near, self.limit.attribution)
        elif self.members.all() and any(map(is_sparse, self.basis.blocks)):
            near = self._in_turns(rows, objective.loss, penalty, near)
        else:
            solution = minimise(objective, penalty, near, tolerance=1e-3, warm=True)
        return self._describe(objective, solution or near, penalty, "ridge, by marginal likelihood")

    def _in_turns(self, rows: Rows, loss: Loss, penalty: Penalty, near: Array) -> Array:
        """One score, whose wide categories and other terms are refitted in turn."""
        ridge = penalty.l2[0, [1 + span.start for span in self.basis.spans]]
        return RidgeFit(self.basis, near[0], ridge).refit(rows, loss, 0.1).coef[None]

    def _learnt_ridge(self, saturation: float) -> tuple[Penalty, Array]:
        """The penalty, and coefficients near its optimum."""
        basis, few, used = self.basis, self._tuning_rows, self._used
        variance = np.tile(DensePrior.first_variances(basis.blocks), (len(used), 1))
        first = Penalty.on_slopes(self.members, l2=1 / variance.repeat(basis.sizes, axis=1))
        start = self._start(lambda: self._objective(MemoryRows(few), saturation), first)
        n_dense = (used * basis.sizes * [not is_sparse(block) for block in basis.blocks]).sum()
        if not used.any() or n_dense >= MOST_NEWTON_COEFFICIENTS - len(used):
            return first, start
        loss, prior = PoissonProcess(self.limit, saturation), partial(DensePrior, self.terms)
        tuner = Tuner(Inputs(few.x, basis.standard), few, loss, prior=prior)
        flat = tuner.working.value
        tuner.offer(basis.blocks)
        tuner = tuner.rescore(start, used, used, variance)
        tuner.solve(1.0, 20, reuse=1)
        variance = tuner.tune(_TUNING_ROUNDS).variance
        if len(used) == 1:
            # However small the variances get, they fit some noise. So weigh the flat start too.
            log_odds = flat + tuner.log_evidence() + tuner.prior().log_density(variance[0])
            variance = variance * max(special.expit(log_odds), _LEAST_BELIEF)
        ridge = 1 / variance.repeat(basis.sizes, axis=1)
        return Penalty.on_slopes(self.members, l2=ridge), tuner.working.coef

    def exact(self, alpha: float, l1_ratio: float) -> Fit:
        """The Poisson likelihood under a given penalty, unless that has no finite maximum."""
        if alpha == 0 and self.members.sum() >= min(len(self.sample) - 1, MOST_NEWTON_COEFFICIENTS):
            problem = f"{self.members.sum():,} terms are too many for an unpenalised fit"
            return self._instead(problem)
        objective = self._objective(self._all_rows, np.inf)
        asked = Penalty.elastic_net(self.members, alpha * self.rows.totals.weight[1], l1_ratio)
        # Under the Poisson loss the best start would be a spike on an outlying event.
        on_sample = self._objective(
            MemoryRows(thinned(self.sample, _TUNING_EVENTS, _TUNING_OTHERS)), _SEARCH_SATURATION
        )
        start = self._start(lambda: on_sample, asked)
        if not np.isfinite(objective.value(start)):  # a heavy or a bounded tail rules it out
            start = self._start(lambda: replace(on_sample, loss=objective.loss), asked) / 2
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
            columns = listing(self._overstepped()) or columns
            return self._instead(
                f"Some events lie outside the background in {columns}, so the likelihood has no "
                "finite maximum"
            )
        message = Finding(
            "separation",
            f"Part of the background has no events at all, along {columns}, so the likelihood has "
            "no finite maximum. A weak ridge penalty keeps the estimates finite.",
        )
        return replace(fit, facts=fit.facts | {"penalty": "a weak ridge"}, warnings=(message,))

    def _instead(self, problem: str) -> Fit:
        finding = Finding("no maximum", f"{problem}. This fit has a tuned ridge instead.")
        return replace(self.tuned(), warnings=(finding,))

    def _overstepped(self) -> list[str]:
        """The columns in which events lie furthest beyond the background's range."""
        x, others = map(column_range, (self.sample.x, self.sample.x[~self.sample.event]))
        excess = 1 - np.ptp(others, axis=0) / np.maximum(np.ptp(x, axis=0), 1e-300)
        (far,) = np.nonzero(excess > excess.max(initial=0) / 3)
        return list(dict.fromkeys(self.terms[j].column for j in far))

    def _steepest(self, coef: Array) -> list[str]:
        sizes = np.abs(coef[:, 1:]).max(axis=0)
        owners = np.arange(len(self.basis.blocks)).repeat(self.basis.sizes)
        steep = [owners[j] for j in np.argsort(-sizes) if sizes[j] > sizes.max() / 3]
        positions = (j for block in steep for j in self.basis.blocks[block].columns)
        return list(dict.fromkeys(self.terms[j].column for j in positions))

    def _describe(
        self, objective: Objective, fit: Solution | Array, penalty: Penalty, named: str
    ) -> Fit:
        coef = fit.coef if isinstance(fit, Solution) else fit
        estimated = penalty.active(coef)
        facts: dict[str, object] = {"penalty": named}
        covariance = None
        if not penalty.l1.any() and estimated.sum() <= MOST_NEWTON_COEFFICIENTS:
            ridge = penalty.l2[estimated]
            covariance = invert(observed_information(objective, fit, estimated) + np.diag(ridge))
            facts["standard errors"] = "posterior" if ridge.any() else "observed information"
            if ridge.any():
                facts["effective parameters"] = len(ridge) - ridge @ covariance.diagonal()
        names, scaling = named_terms(self.basis, self.terms)
        shares = event_shares(objective, coef, self.limit.attribution)
        estimates = Estimates(
            self.groups.names, names, scaling, coef, estimated, shares, np.nan, covariance
        )
        if self.groups.free and self.limit.exchangeable(len(shares)):
            estimates = estimates.reordered(np.argsort(-shares, kind="stable"))
        intensity = Intensity(self.limit, None if self._is_linear else self.basis, estimates)
        survey = Survey.of(self._all_rows, intensity, self.sample.x)
        assert isinstance(objective.loss, PoissonProcess)
        bounded = objective.loss.saturation < np.inf
        if bounded or np.max(self.limit.q) > 1:
            top = survey.top[0] if bounded else survey.top.max()
            intensity = replace(intensity, ceiling=top + _HEADROOM)
        events = self.rows.totals.weight[1]
        log_likelihood = survey.log_at_events - events * (survey.log_mean + 1)
        estimates = replace(estimates, log_likelihood=log_likelihood)
        return Fit(replace(intensity, estimates=estimates, log_mean=survey.log_mean), survey, facts)
