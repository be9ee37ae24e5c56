"""A progress bar on standard error, for work that turns out to be long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 2.0
_one_bar = threading.Lock()


@contextmanager
def progress(
    description: str, total: int, show: bool | None = None
) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of `total` steps, from any thread.

    With ``show=None`` the bar appears after two seconds, in a terminal or a notebook only.
    Work inside other work shows no bar of its own.
    """
    interactive = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    if not (interactive if show is None else show) or not _one_bar.acquire(blocking=False):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=not show, redirect_stdout=False)
    task = bar.add_task(description, total=total)
    due = time.monotonic() + (0 if show else _PATIENCE_SECONDS)

    def advance() -> None:
        bar.advance(task)
        if time.monotonic() >= due:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
        _one_bar.release()
