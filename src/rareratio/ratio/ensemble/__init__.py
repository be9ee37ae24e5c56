"""The members of `DensityRatio`, and how they are calibrated and combined."""
