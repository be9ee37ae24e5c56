"""Detectable models as scikit-learn classifiers."""
