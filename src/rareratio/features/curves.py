"""Readable curved terms: each column warped, with hinges and a square where they are wanted."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Array
from rareratio.features.warps import Warp


@dataclass(frozen=True, eq=False)
class Curves:
    warps: tuple[Warp, ...]
    ranges: Array

    def __call__(self, x: Array) -> Array:
        return np.asarray(x)
