"""Which pairs of columns act together, judged by a fit's residuals, and a surface for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rareratio.base.types import Array, Indices
from rareratio.tables.schema import FEWEST_ROWS
from rareratio.terms.blocks import Curve, Levels, Surface
from rareratio.terms.variables import Variables

#: A number enters a pair through so many shapes, and a category through so many levels at most.
_SHAPES, _LEVELS = 5, 12
_TERMS = 16
#: A level needs so many rows before it can have a curve of its own in another column.
_ROWS_PER_LEVEL = 4 * FEWEST_ROWS
#: The prior variances of an effect that the screening averages over.
_VARIANCES = (0.01, 0.05, 0.25, 1.5)


@dataclass(frozen=True, eq=False)
class Factor:
    """One column's side of a surface.

    The terms of `nodes` say how near a row is to each knot or level. Over these, `shapes` are the
    leading principal components of a Gaussian process, with these `variances`.
    """

    nodes: Curve | Levels
    shapes: Array
    variances: Array
    #: The shapes on the sample's rows.
    terms: Array

    @staticmethod
    def of(variables: Variables, column: int | Levels) -> "Factor":
        nodes: Curve | Levels
        if isinstance(column, Levels):
            nodes, mass = _common_levels(variables, column)
            covariance = np.eye(len(mass))
        else:
            knots, mass = variables.knots(column)
            nodes = Curve("rough", (column,), knots, np.eye(len(knots)))
            # A random walk, half over the column's values and half over its ranks.
            place = knots + np.sqrt(12) * (np.cumsum(mass) - mass / 2)
            covariance = -np.abs(place[:, None] - place)
        centring, root = np.eye(len(mass)) - mass / mass.sum(), np.sqrt(mass)[:, None]
        covariance = centring @ covariance @ centring.T
        variances, axes = np.linalg.eigh(root * covariance * root.T)
        count = min(len(mass) - 1, _LEVELS if isinstance(column, Levels) else _SHAPES)
        variances, axes = np.maximum(variances[::-1][:count], 1e-12), axes[:, ::-1][:, :count]
        shapes = covariance @ (root * axes) / np.sqrt(variances * variances.sum())
        terms = _shaped(nodes, shapes).terms(variables.z).T.astype(np.float32)
        return Factor(nodes, shapes, variances, terms)

    @property
    def is_discrete(self) -> bool:
        """Whether the shapes can tell every node from every other."""
        return len(self.variances) == len(self.shapes) - 1


def _shaped(nodes: Curve | Levels, shapes: Array) -> Curve | Levels:
    return replace(nodes, values=nodes.values @ shapes)


def _common_levels(variables: Variables, category: Levels) -> tuple[Levels, Array]:
    """The commonest levels and one node for all others, with the share of the weight of each."""
    indicators = category.terms(variables.z)
    mass = variables.weights @ indicators * (indicators.sum(axis=0) >= _ROWS_PER_LEVEL)
    common = np.argsort(-mass, kind="stable")[: min(_LEVELS, np.count_nonzero(mass))]
    node = np.full(len(mass), len(common))
    node[common] = np.arange(len(common))
    merging = np.eye(node.max() + 1)[node]
    return replace(category, values=merging), variables.weights @ indicators @ merging + 1e-9


def log_bayes_factors(gradient: Array, information: Array, variances: Sequence[float]) -> Array:
    """For coefficients with these slopes and curvatures, under each Gaussian prior in turn."""
    prior = np.reshape(variances, (-1, *[1] * gradient.ndim))
    spread = 1 + prior * information
    return (prior * gradient**2 / spread - np.log(spread)) / 2


def promising_pairs(factors: Sequence[Factor], residual: Array, curvature: Array) -> Array:
    """For each two factors, the log Bayes factor of their surface, up to a constant."""
    terms = np.concatenate([factor.terms for factor in factors])
    starts: Indices = np.cumsum([0, *(len(factor.terms) for factor in factors[:-1])])
    gradient = (terms * residual.astype(np.float32)) @ terms.T
    terms *= terms * np.sqrt(curvature + 1e-20).astype(np.float32)
    evidence = log_bayes_factors(gradient, terms @ terms.T, _VARIANCES)
    evidence = np.add.reduceat(np.add.reduceat(evidence, starts, axis=1), starts, axis=2)
    return np.logaddexp.reduce(evidence)


def surface(variables: Variables, first: Factor, second: Factor) -> Surface:
    """The products of the two factors' shapes that vary most.

    Where both are discrete, a cell of very few rows has no effect, since that would tell of them.
    """
    variances = np.outer(first.variances, second.variances)
    leading = np.argsort(-variances.ravel().round(12), kind="stable")
    both_discrete = first.is_discrete and second.is_discrete
    left, right = np.unravel_index(leading[: _TERMS * (1 + both_discrete)], variances.shape)
    if both_discrete:
        rows = first.nodes.terms(variables.z).T @ second.nodes.terms(variables.z)
        mixing = first.shapes[:, None, left] * second.shapes[:, right]
        enough = rows[:, :, None] > FEWEST_ROWS - 0.5
        return Surface("surface", first.nodes, second.nodes, mixing * enough)
    mixing = np.zeros((*variances.shape, len(left)))
    mixing[left, right, np.arange(len(left))] = 1.0
    one, other = (_shaped(factor.nodes, factor.shapes) for factor in (first, second))
    return Surface("surface", one, other, mixing)
