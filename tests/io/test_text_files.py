import datetime
import gzip
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

import ctreemi
from ctreemi._base.checks import in_command_line
from ctreemi._io.options import Reading
from ctreemi._io.text.text_files import read_delimited

CLEAN = """day,town,pay,ok
2024-01-13,Zürich,1234.5,TRUE
2024-02-01,None,,FALSE
2024-03-02,Zürich,-2.25,TRUE
"""
EXPECTED = {
    "day": list(pd.to_datetime(["2024-01-13", "2024-02-01", "2024-03-02"])),
    "town": ["Zürich", "None", "Zürich"],
    "pay": [1234.5, "hole", -2.25],
    "ok": [True, False, True],
}
HEADER, *CASES = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "semicolons": SEMICOLONS,
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "  "),
    "single quotes": re.sub(r"([^,\n]+)", r"'\1'", CLEAN),
    "thousands": SEMICOLONS.replace("1234,5", "1.234,50 €"),
    "accounting": CLEAN.replace("1234.5", '"$1,234.50"').replace("-2.25", "($2.25)"),
    "full-width digits": CLEAN.replace("1234.5", "1234\uff0e\uff15"),
    "empty rows": "\n" + CLEAN.replace("FALSE\n", "FALSE\n,,,\n\n"),
    "row numbers": "," + HEADER + "".join(f"{k},{case}" for k, case in enumerate(CASES)),
    "R's write.table": HEADER + "".join(f"{k},{case}" for k, case in enumerate(CASES, 1)),
    "accent in two parts": CLEAN.replace("02,Zürich", "02, Zu\u0308rich "),
}
REPORTED = {
    "line 1, as a title: 'Wages, 2024'": "Wages, 2024\n" + CLEAN,
    "line 1, as a title: 'Wages, by town": "Wages, by town, day, and so on\n\n" + CLEAN,
    "line 2, as units": CLEAN.replace("ok\n", "ok\n,,(EUR),\n"),
    "line 3, as units": HEADER
    + "When?,Where?,Pay,Ok?\n"
    + '"{""ImportId"":1}",,,\n'
    + "".join(CASES),
    "line 4, as the header again": "".join([HEADER, *CASES[:2], HEADER, CASES[2]]),
    "line 2, as a rule": "".join([HEADER, "---,---,---,---\n", *CASES]),
    "line 5, as a total": CLEAN + "Total,,1232.25,\n",
    "line 5, as a note: 'Source: a, b'": CLEAN + "Source: a, b\n",
    "line 6, as a note": CLEAN + "\n,Pay is before tax\n",
    "'zürich' took the more common spelling": CLEAN.replace("02,Zürich", "02,zürich"),
    "Read '-' as missing in 'pay'": CLEAN.replace(",,", ",-,"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_delimited(path, Reading(**options))

    return read


def as_lists(table):
    return {name: ["hole" if pd.isna(x) else x for x in column] for name, column in table.items()}


def column(cells, separator=","):
    return pd.DataFrame({"n": range(len(cells)), "c": cells}).to_csv(sep=separator, index=False)


def says(text):
    return pytest.warns(ctreemi.ReadingWarning, match=re.escape(text))


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_as_people_save_it(name, read):
    assert as_lists(read(SPELLINGS[name])) == EXPECTED


@pytest.mark.parametrize("report", REPORTED)
def test_each_guess_is_reported(report, read):
    with says(report) as caught:
        assert as_lists(read(REPORTED[report])) == EXPECTED
    assert len(caught) == 1


@pytest.mark.parametrize(
    "case", ["Ann,,", "Site 119,,", "Ann,refused,", "Ann,(lost),", "NA,NA,NA", "St Mary of Kent"]
)
def test_an_odd_first_or_last_case_is_a_case(case, read):
    cases = [f"n{k},{k},{k / 2}" for k in range(9)]
    for rows in ([case, *cases], [*cases, case]):
        assert len(read("\n".join(["name,age,x", *rows]))) == 10


def test_a_case_named_total(read):
    with says("Kept line 4"):
        assert read("firm,sales\nShell,380\nBP,240\nTotal,260\n")["sales"].tolist()[-1] == 260


@pytest.mark.parametrize(
    ("cells", "option", "value"),
    [
        (["01/02/2024", "03/04/2024"], {"dayfirst": True}, pd.Timestamp("2024-02-01")),
        (["1,234", "2,500"], {"decimal": ","}, 1.234),
        (["1.234", "2.500"], {"decimal": ","}, 1234),
        (["1,2", "3", "2,3"], {"decimal": ","}, 1.2),
        (["1,2", "3", "2,3"], {"nominal": ["c"]}, "1,2"),
        (["Aa", "aa"], {"merge_case": False}, "Aa"),
        (["hid", "hId"], {"merge_case": False}, "hid"),
    ],
)
def test_an_ambiguous_column_asks_for_an_option(cells, option, value, read):
    content = column(cells * 3, ";")
    with pytest.raises(ValueError, match=f"'c' holds.*{cells[0]}.*{next(iter(option))}"):
        read(content)
    assert read(content, **option)["c"][0] == value


def test_the_command_line_is_told_of_flags(read):
    token = in_command_line.set(True)
    try:
        with pytest.raises(ValueError, match="--merge-case"):
            read(column(["Aa", "aa"]))
        table = read(column([*map(str, range(20)), "lost"])).assign(n=[1.0, 2, 4] * 7)
        with pytest.raises(ValueError, match=r"'lost'.*--missing.*--nominal"):
            ctreemi.ctree("n ~ c", table)
    finally:
        in_command_line.reset(token)


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("25MAR1955", "00:00"),
        ("25MAR1955:14:30:00", "14:30"),
        ("25mar1955 14:30:00", "14:30"),
        ("25-Mar-1955", "00:00"),
        ("25-MAR-1955 14:30:00.50", "14:30:00.5"),
        ("3/25/1955 2:30 PM", "14:30"),
        ("3/25/1955 12:30 AM", "00:30"),
        ("25.03.1955", "00:00"),
        ("1955/03/25", "00:00"),
        ("Friday, March 25, 1955", "00:00"),
        ("1955-03-25T14:30:00Z", "14:30Z"),
    ],
)
def test_dates(text, time, read):
    assert as_lists(read(column([text, ""])))["c"] == [pd.Timestamp(f"1955-03-25 {time}"), "hole"]


