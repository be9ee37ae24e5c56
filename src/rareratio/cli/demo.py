"""``rareratio demo``."""

from pathlib import Path


def demo(*, out: Path | None = None) -> None:
    """Run fit and compare on made-up data whose answers are known.

    Example:
    rareratio demo --out demo

    Parameters
    ----------
    out
        The folder for the tables and the results. By default a new one is made here.
    """
    from rareratio.cli.jobs.demo import run

    run(out)
