"""Two-sample estimators of the density ratio, always target over source."""
