"""The parts of the presence-only estimators."""
