"""Errors, argument checks, threads, progress and the display of results."""
