"""Results as small tables, shown alike in a terminal, a notebook, a frame and JSON."""

import html
import math
import textwrap
import unicodedata
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rich.cells import cell_len

from rareratio.base.findings import Finding

_PRINTED_ROWS = 60
_LINE_WIDTH = 100


def printable(text: str) -> str:
    """Spell out control characters, so that a column name cannot steer a terminal."""
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) == "Cc" else char for char in text
    )


def format_value(value: object) -> str:
    """Four significant digits; a value that does not exist is blank.

    >>> [format_value(v) for v in (14847.2, 0.012345, 12000, None, 2e-9)]
    ['14,847', '0.01235', '12,000', '', '2e-09']
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) or (isinstance(value, float) and 1e3 <= abs(value) < 1e12):
        return f"{value:,.0f}"
    return f"{value:.4g}" if isinstance(value, float) else printable(str(value))


def plain(value: Any) -> Any:
    """Python values that JSON can hold: NumPy types are unwrapped, and NaN and inf become None."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """Named columns of equal length. ``table["name"]`` is a column as an array."""

    title: str
    columns: dict[str, Any]

    def __getitem__(self, name: str) -> np.ndarray[Any, Any]:
        return np.asarray(self.columns[name])

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def to_frame(self) -> Any:
        """The table as a polars frame."""
        import polars

        return polars.DataFrame(self._lists(), strict=False)

    def to_dict(self) -> list[dict[str, Any]]:
        """One record for each row, ready for JSON."""
        rows = zip(*plain(self.columns).values(), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def cells(self) -> list[list[str]]:
        """The formatted rows, without the header."""
        rows = zip(*self._lists().values(), strict=True)
        return [[format_value(value) for value in row] for row in rows]

    def holds_text(self) -> list[bool]:
        """Which columns align to the left."""
        return [any(isinstance(value, str) for value in column) for column in self.columns.values()]

    def _lists(self) -> dict[str, list[Any]]:
        return {name: list(map(_unwrap, column)) for name, column in self.columns.items()}

    def __repr__(self) -> str:
        rows = [[printable(name) for name in self.columns], *self.cells()[:_PRINTED_ROWS]]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        left = self.holds_text()
        lines = ["  " + "  ".join(map(_pad, row, widths, left)).rstrip() for row in rows]
        if len(self) > _PRINTED_ROWS:
            lines.append(f"  ... and {len(self) - _PRINTED_ROWS:,} more rows")
        return "\n".join([printable(self.title), *lines])

    def _repr_html_(self) -> str:
        sides = ["left" if text else "right" for text in self.holds_text()]

        def row(cells: list[str], tag: str) -> str:
            pairs = zip(cells, sides, strict=True)
            inner = (f'<{tag} style="text-align:{s}">{html.escape(c)}</{tag}>' for c, s in pairs)
            return f"<tr>{''.join(inner)}</tr>"

        body = "".join(row(cells, "td") for cells in self.cells())
        return (
            f"<table><caption>{html.escape(self.title)}</caption>"
            f"<thead>{row(list(self.columns), 'th')}</thead><tbody>{body}</tbody></table>"
        )


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """What a fit found: a few facts, tables by key, reasons for distrust, and plain notes."""

    title: str
    facts: dict[str, Any]
    tables: dict[str, Table] = field(default_factory=dict)
    warnings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()

    def to_frame(self, table: str | None = None) -> Any:
        """One of the tables as a polars frame: by default the coefficients, or else the first."""
        default = "coefficients" if "coefficients" in self.tables else next(iter(self.tables))
        return self.tables[table or default].to_frame()

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        return {
            "title": self.title,
            "facts": plain(self.facts),
            "tables": {key: table.to_dict() for key, table in self.tables.items()},
            "warnings": list(map(str, self.warnings)),
            "notes": list(map(str, self.notes)),
        }

    def _facts(self) -> dict[str, str]:
        return {printable(name): format_value(_unwrap(v)) for name, v in self.facts.items()}

    def _remarks(self) -> list[str]:
        return [*(f"Warning: {text}" for text in self.warnings), *self.notes]

    def __repr__(self) -> str:
        facts = self._facts()
        width = max(map(cell_len, facts), default=0)
        head = [
            printable(self.title),
            *(f"  {_pad(k, width, True)}  {v}" for k, v in facts.items()),
        ]
        remarks = [
            textwrap.fill(printable(text), _LINE_WIDTH, subsequent_indent="  ")
            for text in self._remarks()
        ]
        parts = ["\n".join(head), *map(repr, self.tables.values()), "\n".join(remarks)]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        facts = (f"<li>{html.escape(k)}: {html.escape(v)}</li>" for k, v in self._facts().items())
        tables = (table._repr_html_() for table in self.tables.values())
        remarks = (f"<p>{html.escape(text)}</p>" for text in self._remarks())
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><h4>{html.escape(self.title)}</h4>'
            f"<ul>{''.join(facts)}</ul>{''.join(tables)}{''.join(remarks)}</div>"
        )


def _unwrap(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _pad(text: str, width: int, left: bool) -> str:
    gap = " " * (width - cell_len(text))
    return text + gap if left else gap + text