def test_two_digit_years(read):
    with says("1955 to 1988"):
        assert read(column(["25-Mar-55", "01/15/88"]))["c"].dt.year.tolist() == [1955, 1988]
    now = datetime.date.today().year
    soon = column([f"25MAR{year % 100:02}" for year in (now, now + 1)])
    with pytest.raises(ValueError, match="last_year"):
        read(soon)
    assert read(soon, last_year=now + 9)["c"].dt.year.tolist() == [now, now + 1]


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "1 2", "1 2 3"],
        ["5'2", "5'11"],
        ["1.2.10", "1.3.11", "2024.1.2"],
        ["250.10", "V22.1", "E11.9"],
        ["18-", "25-", "65-"],
        ["1-2", "3-4"],
        ["+", "-", "++"],
        ["1" * 25, "1" * 24 + "2"],
    ],
)
def test_text_that_only_looks_like_a_value(cells, read):
    assert read(column(cells))["c"].tolist() == cells


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["$5", "€5"], "mixes units"),
        (["5%", "0.05"], "mixes units"),
        ([f"{k}.5 kg" for k in range(10)], "followed by a word"),
        (["13/01/2024", "31/02/2024"], "'31/02/2024' does not fit"),
        (["13/01/2024", "01/13/2024"], "does not fit"),
        (["2024-01-13 10:00", "2024-01-13 10:00Z"], "does not fit"),
        (["90210"] * 99 + ["01234"], "'01234' looks like a code"),
        (["250.1"] * 99 + ["003.1"], "'003.1' looks like a code"),
    ],
)
def test_a_column_that_fits_no_one_spelling_stays_text(cells, reason, read):
    with says(reason):
        assert read(column(cells))["c"].tolist() == cells


def test_declared_columns(read):
    for cells in (["01234", "1234"], ["250.10", "250.1"], ["250.10", "3.25"], ["25MAR1955"]):
        assert read(column(cells), nominal=["c"])["c"].tolist() == cells
    assert read(column(["5", "9"]), nominal=["c"])["c"].dtype == np.int64
    assert read(column(["2.50", "10.00"]), ordered={"c": []})["c"].tolist() == [2.5, 10]
    assert read(column(["05", "12"]), numeric=["c"])["c"].tolist() == [5, 12]
    with pytest.raises(ValueError, match="cannot be numeric: it holds 'x'"):
        read(column(["5", "x"]), numeric=["c"])
    with says("'1.1' and '1.10' were read as one number"):
        read(column(["1.1", "1.10"]))


def test_a_mark_is_a_hole_in_every_column(read):
    with says("Read '*', '.a', '?' as missing in 'a', 'b', 'c'"):
        table = read("a,b,c\n1,?,*\n*,2,x\n3,.a,?\n")
    assert table.isna().sum().tolist() == [1, 2, 2]


