"""From records and rasters to the tables of a fit, and from a model back to a map."""
