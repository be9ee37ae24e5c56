"""The many small levels of a wide category, such as postcodes.

Each gets a shrunken effect of its own, from sparse arithmetic. Whatever needs a dense matrix, as
trees and kernels do, reads only the other terms.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from rareratio.base.types import Indices, Mask, Matrix
from rareratio.tables.schema import Term, level_groups
from rareratio.terms.blocks import MOST_DENSE_LEVELS


def minor_levels(terms: Sequence[Term]) -> Mask:
    """Which terms are levels of a category of over 100, with under one row in 100."""
    minor = np.zeros(len(terms), bool)
    for group in level_groups(terms):
        if len(group) > MOST_DENSE_LEVELS:
            minor[group] = [terms[j].mean < 1 / MOST_DENSE_LEVELS for j in group]
    return minor


def major_terms(terms: Sequence[Term]) -> Indices:
    """The positions of all other terms."""
    return np.flatnonzero(~minor_levels(terms))


def dense_width(x: Matrix, terms: Sequence[Term]) -> int:
    """How many numbers a row takes up, which bounds the rows of a sample."""
    return max(len(major_terms(terms)) if sparse.issparse(x) else len(terms), 1)
