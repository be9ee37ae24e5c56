"""Presence-only estimators, and their scores."""
