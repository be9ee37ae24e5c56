"""What every plot shares: the axes, the colours, and labels that stay plain text."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from matplotlib import dates, font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import FuncFormatter
from rich.cells import cell_len, set_cell_size

from rareratio.base.display import printable

#: Colours that people with any common kind of colour blindness can tell apart.
PALETTE = ("#1f6fb2", "#d9700a", "#18926f", "#b4508c", "#6b5fc7", "#9a7b00", "#3aa6d0", "#555c66")
BLUE, ORANGE = PALETTE[:2]
GREY, INK = "#98a1ab", "#1b2129"
DIVERGING = LinearSegmentedColormap.from_list("ratio", [BLUE, "#f7f7f7", ORANGE])

_CHARACTERS_PER_INCH = 11
_WIDE_SCRIPT_FONTS = (
    "Noto Sans CJK JP",
    "Hiragino Sans",
    "Yu Gothic",
    "Meiryo",
    "IPAexGothic",
    "Arial Unicode MS",
)

PERCENT = FuncFormatter(lambda value, _: f"{100 * value:.3g}%")
PLAIN = FuncFormatter(
    lambda value, _: f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.6g}"
)


def axes(ax: Axes | None, xlabel: str = "", ylabel: str = "") -> Axes:
    """The given axes, or those of a new figure, with their labels."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    width, height = np.array(ax.figure.bbox.size) / ax.figure.dpi * _CHARACTERS_PER_INCH
    ax.set_xlabel(shorten(xlabel, int(width)), **as_text())
    ax.set_ylabel(shorten(ylabel, int(height)), **as_text())
    return ax


def as_text() -> dict[str, Any]:
    """Text settings under which ``$`` is a dollar sign and Japanese has a font."""
    return {"parse_math": False, "fontfamily": [*rcParams["font.family"], *_fallback_fonts()]}


@cache
def _fallback_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _WIDE_SCRIPT_FONTS if name in installed][:1]


def shorten(text: object, width: int = 28) -> str:
    """A label that fits. The end is kept too, since long names often differ only there.

    >>> shorten("temperature of the second bearing", 20)
    'temperature o…earing'
    """
    label = printable(str(text))
    if cell_len(label) <= width:
        return label
    tail = label[-(width // 3) :]
    return f"{set_cell_size(label, max(1, width - cell_len(tail) - 1))}…{tail}"


def label_rows(ax: Axes, labels: Iterable[object], width: int = 28) -> None:
    """Name the rows of a horizontal chart, the first at the top."""
    names = [shorten(label, width) for label in labels]
    ax.set_yticks(range(len(names)), names, **as_text())
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=7)
    ax.spines["left"].set_visible(False)


def legend(ax: Axes, named: dict[str, Any]) -> None:
    """A legend above the axes. Any name is shown, even one that starts with ``_``."""
    box = ax.legend(
        named.values(),
        ["name"] * len(named),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        ncols=3,
        columnspacing=1,
        handletextpad=0.4,
        frameon=False,
    )
    for text, name in zip(box.get_texts(), named, strict=True):
        text.set(text=shorten(name), **as_text())


def colour(position: int) -> str:
    """The colour of a component or a series."""
    return PALETTE[position % len(PALETTE)]


def mark_values(ax: Axes, values: Any, kind: str, side: Any = "x") -> Any:
    """Set an axis for a column's values, and return them as they are to be drawn."""
    axis = ax.xaxis if side == "x" else ax.yaxis
    if kind != "date":
        ax.locator_params(axis=side, nbins=4)
        axis.set_major_formatter(PLAIN)
        return values
    locator = dates.AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return (np.asarray(values) * 86_400).astype("datetime64[s]")
