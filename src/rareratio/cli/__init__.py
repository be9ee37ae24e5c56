"""The command line: one module for each command."""

from rareratio.cli.app import main

__all__ = ["main"]
