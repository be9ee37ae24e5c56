"""The parts that the kernel estimators of a density ratio share."""