def test_the_user_s_codes_are_left_only_among_plain_numbers(read):
    content = "a,b,c,d\n9,x,2024-01-13,?\n1,9,9.0,9\n2,y,2024-01-14,3\n"
    assert as_lists(read(content, missing=[9, "?"])) == {
        "a": [9, 1, 2],
        "b": ["x", "hole", "y"],
        "c": [pd.Timestamp("2024-01-13"), "hole", pd.Timestamp("2024-01-14")],
        "d": ["hole", "hole", 3],
    }


def test_nameless_first_columns(read):
    assert list(read(",a,b\nFiat,1,2\nVolvo,3,4\n")) == ["rownames", "a", "b"]
    assert read(",a\n101,1\n205,3\n")["rownames"].tolist() == [101, 205]
    assert list(read("1 5 6\n1 7 8\n", names=["a", "b"])) == ["", "a", "b"]
    assert list(read("1 5 6\n2 7 8\n", names=["a", "b"])) == ["a", "b"]
    with pytest.raises(ValueError, match="has 3 columns, but the option names gives 2"):
        read("31 5 6\n45 7 8\n", names=["a", "b"])
    with says("Took line 1"):
        assert list(read("0,1\n5.5,2\n7,3\n")) == ["0", "1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1.5,2.5\n3.5,4.5\n", "no row of column names"),
        ("1 0 0\n3 4 5\n", "no row of column names"),
        ("Ann,31\nBob,45\n", "no row of column names"),
        ("f,yes\nm,yes\nf,no\n", "no row of column names"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* has 3 cells"),
        ("a,b\n" + "1,2\n" * 99 + "3,4,5\n", "Line 101 .* has 3 cells"),
        ("a b c\n" + "1 2 3\n" * 99 + "4 5\n", "Line 101 .* has 2 cells"),
        ('a,b\n1,"x\n2,y\n', "quote"),
        ("a,a\n1,2\n", "named 'a'"),
        (gzip.compress(CLEAN.encode(), mtime=0), "compressed"),
    ],
)
def test_bad_text(content, message, read):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("n", [300_000, 700_000], ids=["in one piece", "in chunks"])
def test_a_column_whose_text_comes_late(n, read):
    table = read("a,b\n" + "1.50,1\n" * n + "x,1\n")
    assert set(table["a"]) == {"1.50", "x"}


@pytest.mark.parametrize(("line", "report"), [("sex,town", "the header"), ("---,---", "a rule")])
def test_a_late_margin_among_nothing_but_labels(line, report, read):
    cases = "male,Bern\nfemale,Genf\n" * 40
    with says(f"line 82, as {report}"):
        assert len(read(f"sex,town\n{cases}{line}\n{cases}")) == 160
    assert len(read(f"sex,town\n{cases}\t,\t\n{cases}")) == 160


def late(separator, first, last):
    """A file whose last case alone differs."""
    rows = [["a", "b"], *[first] * 99, last]
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("separator", ";\t|")
def test_the_decimal_mark_however_late_it_shows(separator, read):
    assert read(late(separator, ["1.250", "3"], ["1.500", "7,5"]))["a"][0] == 1250
    assert read(late(separator, ["1.250", "3"], ["1.500", "2.5"]))["a"][0] == 1.25
    assert read(late(separator, ["1,250", "3"], ["1,500", "2.5"]))["a"][0] == 1250


def test_a_late_unclear_point_between_semicolons(read):
    with pytest.raises(ValueError, match=r"'a' holds '1\.250'.*decimal"):
        read(late(";", ["900", "3"], ["1.250", "3"]))


@pytest.mark.parametrize("separator", ",\t|")
def test_points_that_may_mark_thousands(separator, read):
    content = column(["42.000", "950", "38.500"], separator)
    with says("the point of '42.000' was read as a decimal mark"):
        assert read(content)["c"].tolist() == [42, 950, 38.5]
    assert read(content, decimal=",")["c"].tolist() == [42000, 950, 38500]
    assert read(content, decimal=".")["c"].tolist() == [42, 950, 38.5]
    with says("was read as a decimal mark"):
        read(column(["-42.000", "-950", "-38.500"], separator))
    assert read(column(["42.000", "950", "0.500"], separator))["c"].tolist() == [42, 950, 0.5]


@pytest.mark.parametrize("table", ["sex,smokes m,yes f,no m,no f,yes", "sex m f m", "age 1 5 7 3"])
def test_a_title_with_a_comma_above_a_narrow_table(table, read):
    content = table.replace(" ", "\n")
    with says("Left out line 1, as a title"):
        assert read("Survey, wave 2\n\n" + content).equals(read(content))
    assert read(content.replace("\n", "\n\n", 1)).dropna().shape == read(content).shape


