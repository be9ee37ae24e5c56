"""The program: its commands, its errors and its exit codes."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from cyclopts import App, CycloptsError, Parameter

from rareratio.base.errors import RareRatioError
from rareratio.cli.commands import compare, demo, evaluate, fit, predict, presence
from rareratio.cli.options.compare import CheckFailedError

BAD_INPUT, BAD_USAGE, CHECK_FAILED = 1, 2, 3
INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143


def _version() -> str:
    from importlib.metadata import version

    return version("rareratio")


def _app() -> App:
    app = App(
        name="rareratio",
        help="Rare-event regression and density ratios, from a table to a report.\n\n"
        "To see both at work on made-up data, run: rareratio demo",
        version=_version,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
        suppress_keyboard_interrupt=False,
        result_action="return_none",
    )
    commands: list[Callable[..., None]] = [fit, compare, presence, predict, evaluate, demo]
    for position, command in enumerate(commands):
        app.command(command, sort_key=position)
    return app


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default the signal ends the process at once, which would leave half-written files."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with _unwinding_on_sigterm():
            _app()(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        return _stop(f"{error} See --help.", BAD_USAGE)
    except CheckFailedError as failure:
        print(failure, file=sys.stderr)
        return CHECK_FAILED
    except RareRatioError as error:
        return _stop(error.text, BAD_INPUT)
    except MemoryError:
        return _stop("Out of memory. Save the table as a folder of Parquet files.", BAD_INPUT)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python flushes again
        return PIPE_CLOSED
    return 0


def _stop(message: str, code: int) -> int:
    from rareratio.cli.output import for_terminal

    print(f"Error: {for_terminal(message)}", file=sys.stderr)
    return code
