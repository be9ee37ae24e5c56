"""From a table to a matrix: column types, missing values, warps and bases."""
