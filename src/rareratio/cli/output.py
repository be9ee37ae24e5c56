"""What a command says and writes. Results go to standard output, and all else to standard error."""

import hashlib
import json
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rareratio.base.display import Summary, printable
from rareratio.base.errors import held_back
from rareratio.base.findings import Finding, for_command

if TYPE_CHECKING:
    from rareratio.files.tables import TableFile
    from rareratio.report.page import Page

_PATIENCE_SECONDS = 2.0
#: A report ends with the digest of each table that was written with it, so a later run can tell
#: those from the user's own files.
_COMPANION = re.compile(rb"<!-- with (\w+\.\w+) ([0-9a-f]{64}) -->")


def for_terminal(message: str) -> str:
    """A library message on one line, with options in place of Python's arguments."""
    return printable(" ".join(for_command(message).splitlines()))


def say(text: str) -> None:
    """Write a line to standard error."""
    print(for_terminal(text), file=sys.stderr, flush=True)


@dataclass
class Log:
    """Notes on what a command assumed, and reasons to distrust its result."""

    notes: list[str] = field(default_factory=list)
    cautions: list[Finding] = field(default_factory=list)

    def note(self, *notes: str) -> None:
        """Say something now, and again in the report."""
        for note in map(for_terminal, notes):
            if note not in self.notes:
                self.notes.append(note)
                say(f"Note: {note}")

    def caution(self, *cautions: Finding) -> None:
        """Keep a warning for the end, where it will be seen."""
        worded = (Finding(found.code, for_terminal(found), found.for_report) for found in cautions)
        self.cautions = list(dict.fromkeys([*self.cautions, *worded]))

    @contextmanager
    def stage(self, doing: str) -> Iterator[None]:
        """Name a step if it turns out to be long, and keep the warnings that it raises."""
        timer = threading.Timer(_PATIENCE_SECONDS, say, [f"{doing} ..."])
        timer.daemon = True
        timer.start()
        with warnings.catch_warnings(action="ignore"), held_back() as findings:
            try:
                yield
            finally:
                timer.cancel()
        self.caution(*findings)

    def say_cautions(self) -> None:
        """Print the warnings."""
        for caution in self.cautions:
            say(f"Warning: {caution}")


def results_folder(
    out: Path | None, command: str, names: Iterable[str], inputs: Sequence[Path]
) -> Path:
    """The folder for a command's files, checked before the long work starts."""
    from rareratio.files.writing import check_outputs

    if out is None:
        folders = (Path(f"rareratio-{command}" + (f"-{n}" if n > 1 else "")) for n in count(1))
        out = next(folder for folder in folders if not os.path.exists(folder))
    check_outputs([out.expanduser() / name for name in names], inputs)
    return out.expanduser()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _earlier_tables(folder: Path) -> list[Path]:
    """The tables that an earlier command wrote into a folder, and that nobody has changed."""
    with suppress(OSError):
        listed = _COMPANION.findall((folder / "report.html").read_bytes())
        found = {folder / name.decode(): digest.decode() for name, digest in listed}
        return [path for path in filter(Path.is_file, found) if _digest(path) == found[path]]
    return []


@dataclass(frozen=True)
class Results:
    """Everything that a fitting command found."""

    model: Any
    #: The short form, for the terminal.
    printed: Summary
    #: The full form, for JSON.
    summary: Summary
    page: "Page"
    #: Further files, each with the function that writes it.
    writers: dict[str, Callable[[Path], None]] = field(default_factory=dict)

    def deliver(self, folder: Path, log: Log, as_json: bool, read: Sequence["TableFile"]) -> None:
        """Write the files, then print the summary, the warnings and the files' names.

        The model remembers how the first of the tables that were `read` was written.
        """
        log.caution(*self.summary.warnings)
        notes = [*log.notes, *filter(None, map(for_command, self.summary.notes))]
        with log.stage("Drawing the report"), held_back():  # the plots predict for rows of the fit
            html = self.page.html([own.for_report or own for own in log.cautions], notes)
        with log.stage("Writing the results"):
            self._write(folder, html, read)
        names = [*self.writers, *["model.json"] * (self.model is not None), "report.html"]
        paths = {Path(name).stem: str(folder / name) for name in names}
        if as_json:
            full = replace(self.summary, warnings=tuple(log.cautions), notes=tuple(notes))
            print(
                json.dumps(
                    {"finding": self.page.finding, **full.to_dict(), "files": paths}, indent=2
                )
            )
        else:
            print(replace(self.printed, warnings=(), notes=tuple(self.page.finding)), end="\n\n")
            print(*(f"Wrote {printable(path)}" for path in paths.values()), sep="\n", flush=True)
        log.say_cautions()

    def _write(self, folder: Path, html: str, read: Sequence["TableFile"]) -> None:
        from rareratio.files.models import save, spelt_as
        from rareratio.files.writing import replacing

        kept = [*(folder / name for name in self.writers), *(file.path for file in read)]
        stale = {path.resolve() for path in _earlier_tables(folder)} - {p.resolve() for p in kept}
        for name, write in self.writers.items():  # first, since they take long
            write(folder / name)
            html += f"<!-- with {name} {_digest(folder / name)} -->\n"
        if self.model is not None:
            save(spelt_as(self.model, read[0].schema), folder / "model.json")
        with replacing(folder / "report.html") as file:
            file.write(html.encode(errors="replace"))
        for path in stale:
            path.unlink()