@pytest.mark.parametrize(
    "text", ["Deaths by year, England\nyear,deaths\n1,5\n2,7\n3,8\n", "Babies\nweight\n3\n4\n5\n"]
)
def test_a_title_as_wide_as_its_table_is_reported(text, read):
    with says("If it is a title, delete it"):
        read(text)


def test_so_is_one_above_labels_alone(read):
    with says("If it is a title, delete it"):
        read("Migraine trial, 2011\ngroup,cured\n" + "drug,yes\nsham,no\n" * 3)


def test_spaces_in_titles_and_dates_are_no_separator(read):
    rows = "".join(f"{day} May,{day / 2}\n" for day in range(1, 21))
    with says("line 2, as a title"):
        table = read("My study\nExported today\nwhen,dose\n" + rows)
    assert table["dose"].tolist() == [day / 2 for day in range(1, 21)]


def test_a_title_of_several_full_rows(read):
    with says("as a title: 'Study, HELP'. Left out line 2, as a title"):
        table = read("Study,HELP\nSite,Boston\n\nid,age\n1,30\n2,41\n3,25\n")
    assert table.to_dict("list") == {"id": [1, 2, 3], "age": [30, 41, 25]}


def test_a_title_that_cannot_be_told_from_a_header(read):
    with says("Took line 1, 'Survey, wave 2', for the column names"):
        read("Survey, wave 2\n\nname,town\nAnn,Leeds\nBo,York\nCy,Bath\n")


def test_decimal_commas_between_commas(read):
    content = late(",", ["1.250", "3"], ["1.500", '"7,5"'])
    with says("Took the comma for the decimal mark"):
        assert read(content).iloc[-1].tolist() == [1500, 7.5]
    assert read(content, decimal=",").iloc[-1].tolist() == [1500, 7.5]
    assert read(content, decimal=".", nominal=["b"]).iloc[-1].tolist() == [1.5, "7,5"]


def test_a_repeated_header_does_not_hide_the_decimal_mark(read):
    with says("as the header again"):
        assert read("a\tb\n1.250\t7,5\na\tb\n1.500\t3\n")["a"].tolist() == [1250, 1500]


def test_codes_that_become_one_number_late(read):
    with says("'250.1' and '250.10' were read as one number"):
        read(column(["250.10", "401.9"] * 50 + ["250.1"]))


def test_a_total_below_a_column_that_begins_empty(read):
    cases = "".join(f"{k if k > 20 else ''},1,2,3,4\n" for k in range(40))
    with says("line 42, as a total"):
        assert len(read(f"a,b,c,d,e\n{cases}Total,1,1,1,1\n")) == 40


def test_stray_quotes_that_swallow_rows(read):
    with says("column 'b' looks like 3 rows"):
        assert len(read('a,b,c\n1,"x,2\n3,y,4\n5,z",6\n7,w,8\n')) == 2


def test_two_quoted_columns_between_spaces(read):
    table = read('"arm" "result"\n' + '"new drug" "cured"\n"placebo" "ill"\n' * 2)
    assert table.iloc[0].to_dict() == {"arm": "new drug", "result": "cured"}


@pytest.mark.parametrize("n", [3, 3000])
def test_a_table_that_was_read_can_be_changed(n, read):
    table = read("a,b,c\n" + "1,0.5,x\n" * n)
    table.loc[0] = [2, 1.5, "y"]
    assert table[:2].to_numpy().tolist() == [[2, 1.5, "y"], [1, 0.5, "x"]]


def test_missing_codes_as_the_file_spells_them(tmp_path):
    def holes(cells, **options):
        (path := tmp_path / "t.csv").write_text(column(cells, ";"), "utf-8")
        return ctreemi.read_table(path, **options)["c"].isna().tolist()

    assert holes(["1,5", "99,9"], missing=["99,9"]) == [False, True]
    assert holes(["1,5", "9,999"], missing=["9,999"], decimal=",") == [False, True]
    with pytest.raises(ValueError, match=r"'9,999' in the option missing is unclear"):
        holes(["1,5", "9,999"], missing=["9,999"])
    assert holes(["13.01.2024", "01.01.1900"], missing=["1900-01-01"]) == [False, True]
    answers = ["yes", "Refused", "refused"]
    assert holes(answers, missing=["refused"]) == [False, True, True]
    assert holes(answers, missing=["refused"], merge_case=False) == [False, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ordered": ["town"]}, "ordered gives each column its levels"),
        ({"ordered": {"town": "None"}}, "ordered gives each column its levels"),
        ({"ordered": {"town": ["None", "None"]}}, "a level of column 'town' twice"),
        ({"dayfirst": "no"}, "dayfirst"),
        ({"merge_case": "no"}, "merge_case"),
    ],
)
def test_bad_options(options, message, read):
    with pytest.raises((TypeError, ValueError), match=message):
        read(CLEAN, **options)


