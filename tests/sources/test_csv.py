"""CSV files as people save them."""

import gzip
from contextlib import ExitStack

import pytest

from spark_eval.config import Evaluation, Source
from spark_eval.errors import DataError
from spark_eval.rows.prepare import Prepared
from spark_eval.rows.roles import Roles
from spark_eval.sources.columns import Table
from spark_eval.sources.read import Reader
from spark_eval.spark.failures import explained
from spark_eval.spark.settings import tuned
from tests.helpers import write_config

CLEAN = "shop,day,actual,my_forecast\n007,2026-12-30,1.5,2\n7,2026-12-31,10.25,9\nZürich,2026-12-31,3,1.125\n"
EXPECTED = [("007", "2026-12-30", 1.5, 2), ("7", "2026-12-31", 10.25, 9), ("Zürich", "2026-12-31", 3, 1.125)]
SETTINGS = {"task": "regression", "label": "actual", "prediction": "my_forecast", "segments": ["shop", "day"]}
SEMICOLONS = CLEAN.replace(",", ";")
HEADER, BODY = CLEAN.split("\n", 1)


def with_column(name, value):
    return f"{name},{HEADER}\n" + "".join(f"{value},{line}\n" for line in BODY.splitlines())


FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("10.25", '"10,25"').replace("1.125", '"1,125"'),
    "header in another case, with spaces": CLEAN.replace(HEADER, " SHOP , Day,Actual ,My Forecast"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Forecast, December 2026\nActual\n,,,\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quoted separators and line breaks": with_column("note", '"a, ""b""\nc;d"'),
    "Spark's escapes": with_column("note", '"say \\"a, b\\" now"'),
    "all at once": '\ufeff"Report; final"\r\n\r\n' + with_column('"note"', '"a\nb"').replace("\n", "\r\n"),
    "byte-order mark before a quote": "\ufeff" + with_column('"note"', '"a\nb"'),
    "dotted dates": CLEAN.replace("2026-12-30", "30.12.2026").replace("2026-12-31", "31.12.2026"),
    "US dates": CLEAN.replace("2026-12-30", "12/30/2026").replace("2026-12-31", "12/31/2026"),
}


@pytest.fixture
def read(spark, tmp_path):
    """The rows as the passes get them."""

    def rows(files, **source):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        config = Evaluation(**SETTINGS)
        with tuned(spark), ExitStack() as until, explained():
            source = Source(path=[str(tmp_path / name) for name in files], **source)
            table: Table = Reader(spark, {}, config.columns, config.amounts, until).read(source, "input")
            frame = Prepared(table, Roles.of(config)).rows.frame
            return sorted(tuple(row) for row in frame.select("k0", "k1", "y", "p0").collect())

    return rows


@pytest.mark.parametrize("form", FORMS)
def test_gives_the_clean_files_rows(read, form):
    assert read({"a.csv": FORMS[form]}) == EXPECTED


def test_sql_finds_a_header_with_spaces(read):
    files = {"a.csv": FORMS["header in another case, with spaces"]}
    assert read(files, where="my_forecast > 1.5") == read(files, where="`my forecast` > 1.5") == EXPECTED[:2]


def test_dates_saved_as_day_numbers_are_explained(spark, read):
    if spark.conf.get("spark.sql.ansi.enabled") != "true":
        pytest.skip("without ANSI mode the comparison is null, and the run is refused for having no rows")
    with pytest.raises(DataError, match="day numbers"):
        read({"a.csv": CLEAN.replace("2026-12-", "463")}, where="day >= '2026-12-31'")


def test_gzip(read):
    assert read({"a.TSV.gz": gzip.compress(FORMS["tabs"].encode())}) == EXPECTED


@pytest.mark.parametrize("encoding", ["windows-1252", "UTF-16"])
def test_another_encoding_has_to_be_named(read, encoding):
    files = {"a.csv": CLEAN.encode(encoding)}
    with pytest.raises(DataError, match=r"not UTF-8.*encoding"):
        read(files)
    assert read(files, options={"encoding": encoding}) == EXPECTED


