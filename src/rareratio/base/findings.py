"""What a fit has to say: records with a code, worded for Python and for the command line.

Both classes are strings, in Python's wording, so callers can print and search them. Our own logic
reads only a finding's `code`.
"""

from typing import Any, Self


class Text(str):
    """Words that may read otherwise on the command line. Joining with ``+`` keeps both wordings.

    >>> (text := "List it in " + option("date_order") + "."), text.for_command
    ('List it in date_order=.', 'List it in --date-order.')
    """

    for_command: str

    def __new__(cls, python: str, command: str | None = None) -> Self:
        text = super().__new__(cls, python)
        text.for_command = for_command(python) if command is None else command
        return text

    def __add__(self, other: str) -> "Text":
        return Text(f"{self}{other}", self.for_command + for_command(other))

    def __radd__(self, other: str) -> "Text":
        return Text(other) + self


class Finding(Text):
    """A reason to distrust a result, such as ``Finding("separation", "...")``.

    One that quotes a cell has other words `for_report`, since reports are passed on.
    """

    code: str
    for_report: str | None

    def __new__(cls, code: str, text: str, for_report: str | None = None) -> Self:
        finding = super().__new__(cls, text)
        finding.code, finding.for_report = code, for_report
        return finding

    @property
    def text(self) -> str:
        return str(self)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.code, self.text


def for_command(text: str) -> str:
    """The wording of any text on the command line."""
    return getattr(text, "for_command", text)


def option(name: str, command: str | None = None) -> Text:
    """A keyword argument, which is an option on the command line."""
    return Text(f"{name}=", f"--{command or name.replace('_', '-')}")


def in_python(text: str) -> Text:
    """Advice that only a program can follow."""
    return Text(text, "")
