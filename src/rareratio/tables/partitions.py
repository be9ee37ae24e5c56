"""Learning the columns of a Dask table without reading its rows."""

import numpy as np
from scipy import sparse

from rareratio.base.errors import InputError
from rareratio.base.types import TableLike
from rareratio.numerics.partitions import Partitions
from rareratio.tables.columns import Source

_HEAD_ROWS = 10_000


def head_of(table: TableLike, *, typed: bool = False) -> Source:
    """A table in memory with the columns of a Dask table.

    It has no rows, unless it is to be `typed` and some columns' types show only in their values.
    """
    if table.ndim != 2:
        raise InputError(f"Expected a 2D table of rows and columns, but it has {table.ndim} axes.")
    if hasattr(table, "columns"):
        from dask.dataframe.utils import make_meta

        empty = make_meta(table)
    else:
        from dask.array.utils import meta_from_array

        if np.isnan(table.shape[1]):
            raise InputError("The Dask array's width is unknown; call compute_chunk_sizes().")
        blank = np.empty((0, table.shape[1]), table.dtype)
        empty = sparse.csr_array(blank) if sparse.issparse(meta_from_array(table)) else blank
    head = Source.of(empty, fewest_rows=0)
    if typed and {None, "text"} & set(head.access.declared_types()):
        for part in Partitions.of(table).parts:
            if (rows := part[:_HEAD_ROWS].compute()).shape[0]:
                return Source.of(rows)
    return head
