"""Tables with planted answers."""

import numpy as np
import polars as pl
from scipy import special

GROUPS = {"heat": ["a", "c"], "wear": ["b", "c"]}
SLOPES = np.array([[2.0, 0.0, 0.5], [0.0, -2.0, -0.5]])


def two_causes(n_rows=8_000, seed=0, intercept=-5.0):
    """A frame, its outcome, and the two scores."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 3))
    z = intercept + x @ SLOPES.T
    y = rng.random(n_rows) < special.expit(special.logsumexp(z, axis=1))
    return pl.DataFrame(x, schema=["a", "b", "c"]), y.astype(int), z


def one_cause(n_rows=2_000, seed=0, intercept=-2.5, slopes=(1.0, -0.5, 0.0)):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, len(slopes)))
    return x, (rng.random(n_rows) < special.expit(intercept + x @ slopes)).astype(int)
