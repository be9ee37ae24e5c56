"""Every way of saving one table gives that table, or a message that names the cause."""

import datetime as dt
import gzip
import sys
import unicodedata
import warnings
import zipfile
from importlib.util import find_spec

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import rareratio as rr
from rareratio.files import grid

CLEAN = """\
id,city,day,load,count,failed
007,Köln,2024-01-15,1234.5,12000,true
012,São Paulo,2024-02-03,-22.75,3,false
013,Paris,2024-11-28,,45,true
020,Köln,2023-07-04,0.125,7,false
"""
EXPECTED = pl.DataFrame(
    {
        "id": ["007", "012", "013", "020"],
        "city": ["Köln", "São Paulo", "Paris", "Köln"],
        "day": [dt.date(*d) for d in [(2024, 1, 15), (2024, 2, 3), (2024, 11, 28), (2023, 7, 4)]],
        "load": [1234.5, -22.75, None, 0.125],
        "count": [12000, 3, 45, 7],
        "failed": [True, False, True, False],
    }
)
ROWS = [line.split(",") for line in CLEAN.splitlines()]
SEMICOLONS = CLEAN.replace(",", ";")
EUROPEAN = SEMICOLONS.replace(".", ",")


def lines(form):
    return "".join(form(at, row) + "\n" for at, row in enumerate(ROWS))


def dates(form):
    text = CLEAN
    for day in EXPECTED["day"]:
        text = text.replace(day.isoformat(), day.strftime(form))
    return text


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return rr.read_table(path, **options)

    return read


