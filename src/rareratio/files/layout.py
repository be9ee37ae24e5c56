"""Find the table in a grid: its header, and which rows and columns hold data."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import polars as pl

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.files.grid import Cells

ROW_LABELS = "row"

_HEAD_ROWS = 50
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_NOTE = re.compile(r"^[*#†※]|\D:|\S+ \S+ \S+ \S")
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average|summe|gesamt|合計|総計):?", re.IGNORECASE)
#: What survey tools put under the names: the questions, and then a row of their own codes.
_SUBHEAD = re.compile(r'\w\?$|^\{"ImportId"|^(Open-Ended )?Response$')
# What pandas and readr call the row labels of a file that they have read and saved again.
_LABEL_COLUMN = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__")


@dataclass(frozen=True)
class Layout:
    """The named columns of a table, as they were typed."""

    cells: pl.DataFrame
    #: The number that a spreadsheet shows beside each row.
    rows: pl.Series
    #: Columns that only number or label the rows.
    labels: tuple[str, ...]
    notes: tuple[str, ...] = ()
    stored_numbers: frozenset[str] = frozenset()


def tidy_name(name: str) -> str:
    """One spelling for names that look the same."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def check_names(names: list[str]) -> None:
    """Refuse names that cannot pick out one column."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is called {listing(repeated)}. Rename them.")
    if patterns := [name for name in names if re.fullmatch(r"\*|\^.*\$", name)]:
        raise InputError(f"Rename the column {listing(patterns)}: polars takes it for a pattern.")


def label_columns(names: list[str]) -> tuple[str, ...]:
    """The columns that pandas or R added to label the rows."""
    return tuple(filter(_LABEL_COLUMN.fullmatch, names))


def find_table(grid: Cells, *, every_row: bool = False) -> Layout:
    """Leave out titles, notes, totals and empty rows, and name the columns.

    With `every_row`, a row of empty cells stays, and so does one that looks like totals.
    """
    rows = _filled_rows(grid.cells)
    if rows.is_empty():
        raise InputError("It is empty.")
    cells = grid.cells if len(rows) == grid.cells.height else grid.cells[rows]
    head = [[tidy_name(cell or "") for cell in row] for row in cells.head(_HEAD_ROWS).iter_rows()]
    top = _header_position(head)
    header, start, end = head[top], _data_start(head, top), _data_end(cells, rows, every_row)
    if all(_NUMBER.fullmatch(name) for name in header if name):
        raise InputError(f"Row {rows[top] + 1} holds only numbers. Add a row of column names.")
    if grid.lengths is not None:
        _check_lengths(header, grid.lengths.gather(rows[top:end]), rows[top:end])
    margins = {"Text above the header": rows[:top], "A second header": rows[top + 1 : start]}
    margins["Text below the data"] = rows[end:]
    notes = [f"{what} ({_span(own)}) was left out." for what, own in margins.items() if len(own)]
    kept = _with_empty_rows(grid, rows, start, end) if every_row else rows[start:end]
    if kept.is_empty():
        raise InputError("It has a header, but no rows of data.")
    body, rows = cells[start:end] if len(kept) == end - start else grid.cells[kept], kept + 1
    named, labels = _name_columns(header, body, rows)
    stored = frozenset(name for name in named if named[name].name in grid.stored_numbers)
    return Layout(pl.DataFrame(named), rows, labels, (*grid.notes, *notes), stored)


def _is_blank(cell: pl.Expr) -> pl.Expr:
    return cell.is_null() | (cell.str.strip_chars() == "")


def _filled_rows(cells: pl.DataFrame) -> pl.Series:
    """The positions of the rows that hold anything."""
    positions = pl.int_range(cells.height, eager=True)
    if not cells.width or not cells.select(_is_blank(pl.first()).any()).item():
        return positions
    return positions.filter(~cells.select(pl.all_horizontal(_is_blank(pl.all()))).to_series())


def _with_empty_rows(grid: Cells, rows: pl.Series, start: int, end: int) -> pl.Series:
    """The data, and its rows of empty cells. An empty line is one only amid a single column."""
    at = pl.int_range(
        rows[start - 1] + 1, rows[end - 1] + 1 if end < len(rows) else grid.cells.height, eager=True
    )
    if not grid.separator or grid.cells.width == 1:
        return at.filter(
            (at <= rows[end - 1]) | (grid.cells[:, 0].gather(at) == "").fill_null(False)
        )
    filled = grid.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return at.filter(
        (filled if grid.lengths is None else grid.lengths > 1).gather(at) | at.is_in(rows.implode())
    )


def _header_position(head: list[list[str]]) -> int:
    """The first wide row, unless a fuller row of words follows: then it was a note."""
    counts = [sum(map(bool, row)) for row in head]
    widest = sorted(counts)[-2 if len(counts) > 3 else -1]  # one row alone may be ragged
    top = next(at for at, count in enumerate(counts) if 2 * count > widest)
    for at in range(top + 1, len(head)):
        if min(counts[at], widest) > counts[top]:
            row_labels = counts[at] == counts[top] + 1 and not head[top][0] and at == top + 1
            if any(map(_NUMBER.fullmatch, head[at])) or (
                row_labels and not _has_numbers(head[at:])
            ):
                break
            top = at
    return top


def _data_start(head: list[list[str]], top: int) -> int:
    """Under a survey's further header rows, which are not like any row below them."""
    below = head[top + 1 :][:10]
    shares = [sum(bool(_SUBHEAD.search(c)) for c in row) / sum(map(bool, row)) for row in below]
    last = max((at for at, share in enumerate(shares) if share > 0.5), default=-1)
    return top + 2 + last if last < min(2, len(shares) - 1) else top + 1