def test_files_are_matched_by_column_name(read):
    swapped = "Title\nMy_Forecast;actual;day;shop\n2;1.5;2026-12-30;007\n"
    assert read({"a.csv": CLEAN, "b.csv": swapped, "c.csv": CLEAN}) == sorted([*EXPECTED, *EXPECTED, EXPECTED[0]])
    with pytest.raises(DataError, match=r"b\.csv.*'day'"):
        read({"a.csv": CLEAN, "b.csv": "shop,actual,my_forecast\n1,2,3\n"})


def test_where_compares_numbers_and_dates_by_value(read):
    files = {"a.csv": FORMS["dotted dates"].replace(",", ";").replace("1.5", "1,5").replace("10.25", "10,25")}
    files["a.csv"] = files["a.csv"].replace("1.125", "1,125")
    assert read(files, where="actual > my_forecast AND actual > 9 AND day > '2026-12-01'") == EXPECTED[1:2]


@pytest.mark.parametrize(
    ("content", "source", "words"),
    [
        ("shop;day;actual;my_forecast\na;b;1.234;2\n", {}, r"'actual' holds '1\.234'.*decimal: \"\.\""),
        ('shop,day,actual,my_forecast\na,b,"1,234",2\n', {}, "'actual' holds '1,234'.*thousands"),
        (CLEAN.replace("1.5", "1,5"), {}, "more values than the header"),
        (CLEAN.replace("007", '"007'), {}, "never closed"),
        ("shop,day,actual,my_forecast\na,01/02/2026,1,2\n", {"where": "day > '2026'"}, "'01/02/2026'.*dateFormat"),
        ("shop,day,actual,my_forecast\na,25/01/26 10:00,1,2\n", {"where": "day > '2026'"}, "not clear as a date"),
        ("", {}, "no rows"),
    ],
)
def test_an_unclear_file_is_refused(read, content, source, words):
    with pytest.raises(DataError, match=words):
        read({"a.csv": content}, **source)


def test_options_settle_an_unclear_file(read):
    files = {"a.csv": "shop;day;actual;my_forecast\na;01/02/2026;1,234;NA\n"}
    options = {"dateFormat": "d/M/yyyy", "nullValue": "NA"}
    assert read(files, decimal=",", options=options, where="day > '2026'") == [("a", "2026-02-01", 1.234, None)]


def test_options_that_are_given_are_obeyed(read):
    files = {"a.tsv": 'shop\tday\tactual\tmy_forecast\n"a\t25/01/26\t1\tNULL\nb"\t03/12/26\t2\t3\n'}
    options = {"quote": "", "dateFormat": "dd/MM/yy", "nullValue": "NULL"}
    assert read(files, options=options, where="day > '2025'") == [
        ('"a', "2026-01-25", 1, None),
        ('b"', "2026-12-03", 2, 3),
    ]


def test_a_code_is_compared_as_text_and_derived_columns_do_not_mislead(read):
    files = {"a.csv": "shop;day;kind;amount;my_forecast\n1.1;d;actual;1.234,50;0,5\n1.10;d;actual;2.000,25;0,5\n"}
    for amount in ("replace(amount, '.')", "replace(replace(amount, '.'), ',', '.')"):
        assert read(files, where="shop = '1.10'", derive={"actual": amount}) == [("1.10", "d", 2000.25, 0.5)]


def test_classes_as_pandas_writes_them(spark, command, tmp_path):
    (tmp_path / "a.csv").write_text("y,h\n2.0,2\n1.0,1\nNaN,1\n")
    for settings in ({"task": "binary", "positive": "2.0"}, {"task": "multiclass"}):
        out = command(
            "run", write_config(tmp_path, input={"path": tmp_path / "a.csv"}, label="y", prediction="h", **settings)
        ).out
        assert "1 without a label" in out and "right for 100.0%" in out


def test_amounts_with_a_currency_name_the_column_an_example_and_the_fix(spark, command, tmp_path):
    (tmp_path / "a.csv").write_text("shop;day;actual;my_forecast\na;b;€ 41.235.645,00;2\n")
    source = {"path": tmp_path / "a.csv"}
    done = command("run", write_config(tmp_path, input=source, **SETTINGS))
    assert done.code == 4
    assert all(words in done.err for words in ("'actual'", "'€ 41.235.645,00'", "`derive`"))
    source["derive"] = {"actual": "translate(actual, ',€. ', '.')"}
    assert "41,235,643" in command("run", write_config(tmp_path, input=source, **SETTINGS)).out