SILENT_FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": lines(lambda _, row: " ".join(f'"{c}"' if " " in c or not c else c for c in row)),
    "aligned": lines(
        lambda _, row: "".join(f"{c or 'NA':>12} ".replace("São Paulo", '"São Paulo"') for c in row)
    ),
    "quoted tabs": lines(lambda _, row: "\t".join(f'"{cell}"' for cell in row)),
    "sep line": "sep=;\n" + SEMICOLONS,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "all quoted": lines(lambda _, row: ",".join(f'"{cell}"' for cell in row)),
    "quoted after spaces": lines(lambda _, row: ", ".join(f'"{cell}"' for cell in row)),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "decimal commas": EUROPEAN,
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("12000", '"12,000"'),
    "thousands points": EUROPEAN.replace("1234", "1.234").replace("12000", "12.000"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234").replace("12000", "12 000"),
    "accountant's minus": CLEAN.replace("-22.75", "(22.75)"),
    "typographic minus": CLEAN.replace("-22.75", "\u221222.75"),
    "whole numbers with a point": CLEAN.replace(",45,", ",45.0,"),
    **{
        f"missing {mark}": CLEAN.replace(",,", f",{mark},")
        for mark in ("NA", "N/A", "null", "NaN", ".", "#DIV/0!")
    },
    "TRUE": CLEAN.replace("true", "TRUE").replace("false", "FALSE"),
    "Yes": CLEAN.replace("true", "Yes").replace("false", "No"),
    **{
        form: dates(form)
        for form in (
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%d-%b-%y",
            '"%B %d, %Y"',
            "%Y年%m月%d日",
            "%Y-%m-%d 00:00:00",
        )
    },
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "empty rows": CLEAN.replace("\n012", "\n\n  \n,,,,,\n012") + "\n,,,,,\n",
    "spaces in the header": CLEAN.replace("city,", " city ,"),
}
NOTED_FORMS = {
    "windows-1252": (CLEAN.encode("cp1252"), "Windows-1252"),
    "title": ("Pump survey, 2024\n\n" + CLEAN, r"above the header \(row 1\)"),
    "title and decimal commas": ("Pumps, 2024\nBy;Ann\n\n" + EUROPEAN, "rows 1 to 2"),
    "two header rows": (",Where,,What,,\n" + CLEAN, "above the header"),
    "survey export": (
        CLEAN.replace(
            "\n",
            "\nID,Where?,When,Load,Count,Did it fail?\n"
            + ",".join(['"{""ImportId"":""Q""}"'] * 6)
            + "\n",
            1,
        ),
        r"second header \(rows 2 to 3\)",
    ),
    "totals": (CLEAN + "Total,,,1211.875,12055,\n", r"below the data \(row 6\)"),
    "footnote": (CLEAN + "\nSource: our records\n", "below the data"),
    "pandas index": (
        lines(lambda at, row: ",".join([str(at - 1) if at else "", *row])),
        "row labels",
    ),
    "pandas index, saved again": (
        lines(lambda at, row: ",".join([str(at) if at else "Unnamed: 0", *row])),
        "row labels",
    ),
    "R write.csv": (lines(lambda at, row: ",".join([f'"{at or ""}"', *row])), "row labels"),
    "R write.table": (
        lines(lambda at, row: "\t".join([str(at), *row] if at else row)),
        "row labels",
    ),
    "units": (
        CLEAN.replace("5,1", "5 kg,1")
        .replace("5,3", "5 kg,3")
        .replace("25,7", "25 kg,7")
        .replace("15 kg", "15"),
        "without 'kg'",
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", SILENT_FORMS)
def test_a_spelling_gives_the_clean_table(read, form):
    assert_frame_equal(read(SILENT_FORMS[form]), EXPECTED)


@pytest.mark.parametrize("form", NOTED_FORMS)
def test_what_is_left_out_or_assumed_is_said(read, form):
    content, note = NOTED_FORMS[form]
    with pytest.warns(rr.RareRatioWarning, match=note):
        assert_frame_equal(read(content), EXPECTED)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "only numbers"),
        ("a,a\n1,2\n", "More than one column is called 'a'"),
        (CLEAN.replace("Paris", "Paris, Texas"), "Row 4 has 'true' in a column that has no name"),
        (CLEAN.replace("Paris,", ""), "Row 4 has 5 cells"),
        (CLEAN[:-12], "Row 5 has 4 cells"),
        (CLEAN.replace("Paris", '"Paris'), "quotes from line 4"),
        ('a,b\n"1,234",x\n5,y\n', "could mean 1234 or 1.234"),
        ("a;b\n45.000;x\n950;y\n", "could mean 45 or 45000"),
        ("a,b\n01/02/2024,x\n03/04/2024,y\n", "could mean 2024-02-01 or 2024-01-02"),
        (gzip.compress(CLEAN.encode())[:-20], "ended before"),
        pytest.param(
            CLEAN.encode() + b"1,x,,1,1,\n" * 110_000 + b"1,K\xf6ln,,1,1,\n",
            "not valid utf-8.*encoding=",
            id="mixed",
        ),
        (b"PAR1 and no more", "Cannot read"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a CSV"),
    ],
)
def test_a_doubtful_file_gets_a_message_that_names_the_cause(read, content, cause):
    with pytest.raises(rr.InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("content", "column", "cause"),
    [
        (CLEAN.replace("-22.75", "broken"), "load", r"numbers, but it has 'broken' \(row 3"),
        (CLEAN.replace("2024-11-28", "2024-13-45"), "day", r"dates, but it has .* \(row 4"),
        (CLEAN.replace("\n007", "\n,,,kg,,\n007"), "load", r"'kg' \(row 2.*units"),
    ],
)
def test_an_untidy_column_stays_text_and_is_named(read, content, column, cause):
    with pytest.warns(rr.RareRatioWarning, match=f"'{column}' stays text.*{cause}"):
        table = read(content)
    assert table.schema == {**EXPECTED.schema, column: pl.String}


@pytest.mark.filterwarnings("ignore")
def test_an_untidy_column_is_an_error_only_if_it_is_used(read):
    days = ("spring" if k % 30 == 9 else f"2015-06-{1 + k % 28:02}" for k in range(300))
    table = read("x,day\n" + "".join(f"{k / 100},{day}\n" for k, day in enumerate(days)))
    rr.DetectableClassifier().fit(table.drop("day"), [0, 1] * 150)
    with pytest.raises(rr.InputError, match="'day' should hold dates, but it has 'spring'"):
        rr.DetectableClassifier().fit(table, [0, 1] * 150)


def test_options_settle_what_the_file_leaves_open(read):
    assert read("a;b\n45.000;x\n950;y\n", decimal=",")["a"].to_list() == [45000, 950]
    assert read("a;b\n45.000;x\n950;y\n", decimal=".")["a"].to_list() == [45, 950]
    assert read("a\n01/02/2024\n", date_order="mdy").item() == dt.date(2024, 1, 2)
    assert read("a\n1\n2\n3\nx\n", text=["A"])["a"].to_list() == ["1", "2", "3", "x"]
    assert read("город\nЛидия\n".encode("cp1251"), encoding="cp1251").to_dicts() == [
        {"город": "Лидия"}
    ]


