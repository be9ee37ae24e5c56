"""Blocks that a fit's residuals call for: steps in one column, and surfaces over two."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from rareratio.fitting.tuner import Tuner
from rareratio.terms.blocks import Curve, Levels, Surface, TermBlock, is_sparse
from rareratio.terms.steps import Cuts
from rareratio.terms.surfaces import Factor, promising_pairs, surface
from rareratio.terms.variables import Variables

#: The log Bayes factor from which a step is worth a trial.
_LEAST_STEP_EVIDENCE = 1.0
#: The log-likelihood that a rough curve must be worth before a fine one is tried.
_WORTH_DETAIL = 8.0
#: A wave offers so many pairs, among so many of the columns that matter most.
_PAIRS_PER_WAVE, _PAIRED_COLUMNS = 12, 30
_STEP_ROUNDS, _PAIR_ROUNDS = 3, 4
_WIGGLY = "rough", "fine"

#: A score, a block for it, and the handicap of that block.
Proposal = tuple[int, TermBlock, float]


class Growth:
    """Proposes blocks to the tuners of one sample."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._cuts: dict[int, Cuts] = {}
        self._factors: dict[int, Factor] = {}
        self._columns: dict[int, int | Levels] = {j: j for j in variables.numbers}
        self._columns |= {own.columns[0]: own for own in variables.categories if not is_sparse(own)}

    def add_steps(self, tuner: Tuner, waves: int = 2) -> None:
        """Each wave offers the best step in each column that a score uses."""
        for _ in range(waves):
            found = [step for k in range(len(tuner.active)) for step in self._steps(tuner, k)]
            if not _tried(tuner, found, {"step": len(self._variables.curved)}, _STEP_ROUNDS):
                break

    def add_detail(self, tuner: Tuner) -> None:
        """Offers a fine curve wherever a rough one matters."""
        wanted = tuner.basis.of_kind("rough") & (tuner.sizes() > _WORTH_DETAIL)
        found = [
            (k, curve, 0.0)
            for k, b in zip(*np.nonzero(wanted), strict=True)
            for j in tuner.basis.blocks[b].columns
            for curve in Curve.detail(*self._variables.knots(j), j)
        ]
        _tried(tuner, found, {}, _STEP_ROUNDS)

    def add_pairs(self, tuner: Tuner, waves: int = 2) -> None:
        """Each wave offers the most promising pairs. Another follows if any was taken."""
        for _ in range(waves):
            ranked = sorted(
                pair for k in range(len(tuner.active)) for pair in self._pairs(tuner, k)
            )
            found: list[Proposal] = [
                (k, surface(self._variables, self._factor(a), self._factor(b)), 0.0)
                for _, k, a, b in ranked[:_PAIRS_PER_WAVE]
            ]
            if not _tried(tuner, found, {"surface": len(ranked) - len(found)}, _PAIR_ROUNDS):
                break

    def _steps(self, tuner: Tuner, k: int) -> Iterator[Proposal]:
        basis, working, ridge = tuner.basis, tuner.working, tuner.ridge()[k]
        first = np.array([block.columns[0] for block in basis.blocks])
        used = tuner.active[k] & basis.of_kind("linear", "square", "smooth", "step", *_WIGGLY)
        # A rough curve imitates a step, so it is no rival here: the two compete in the tuner.
        is_rival = tuner.by_term(~basis.of_kind(*_WIGGLY)[None], True)[0]
        curvature = working.curvature[k]
        for j in np.intersect1d(first[used], self._variables.curved).tolist():
            if j not in self._cuts:
                self._cuts[j] = Cuts.of(self._variables, j)
            if len(self._cuts[j].low) < 2:
                continue
            at = np.flatnonzero(tuner.by_term((used & (first == j))[None], True))
            terms = working.terms(at)
            residual = working.residuals[k] + curvature * (working.coef[k, at[1:]] @ terms[1:])
            rivals = terms[is_rival[at]], ridge[at[is_rival[at]]]
            step, evidence, inflation = self._cuts[j].best_step(residual, curvature, *rivals)
            if evidence > _LEAST_STEP_EVIDENCE:
                yield k, step, inflation

    def _pairs(self, tuner: Tuner, k: int) -> list[tuple[float, int, int, int]]:
        """Minus the log Bayes factor of each new pair, among the columns that matter most."""
        matters = tuner.relevance(k)
        columns = sorted(sorted(self._columns, key=lambda j: -matters[j])[:_PAIRED_COLUMNS])
        columns = [j for j in columns if len(self._factor(j).variances)]
        if len(columns) < 2:
            return []
        offered = {
            (block.first.columns[0], block.second.columns[0])
            for block, allowed in zip(tuner.basis.blocks, tuner.allowed[k], strict=True)
            if allowed and isinstance(block, Surface)
        }
        working, terms = tuner.working, self._variables.terms
        factors = [self._factor(j) for j in columns]
        evidence = promising_pairs(factors, working.residuals[k], working.curvature[k])
        return [
            (-round(float(evidence[a, b]), 2), k, i, j)
            for (a, i), (b, j) in combinations(enumerate(columns), 2)
            if terms[i].column != terms[j].column and (i, j) not in offered
        ]

    def _factor(self, j: int) -> Factor:
        if j not in self._factors:
            self._factors[j] = Factor.of(self._variables, self._columns[j])
        return self._factors[j]


def _tried(tuner: Tuner, found: Sequence[Proposal], left_out: dict[str, int], rounds: int) -> int:
    """How many of the blocks the tuner takes."""
    if not found:
        return 0
    scores, blocks, handicaps = zip(*found, strict=True)
    tuner.offer(blocks, left_out, np.arange(len(tuner.active))[:, None] == scores, handicaps)
    return int(tuner.tune(rounds).active[:, -len(blocks) :].sum())
