"""The errors and warnings that rareratio raises."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rareratio.base.findings import Finding

_PACKAGE = str(Path(__file__).parents[1])


class RareRatioError(Exception):
    """A problem that the caller can mend. The message names the cause and the remedy."""

    @property
    def text(self) -> str:
        """The message with both of its wordings, which `str` would lose."""
        return self.args[0]


class InputError(RareRatioError, ValueError):
    """An argument, a table or a file cannot be used as given."""


class RareRatioWarning(UserWarning):
    """The result stands, but there is something that the caller should know about it."""


def warn(finding: Finding) -> Finding:
    """Warn at the first line outside this package, and return the finding for a summary."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(RareRatioWarning(finding), stacklevel=level)
    return finding


@contextmanager
def held_back() -> Iterator[list[Finding]]:
    """Gather the findings that are warned of, each once, for the caller to pass on or to drop."""
    ours: list[Finding] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RareRatioWarning)
        yield ours
    for found in caught:
        if not isinstance(found.message, RareRatioWarning):
            warnings.warn_explicit(found.message, found.category, found.filename, found.lineno)
        elif found.message.args[0] not in ours:
            ours.append(found.message.args[0])
