"""Which terms each of the K scores may use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.checks import check_count
from rareratio.base.errors import InputError
from rareratio.base.types import Indices, Mask
from rareratio.numerics.gram import Selection
from rareratio.numerics.newton import MOST_NEWTON_COEFFICIENTS
from rareratio.tables.columns import column_positions
from rareratio.tables.encoder import Encoder
from rareratio.tables.intake import Data
from rareratio.tables.redundancy import redundant_terms

MOST_GROUPS = 64
_MOST_CLUSTERS = 8


@dataclass(frozen=True, eq=False)
class Groups:
    """`members` is (K, terms). `free` components all use every term, so their order is open."""

    names: tuple[str, ...]
    members: Mask
    free: bool

    @staticmethod
    def of_components(count: int, n_terms: int) -> "Groups":
        return Groups(component_names(count), np.ones((count, n_terms), bool), free=True)


def component_names(count: int) -> tuple[str, ...]:
    return tuple(f"component {k + 1}" for k in range(count))


def resolve_groups(groups: Any, data: Data, n_clusters: int | None = None) -> Groups:
    """Groups from a count, a mapping of names to columns, or ``"cluster"``."""
    encoder = data.encoder
    if isinstance(groups, str) and groups == "cluster":
        labels = _cluster_columns(data, n_clusters)
        names = np.array(encoder.names, dtype=object)
        groups = {f"cluster {k + 1}": names[labels == k] for k in range(max(labels.max(), 0) + 1)}
    if isinstance(groups, str | Sequence):
        raise InputError(
            f"groups must be a count, a mapping of names to columns, or 'cluster'; got {groups!r}."
        )
    count = check_count("groups", len(groups) if isinstance(groups, Mapping) else groups)
    if count > MOST_GROUPS:
        raise InputError(f"There are {count} groups; the limit is {MOST_GROUPS}.")
    if not isinstance(groups, Mapping):
        return Groups.of_components(count, len(encoder.terms))
    members = np.zeros((count, len(encoder.terms)), bool)
    for row, columns in zip(members, groups.values(), strict=True):
        used = {encoder.names[j] for j in column_positions(columns, encoder.names, "groups")}
        row[:] = [term.column in used for term in encoder.terms]
    return Groups(tuple(map(str, groups)), members, free=False)


def without_redundant(groups: Groups, data: Data, *, combinations: bool) -> tuple[Groups, Encoder]:
    """Take redundant terms out of each group, and note them in the encoder."""
    encoder, members = data.encoder, groups.members.copy()
    for among in groups.members[: 1 if groups.free else None]:
        reasons = redundant_terms(
            data.rows, encoder.terms, encoder.scaling, among, combinations=combinations
        )
        if reasons:
            members[np.ix_((groups.members == among).all(axis=1), list(reasons))] = False
            encoder = encoder.noting(reasons)
    return Groups(groups.names, members, groups.free), encoder


def _cluster_columns(data: Data, count: int | None) -> Indices:
    """Ward's clustering of the columns by correlation, as in Omae, Komori and Eguchi (2017).

    Without a count, the one with the best mean silhouette is used. Unused columns get -1.
    """
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform
    from sklearn.metrics import silhouette_score

    encoder = data.encoder
    varying = np.array([term.sd > 0 for term in encoder.terms], bool)
    if varying.sum() > MOST_NEWTON_COEFFICIENTS:
        raise InputError(f"groups='cluster' takes at most {MOST_NEWTON_COEFFICIENTS:,} terms.")
    owners = np.array([encoder.names.index(term.column) for term in encoder.terms], int)[varying]
    used, first = np.unique(owners, return_index=True)
    labels = np.full(len(encoder.names), -1)
    labels[used] = 0
    if len(used) < (3 if count is None else 2):
        return labels
    selection = Selection(np.append(True, varying)[None], encoder.scaling)
    gram = data.rows.sum(selection.weighted_gram)
    # Two columns are as close as their closest terms; a column's sign carries no meaning.
    closeness = np.abs(gram[1:, 1:] / gram[0, 0])
    closeness = np.maximum.reduceat(np.maximum.reduceat(closeness, first), first, axis=1)
    distance = np.sqrt(np.clip(1 - closeness, 0, 1)) * (1 - np.eye(len(used)))
    tree = hierarchy.ward(squareform(distance, checks=False))
    counts = list(range(2, min(_MOST_CLUSTERS + 1, len(used))))
    if count is not None:
        counts = [min(check_count("n_clusters", count), len(used))]
    cuts = [hierarchy.cut_tree(tree, size)[:, 0] for size in counts]
    if len(cuts) > 1:
        cuts.sort(key=lambda cut: -silhouette_score(distance, cut, metric="precomputed"))
    labels[used] = cuts[0]
    return labels