def test_one_name_for_one_column(read):
    assert list(read("1\n2\n", names="age")) == ["age"]


def test_a_late_space_before_a_quote(read):
    assert read("n,c\n" + "1,x\n" * 99 + '2, "y,z"\n')["c"].iloc[-1] == "y,z"


def test_the_lines_of_one_cell_are_not_cells(read):
    for cells in (["2024-01-13", "2024-01-14\n2024-01-15"], ["x", "y\n?\nz"]):
        assert read(column(cells))["c"].tolist() == cells


def test_spaces_part_columns_but_not_a_lone_column_s_labels(read):
    assert read("a b c\nu v w\nx y z\nu y z\n").shape == (3, 3)
    assert read("full name\nAnn Lee\nBo Ek\nCy Ray\n").shape == (3, 1)


@pytest.mark.parametrize(("last", "encoding"), [("≥65", "utf-8"), ("älter", "cp1252")])
def test_an_encoding_however_late_it_shows(last, encoding, read):
    assert read(column(["<65"] * 40_000 + [last]).encode(encoding))["c"].iloc[-1] == last


def test_a_compressed_file(tmp_path):
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert as_lists(ctreemi.read_table(path)) == EXPECTED


def every_kind(rng, n):
    days = pd.Series(pd.to_datetime(rng.integers(-(10**9), 10**9, n), unit="s"))
    words = ["a b", "two\nlines", 'a "b"', "x,y;z", "=1+1", "'=x", "-x", "it's", "t\tu", "p  q"]
    return pd.DataFrame(
        {
            "float": rng.normal(size=n) * 10.0 ** rng.integers(-30, 30, n),
            "whole": rng.integers(0, 99, n),
            "id": pd.array(10**17 + np.arange(n), "Int64"),
            "day": days.dt.normalize(),
            "moment": days + pd.Timedelta("1ms"),
            "zoned": days.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
            "span": days - days[0],
            "truth": pd.array(rng.random(n) < 0.5, "boolean"),
            "some text": rng.choice(words, n),
        }
    )


@pytest.mark.parametrize("ending", ["csv", "tsv"])
def test_written_text_comes_back(ending, tmp_path):
    rng = np.random.default_rng(0)
    for k in range(60):
        table = every_kind(rng, rng.integers(1, 30))
        table = table.iloc[:, rng.permutation(9)[: 1 + k % 4]]
        table = table.mask(rng.random(table.shape) < 0.2)
        ctreemi.write_table(table, path := tmp_path / f"t.{ending}")
        assert as_lists(ctreemi.read_table(path)) == as_lists(table)


def test_whole_levels_among_holes_are_written_whole(tmp_path):
    table = pd.DataFrame({"n": [1, 2], "id": pd.Categorical([10**17 + 1, None])})
    ctreemi.write_table(table, path := tmp_path / "t.csv")
    assert path.read_text("utf-8").splitlines()[1] == f"1,{10**17 + 1}"


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_title_and_a_cover_sheet(tmp_path, read):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        pd.DataFrame({"Read me": []}).to_excel(writer, sheet_name="Notes", index=False)
        read(CLEAN).to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)
        writer.book["Data"]["A1"] = "Wages"
    with pytest.warns(ctreemi.ReadingWarning, match="sheet 'Data'.*line 1, as a title: 'Wages'"):
        assert as_lists(ctreemi.read_table(path)) == EXPECTED


def test_a_workbook_s_late_decimal_mark(tmp_path):
    rows = [["a", "b"], *[["1.250", "3"]] * 99, ["1.500", "7,5"]]
    with says("text that spells numbers"):
        assert ctreemi.read_table(workbook(tmp_path / "t.xlsx", rows))["a"][0] == 1250


def test_a_workbook_s_text_cells(tmp_path):
    rows = [["zip", "score", "mixed"], ["01234", "1", 1.234], ["90210", "2", "2,5"]]
    with says("'score' are text that spells numbers"):
        table = ctreemi.read_table(workbook(tmp_path / "t.xlsx", rows), decimal=",")
    assert as_lists(table) == {"zip": ["01234", "90210"], "score": [1, 2], "mixed": [1.234, 2.5]}
