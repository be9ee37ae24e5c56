"""A report as one HTML page that needs no other file and no network."""

import base64
import io
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

import jinja2
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rareratio.base.display import Summary, Table, format_value, plain, printable

_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, so any script has a font
    "svg.hashsalt": "rareratio",
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.edgecolor": "#98a1ab",
    "axes.labelcolor": "#3b434c",
    "xtick.color": "#98a1ab",
    "ytick.color": "#98a1ab",
    "xtick.labelcolor": "#3b434c",
    "ytick.labelcolor": "#3b434c",
    "lines.linewidth": 1.8,
}
_WIDE, _SMALL = 4.6, 3.1  # inches
_ROW_HEIGHT = 0.25


@dataclass(frozen=True)
class Chart:
    """A plot function that lacks only its `ax`. A chart of `rows` grows with their number."""

    title: str
    draw: Callable[..., Axes]
    caption: str = ""
    rows: int | None = None
    small: bool = False

    def as_address(self) -> str:
        """The picture, inside its own address."""
        height = 2.2 if self.small else 3.2
        height = height if self.rows is None else 0.95 + _ROW_HEIGHT * max(self.rows, 2)
        picture = io.BytesIO()
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure((_SMALL if self.small else _WIDE, height), layout="constrained")
            legend = self.draw(ax=figure.add_subplot()).get_legend()
            if self.small and legend is not None:
                legend.remove()  # small charts share their section's key
            figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"


@dataclass(frozen=True)
class Section:
    """A question and what answers it. `details` are tables that start folded."""

    title: str
    text: str = ""
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    details: list[Table] = field(default_factory=list)
    #: The colour of each series in the small charts.
    key: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Highlight:
    """One of the few numbers at the top of a page."""

    value: str
    label: str
    beside: str = ""


@dataclass(frozen=True)
class Page:
    """The finding first, then the reasons to distrust it, then the evidence."""

    title: str
    subject: str
    finding: list[str]
    highlights: list[Highlight]
    sections: list[Section]

    def html(self, cautions: Sequence[str], notes: list[str]) -> str:
        """The page. Everything that came from a user is escaped."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("rareratio.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: printable(value) if type(value) is str else value,
        )
        template = environment.get_template("page.html")
        return template.render(
            page=self, cautions=cautions, notes=notes, version=version("rareratio")
        )


def details(summary: Summary, shown: Collection[str] = ()) -> Section:
    """The last section: a summary's facts, and its tables other than those already `shown`."""
    values = [format_value(plain(value)) for value in summary.facts.values()]
    facts = Table("The fit", {"fact": list(summary.facts), "value": values})
    rest = [table for key, table in summary.tables.items() if key not in shown]
    return Section("Details", details=[facts, *rest])


def percent(share: float) -> str:
    """A share for a sentence.

    >>> [percent(share) for share in (0.0339, 0.5, 0.00012, 0.9996, 1)]
    ['3.4%', '50%', '0.012%', 'over 99%', '100%']
    """
    if 0.995 <= share < 1:
        return "over 99%"
    return f"{share:.0%}" if share >= 0.0995 or share == 0 else f"{100 * share:.2g}%"


def in_words(names: list[str], most: int = 3) -> str:
    """Names for a sentence.

    >>> in_words(["a", "b", "c"]), in_words(list("abcde"))
    ('a, b and c', 'a, b, c and 2 more')
    """
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
