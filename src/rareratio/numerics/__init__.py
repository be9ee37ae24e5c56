"""Sums over row blocks, losses, penalties, the solver and kernel sums."""
