"""Functions of the encoded columns that a score is linear in: warps, blocks and the basis."""
