"""From a table to a matrix: frames, column types, gaps and the encoder."""