@pytest.mark.filterwarnings("ignore")
def test_shift_jis(read):
    table = read("温度,地域\n1.5,東京\n2.5,大阪\n".encode("cp932"))
    assert table.to_dict(as_series=False) == {"温度": [1.5, 2.5], "地域": ["東京", "大阪"]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_decimal_and_the_first_accent_may_come_late(read, encoding):
    table = read(("size,city\n" + "1,Paris\n" * 40_000 + "1.6,Köln\n").encode(encoding))
    assert table.row(-1) == (1.6, "Köln")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2", "3+", "3+"], None),
        (["1.2.10", "2.0.11"], None),
        (["18-24", "25-34"], None),
        (['5" pipe', '6" pipe'], None),
        (["None", "Mild"], None),
        (["12345678901234567890123", "1"], None),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["9007199254740993", "NA"], [9007199254740993, None]),
        (["2024-01-02 03:04:05.25"], [dt.datetime(2024, 1, 2, 3, 4, 5, 250_000)]),
        (["07", *map(str, range(5, 90))], [7, *range(5, 90)]),
        (["07", *map(str, range(10, 90))], [7, *range(10, 90)]),
        (["02134", *map(str, range(10_001, 10_090))], None),
        ([f"{month:02}" for month in range(1, 13)], None),
        (["NA", "ZA", "", "N/A"], ["NA", "ZA", None, None]),
        (["NA", "ZA"], [None, "ZA"]),
        (["5%", "12.5%"], [0.05, 0.125]),
        (["$3", "-$4.50"], [3, -4.5]),
        (["2024-01-02T03:04:05+09:00"], [dt.datetime(2024, 1, 1, 18, 4, 5)]),
        (["1/13/2024 12:30 AM"], [dt.datetime(2024, 1, 13, 0, 30)]),
    ],
)
def test_a_column_gets_its_right_values(read, cells, expected):
    table = read("a,b\n" + "".join(f"{cell},1\n" for cell in cells))
    assert table["a"].to_list() == (expected or cells)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["%d-%b-%y", "%d/%m/%y", "%d.%m.%y"])
@pytest.mark.parametrize(
    "ago",
    [[71, 57, 56, 28], [96, 81, 27, 0], range(-3, 6), range(20, 102)],
    ids=["births", "births far apart", "appointments", "births up to a century ago"],
)
def test_two_digit_years_keep_their_order_and_are_not_put_far_in_the_future(read, form, ago):
    days = [dt.date(dt.date.today().year - years, 1, 31) for years in ago]
    assert read("a\n" + "".join(f"{day:{form}}\n" for day in days))["a"].to_list() == days


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (f"note\ta\n{'one, two ' * 30}z\t1\n{'three, four ' * 30}\t2\n", "one, two " * 30 + "z"),
        ('note\ta\n"Big" Joe\t1\nx\t2\n', '"Big" Joe'),
        ('note\ta\n"open\t1\n5"\t2\n', '"open'),
        ('note\ta\n"two\nlines\tand a tab"\t1\nx\t2\n', "two\nlines\tand a tab"),
        ('note,a\n"' + "x" * 140_000 + '",1\ny,2\n', "x" * 140_000),
        ("note,a\n31 Jan or 1 Feb,1\n2 Feb or 3 Feb,2\n", "31 Jan or 1 Feb"),
    ],
    ids=["commas", "inner quotes", "lone quotes", "a quoted tab", "long", "spaces"],
)
def test_a_cell_can_hold_any_text(read, text, first):
    table = read(text)
    assert (table["note"][0], table["a"].to_list()) == (first, [1, 2])


def test_a_table_of_questions_has_only_one_header(read):
    assert read("question\n" + "Why?\nHow so?\n" * 5).height == 10


def test_rows_with_gaps_after_an_empty_row_are_data_not_notes(read):
    assert read("name,city\nAnn,Rome\n\nBob Lee,\nCy,\n")["name"].to_list() == [
        "Ann",
        "Bob Lee",
        "Cy",
    ]


def test_long_quoted_text_does_not_hide_the_separator(read):
    text = "word; and more " * 30
    assert read("text,v\n" + f'"{text}.",1\n' * 9).row(0) == (f"{text}.", 1)


def workbook(path, sheets, corner=(0, 0)):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(corner[0] + at, corner[1], row)
    return path


