"""Names for the array types that every layer passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.integer[Any]]

#: A dense array or a SciPy CSR array of terms.
Matrix: TypeAlias = Any

#: What users pass as ``X``: an array, a sparse matrix, or a pandas, polars or Dask frame.
TableLike: TypeAlias = Any
