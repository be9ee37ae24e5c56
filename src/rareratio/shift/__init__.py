"""Covariate shift: what moved, how to weight for it, and whether to trust the weights."""
