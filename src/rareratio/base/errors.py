"""The errors and warnings that rareratio raises."""

import inspect
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1])


class RareRatioError(Exception):
    """A problem that the caller can mend. The message names the cause and the remedy."""


class InputError(RareRatioError, ValueError):
    """An argument, a table or a file cannot be used as given."""


class RareRatioWarning(UserWarning):
    """The result stands, but there is something that the caller should know about it."""


def warn(message: str, category: type[RareRatioWarning] = RareRatioWarning) -> str:
    """Warn at the first line outside this package, and return the message for a summary."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
    return message
