"""Tables and summaries in a terminal, a notebook, a frame and JSON."""

import json

import numpy as np
from rich.cells import cell_len

from rareratio.base.display import Summary, Table

TABLE = Table("Terms", {"term": ["温度", "<b>\x1b[2J"], "value": np.array([1234.5, np.nan])})
SUMMARY = Summary("Fit", {"rows": np.int64(12_000)}, {"terms": TABLE}, ("<i>few</i>",), ("Note.",))


def test_a_users_text_stays_text():
    assert "\x1b" not in repr(SUMMARY)
    assert "<b>\\x1b[2J" in repr(SUMMARY)
    page = SUMMARY._repr_html_()
    assert "&lt;b&gt;" in page
    assert "&lt;i&gt;few" in page


def test_wide_characters_line_up():
    _, header, rule, first, _ = repr(TABLE).splitlines()
    assert cell_len(header) == cell_len(rule) == cell_len(first)


def test_json_has_no_nan_and_no_numpy_types():
    document = json.loads(json.dumps(SUMMARY.to_dict(), allow_nan=False))
    assert document["facts"] == {"rows": 12_000}
    assert [row["value"] for row in document["tables"]["terms"]] == [1234.5, None]


def test_a_long_table_is_cut_in_print_only():
    table = Table("Long", {"n": range(100)})
    assert repr(table).endswith("... and 40 more rows")
    assert Summary("Fit", {}, {"long": table}).to_frame()["n"].to_list() == list(range(100))