def _has_numbers(rows: list[list[str]]) -> bool:
    return any(_NUMBER.fullmatch(cell) for row in rows for cell in row)


def _data_end(cells: pl.DataFrame, rows: pl.Series, every_row: bool) -> int:
    """Where the data stops: before one-cell notes under an empty row, and a row of totals."""

    def values(at: int) -> list[tuple[int, str]]:
        return [(i, cell.strip()) for i, cell in enumerate(cells.row(at)) if cell and cell.strip()]

    end = cells.height
    for at in range(end - 1, max(end - _HEAD_ROWS, 1), -1):
        if cells.width < 2 or len(values(at)) > 1 or not _NOTE.search(values(at)[0][1]):
            break
        if rows[at] > rows[at - 1] + 1:
            end = at
    if not any(len(values(at)) > 1 for at in range(min(end, _HEAD_ROWS))):
        end = cells.height  # a single column with gaps
    column, label = values(end - 1)[0]
    totals = _TOTAL.fullmatch(label) and (cells[:, column] == label).sum() == 1
    return end - 1 if totals and end > 2 and not every_row else end


def _span(rows: pl.Series) -> str:
    return f"row {rows[0] + 1:,}" if len(rows) == 1 else f"rows {rows[0] + 1:,} to {rows[-1] + 1:,}"


def _check_lengths(header: list[str], lengths: pl.Series, rows: pl.Series) -> None:
    """Refuse a line with too few cells: nothing tells which of them is missing."""
    needed = max(at for at, name in enumerate(header) if name) + 1
    if (short := lengths < needed).any():
        at = short.arg_true()[0]
        raise InputError(
            f"Row {rows[at] + 1:,} has {lengths[at]} cells, but the header has {needed}. "
            "Complete the row or remove it."
        )


def _name_columns(
    header: list[str], body: pl.DataFrame, rows: pl.Series
) -> tuple[dict[str, pl.Series], tuple[str, ...]]:
    used = [
        (name, column)
        for name, column in zip(header, body, strict=True)
        if name or (column.str.strip_chars() != "").any()
    ]
    names, columns = [name for name, _ in used], [column for _, column in used]
    labels = label_columns(names)
    if not names[-1] and not columns[-1].has_nulls() and _counts_rows(columns[0]):
        names = ["", *names[:-1]]  # R's write.table starts its header one column late
    if not names[0] and columns[0].n_unique() * 2 > body.height:
        names[0] = ROW_LABELS if ROW_LABELS not in names else f"{ROW_LABELS} (unnamed)"
        labels = (names[0], *labels)
    if "" in names:
        column = columns[names.index("")]
        at = (column.str.strip_chars() != "").arg_true()[0]
        raise InputError(
            f"Row {rows[at]:,} has {column[at]!r} in a column that has no name. "
            "Name the column, or put quotes around text that holds the separator."
        )
    check_names(names)
    return dict(zip(names, columns, strict=True)), labels


def _counts_rows(column: pl.Series) -> bool:
    return column.equals(pl.int_range(1, len(column) + 1, eager=True).cast(pl.String))