SHEET = [EXPECTED.columns, *EXPECTED.rows()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("corner", [(0, 0), (2, 1)])
@pytest.mark.parametrize("before", [{}, {"Notes": [["Read me"], ["Made in May"]]}])
def test_a_workbook_gives_the_clean_table(tmp_path, corner, before):
    path = workbook(tmp_path / "t.xlsx", {**before, "Data": SHEET}, corner)
    assert_frame_equal(rr.read_table(path), EXPECTED)


def test_a_workbook_keeps_every_digit_and_tells_numbers_from_text(tmp_path):
    rows = [
        ["small", "real", "typed", "comma"],
        [1e-12, 1.234, "12.000", "1,5"],
        [0.1234567890123456, 2.345, "3", "2,25"],
    ]
    table = rr.read_table(workbook(tmp_path / "t.xlsx", {"Data": rows}), decimal=",")
    assert table.rows() == [(1e-12, 1.234, 12000, 1.5), (0.1234567890123456, 2.345, 3, 2.25)]


@pytest.mark.filterwarnings("ignore")
def test_merged_cells_fill_their_rows_but_a_merged_title_is_no_header(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Data")
        sheet.merge_range("B1:C1", "Survey")
        sheet.write_row("B2", ["site", "depth"])
        sheet.write_column("C3", [1, 2, 3, 4])
        sheet.merge_range("B3:B5", "north")
    table = rr.read_table(tmp_path / "t.xlsx")
    assert table.rows() == [("north", 1), ("north", 2), ("north", 3), (None, 4)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("stored", [0, "", 6])
@pytest.mark.parametrize("label", ["c", "Total"])
def test_formulas_without_a_stored_value_are_named_unless_they_are_totals(tmp_path, stored, label):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["site", "depth"], ["a", 2], ["b", 4], [label]]):
            sheet.write_row(at, 0, row)
        sheet.write_formula("B4", "=B2+B3", None, stored)
    if stored or label == "Total":
        assert (
            rr.read_table(tmp_path / "t.xlsx")["depth"].to_list() == [2, 4, 6][: 2 + (label == "c")]
        )
    else:
        with pytest.raises(rr.InputError, match="'depth' holds formulas with no stored value"):
            rr.read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize("kind", ["dta", "sav", "xpt"])
def test_statistical_packages_files_come_with_their_value_labels(tmp_path, kind):
    pyreadstat = pytest.importorskip("pyreadstat")
    table = pl.DataFrame(
        {"sex": [1, 2, None, 2], "age": [31, 999, 45, 52], "city": ["a", "", "b", "c"]}
    )
    labels = {"sex": {1: "male", 2: "female"}, "age": {999: "refused"}}
    if kind == "xpt":
        pyreadstat.write_xport(table, tmp_path / "t.xpt")
    else:
        getattr(pyreadstat, f"write_{kind}")(
            table, tmp_path / f"t.{kind}", variable_value_labels=labels
        )
    assert rr.read_table(tmp_path / f"t.{kind}").to_dict(as_series=False) == {
        "sex": [1, 2, None, 2] if kind == "xpt" else ["male", "female", None, "female"],
        "age": [31, 999, 45, 52],
        "city": ["a", None, "b", "c"],
    }


def test_a_statistical_file_that_cannot_be_read_gets_the_cause(read, monkeypatch):
    if find_spec("pyreadstat"):
        with pytest.raises(rr.InputError, match="damaged"):
            read(CLEAN, "t.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(rr.InputError, match=r"rareratio\[stats\]"):
        read(CLEAN, "t.dta")


def test_two_sheets_of_data_need_a_choice(tmp_path):
    path = workbook(tmp_path / "t.xlsx", {"2023": SHEET + SHEET[1:] * 3, "2024": SHEET})
    with pytest.raises(rr.InputError, match="'2023', '2024' all hold tables"):
        rr.read_table(path)
    assert_frame_equal(rr.read_table(path, sheet="2024"), EXPECTED)


def test_parquet_as_a_file_and_as_a_folder_in_natural_order(tmp_path):
    EXPECTED.write_parquet(tmp_path / "all [1].parquet")
    assert_frame_equal(rr.read_table(tmp_path / "all [1].parquet"), EXPECTED)
    (tmp_path / "parts").mkdir()
    EXPECTED[:2].write_parquet(tmp_path / "parts" / "part.2.parquet")
    EXPECTED[2:].write_parquet(tmp_path / "parts" / "part.10.parquet")
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert_frame_equal(rr.read_table(tmp_path / "parts"), EXPECTED)


def test_only_the_folders_below_the_named_one_are_columns(tmp_path):
    for month in ("01", "11", "__HIVE_DEFAULT_PARTITION__"):
        folder = tmp_path / "shop=7" / "year=2023" / f"month={month}" / "city=S%C3%A3o"
        folder.mkdir(parents=True)
        pl.DataFrame({"x": [0.5]}).write_parquet(folder / "rows.parquet")
    assert rr.read_table(tmp_path / "shop=7" / "year=2023").to_dict(as_series=False) == {
        "x": [0.5] * 3,
        "month": [1, 11, None],
        "city": ["São"] * 3,
    }
    assert rr.read_table(folder / "rows.parquet").columns == ["x"]
    pl.DataFrame({"z": [1]}).write_parquet(folder / "stray.parquet")
    with pytest.raises(rr.InputError, match=r"stray\.parquet.*'x', 'z'"):
        rr.read_table(tmp_path)


def test_input_past_a_limit_is_refused(read, monkeypatch, tmp_path):
    with pytest.raises(rr.InputError, match="the limit is 100,000"):
        read(",".join(f"c{i}" for i in range(100_001)) + "\n1\n")
    monkeypatch.setattr(grid, "MOST_UNPACKED_BYTES", 10**5)
    with pytest.raises(rr.InputError, match="the limit"):
        read(gzip.compress(b"a\n" * 10**5))
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * 10**6)
    with pytest.raises(rr.InputError, match="the limit"):
        rr.read_table(tmp_path / "t.xlsx")


PIECES = [
    *',,,;;\t\n\n\n\r" .-$%()é男*\0',
    "1",
    "007",
    "1,234",
    "1.234",
    "1e400",
    "NA",
    "Total",
    "yes",
    "kg",
    "^a$",
    "01/02/2024",
    "2024-02-30",
    "25:61",
    "sep=;",
    "row",
]
CELLS = st.lists(st.sampled_from([p for p in PIECES if p not in ';\n\r"']), max_size=2).map("".join)
TABLES = st.lists(st.lists(CELLS, min_size=3, max_size=3).map(";".join), max_size=6).map("\n".join)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    text=st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
    | TABLES.map("a;b;c\n".__add__)
    | TABLES
)
def test_any_text_gives_a_table_or_a_clear_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    with warnings.catch_warnings(action="ignore"):
        try:
            outcome = rr.read_table(path).height > 0
        except rr.InputError as error:
            outcome = "any.csv" in str(error) and "\n" not in str(error)
    assert outcome


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    cents=st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    group=st.sampled_from(["", "other mark", " ", "'"]),
    mark=st.sampled_from(".,"),
)
def test_numbers_survive_any_convention(tmp_path_factory, cents, group, mark):
    group = {".": ",", ",": "."}[mark] if group == "other mark" else group
    cells = [f"{c / 100:,.2f}".translate({ord(","): group, ord("."): mark}) for c in cents]
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    path.write_text("a\tb\n" + "".join(f"{cell}\tx\n" for cell in cells))
    assert rr.read_table(path)["a"].to_list() == [c / 100 for c in cents]


@pytest.mark.parametrize(
    ("text", "width"),
    [
        ("home city\nNew York\nLos Angeles\n", 1),
        ("full name\nAnn Lee\nBo Chan\nCy de Vries\n", 1),
        ("start time\n2024-01-02 10:00\n2024-01-03 11:00\n", 1),
        ("date of birth\n31 Jan 1955\n15 Mar 1969\n", 1),
        ("x y\n1.5 0\n-2 1\n", 2),
        ('"site" "y"\n"a" 0\n"b" 1\n', 2),
    ],
)
def test_spaces_do_not_split_the_only_column_of_a_csv(tmp_path, text, width):
    (tmp_path / "t.csv").write_text(text)
    assert rr.read_table(tmp_path / "t.csv").width == width


def test_due_dates_with_two_digit_years_lie_ahead(tmp_path):
    years = [dt.date.today().year + ahead for ahead in (-3, 2, 6)]
    (tmp_path / "t.csv").write_text("due\n" + "".join(f"31-Jan-{y % 100}\n" for y in years))
    assert rr.read_table(tmp_path / "t.csv")["due"].dt.year().to_list() == years


def test_points_beside_whole_numbers_may_group_thousands(tmp_path):
    (tmp_path / "t.csv").write_text("km,system\n" + "523,8.1\n8.250,Vista\n" * 200)
    with pytest.raises(rr.InputError, match=r"'km', '8\.250' .* could mean 8\.25 or 8250"):
        rr.read_table(tmp_path / "t.csv")
