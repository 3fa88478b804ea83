"""Files and tables that were once misread in silence. Each fix that a message offers is tried too."""

import json
import re
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_eval.sources.sql_syntax import reads_a_table
from tests.helpers import ROWS, close, refused_on_sail


@contextmanager
def zone(spark, name):
    spark.conf.set("spark.sql.session.timeZone", name)
    try:
        yield
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


@pytest.fixture
def file(tmp_path):
    def write(name, content, **source):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
        return {"path": tmp_path / name} | source

    return write


@pytest.mark.parametrize(
    ("log", "kind", "inside"),
    [
        ("_delta_log/00000000000000000002.json", "delta", ""),
        ("_delta_log/00000000000000000002.json", "delta", "day=d1"),
        ("metadata/00001-a.metadata.json", "iceberg", "*/*.parquet"),
        (".hoodie/hoodie.properties", "hudi", "day=*"),
    ],
)
def test_a_table_format_is_not_read_as_parquet(spark, job, file, tmp_path, log, kind, inside):
    spark.sql(ROWS).write.partitionBy("day").parquet(str(tmp_path / "in"))
    file(f"in/{log}", "{}")
    done = job(input={"path": tmp_path / "in" / inside})
    assert (done.code, f"`format: {kind}`" in done.err) == (2, True), done.err


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_partition_folders_keep_their_spelling(spark, job, tmp_path, kind):
    rows = "('1.1', '007', '09'), ('1.10', '7', '10'), ('1.10', '7', '09'), ('9.5', '12', '02')"
    frame = spark.sql(
        f"SELECT *, DATE'2026-12-31' AS day, 1 AS y, 0.5D AS s FROM VALUES {rows} t(version, shop, month)"
    )
    frame.write.partitionBy("day", "version", "shop", "month").option("header", True).save(str(tmp_path / "in"), kind)
    if kind != "json":  # whose schema Spark infers from every file
        (unread := tmp_path / "in/day=2026-12-31/version=9.5/shop=12/month=01").mkdir()
        (unread / f"broken.{kind}").write_bytes(b"\xff not data")

    def segments(where):
        source = {"path": tmp_path / "in", "format": kind, "where": where}
        done = job("--var", "m=9", input=source, segments=["version", "shop"])
        assert done.code == 0, done.err
        return done.segments()

    assert segments("month >= :m AND day > '2026-2-1'") == {"1.1": 1, "1.10": 2, "007": 1, "7": 2}
    assert segments("month = :m AND version = '1.10' AND shop = '7'") == {"1.10": 1, "7": 1}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_text_among_numbers_never_makes_them_compare_as_text(job, file, name):
    def rows(odd, where="amount > :min", **source):
        frame = pd.DataFrame({"amount": ["9", "150", "1000", odd], "y": 1, "s": 0.5})
        content = frame.to_csv(index=False) if name == "a.csv" else frame.to_json(orient="records", lines=True)
        done = job("--var", "min=99.5", input=file(name, content, where=where, **source))
        return done.values()["rows"] if done.code == 0 else done.err

    assert (rows("n/a"), rows("09", "coalesce(copy, 0) > :min", derive={"copy": "amount"})) == (2, 2)
    assert "holds 'many'" in rows("many")
    assert rows("many", "try_cast(`amount` AS DOUBLE) > :min") == 2
    assert rows("many", "CAST(`amount` AS STRING) > :min") == 1


def test_a_random_filter_is_applied_once(spark, job, tmp_path):
    rows = spark.range(0, 20_000, 1, 1).selectExpr("id % 2 AS part", "1 AS y", "0.5 AS s")
    rows.write.partitionBy("part").csv(str(tmp_path / "in"), header=True)
    source = {"path": tmp_path / "in", "format": "csv", "where": "rand(1) < 0.1 AND part BETWEEN 0 AND 1"}
    assert job(input=source).values()["rows"] == close(2_000, rel=0.1)


def test_words_for_a_gap_among_numbers(job, file):
    source = file("r.csv", '"y","s","h"\n1,0.75,1\nNA,0.5,0\n0,N/A,NA\n0,#N/A,0\nNULL,0.1,NULL\n')
    found = job(input=source).values()
    assert (found["rows"], found["rows_missing_label"], found["rows_missing_prediction"]) == (1, 2, 2)
    done = job(input=source, task="multiclass", score=None, prediction="h", metrics=None, gains=None)
    assert ({row["class"] for row in done.rows("classes")}, done.values()["rows"]) == ({"0", "1"}, 2)


@pytest.mark.slow
def test_na_among_text_classes(job, file):
    def run(content, classes=None, **source):
        settings = {"task": "multiclass", "score": None, "prediction": "h", "metrics": None, "gains": None}
        return job(input=file("r.csv", f"y,h\nEU,EU\nAS,EU\n{content}", **source), classes=classes, **settings)

    done = run("NA,AS\n")
    assert (done.code, "'NA'" in done.err) == (4, True)
    assert run("NA,AS\n", options={"nullValue": "NA"}).values()["rows_missing_label"] == 1
    assert run("NA,AS\n", classes=["EU", "AS", "NA"]).values()["rows"] == 3
    done = run("NA,NA\n")
    assert (done.values()["rows"], "NA is predicted, so it counts as a class" in done.out) == (3, True)
    assert job(input=file("b.csv", "y,s\nyes,0.9\nNA,0.1\n"), positive="yes").code == 4


@pytest.mark.parametrize("between", ["", "0\tshort\n"])
def test_two_lone_quotes_swallow_no_row(job, file, between):
    content = f'y\tcomment\ts\n1\t"great\t0.5\n{between}1\t"bad\t0.5\n0\tok\t0.5\n'
    done = job(input=file("a.tsv", content))
    assert (done.code, "between two quotes" in done.err) == (4, True), done.err
    assert job(input=file("a.tsv", content, options={"quote": ""})).values()["rows"] == 3
    assert job(input=file("a.tsv", content, options={"multiLine": True})).values()["rows"] == 2


@pytest.mark.parametrize("total", ["Total,100,102.5", ",100,102.5\nExported today,,", "Total,100,25.6"])
def test_a_row_of_totals(job, file, total):
    content = f"shop,y,p\na,10,12\nb,20,19\nc,30,31.5\nd,40,40\n{total}\n"
    settings = {"task": "regression", "score": None, "prediction": "p", "metrics": ["mae"]}
    done = job(input=file("a.csv", content), **settings)
    assert (done.code, total.splitlines()[0].replace(",", ", ") in done.err) == (4, True), done.err
    assert job(input=file("a.csv", content, where="shop != 'Total'"), **settings).values()["rows"] == 4


def test_small_numbers_that_add_up_by_chance_are_no_total(job, file):
    settings = {"task": "regression", "score": None, "prediction": "p", "metrics": ["mae"]}
    assert job(input=file("a.csv", "y,p\n1,1\n2,2\n3,3\n"), **settings).values()["rows"] == 3


@pytest.mark.parametrize("content", ["y,s\n1,90.00%\n0,10%\n", "y;s\n1;90,00 %\n0;10,0 %\n"])
def test_percentages(job, file, content):
    assert job(input=file("a.csv", content, where="s > 0.05")).values()["brier"] == close(0.01)


def test_join_keys_as_r_and_pandas_spell_them(job, file):
    def run(*events):
        ids = ["100000", "1", "007", "7", "12345678901234567890", "12345678901234567891", "", "NA", "123457000001"]
        labels = file(
            "l.csv", "id,y\n" + "".join(f"{each},1\n" for each in events), join_on="id", unmatched={"label": 0}
        )
        return job(
            input=file("p.csv", "id,s\n" + "".join(f"{each},1\n" for each in ids)), labels=labels, metrics=["tp"]
        )

    found = run("1e+05", "1.0", "007", "12345678901234567891").values()
    assert (found["tp"], found["rows"], found["rows_missing_label"]) == (4, 7, 2)
    done = run("1", "1.23457E+11")
    assert (done.code, "lost digits" in done.err) == (4, True), done.err


def test_a_key_that_cannot_match_gets_no_default_label(job):
    def run(events, **more):
        labels = {"sql": f"SELECT *, 1 AS y FROM VALUES {events} t(id)", "join_on": "id", "unmatched": {"label": 0}}
        source = {"sql": "SELECT *, 0.5 AS s FROM VALUES ('1'), ('2'), ('x3'), (NULL) t(id)"}
        return job(input=source, labels=labels | more)

    found = run("(1)").values()
    assert (found["rows"], found["rows_missing_label"]) == (2, 2)
    done = run("(1), (NULL)")
    assert (done.code, "`labels.where`" in done.err) == (4, True)
    assert run("(1), (NULL)", where="id IS NOT NULL").code == 0


@refused_on_sail("catalog tables")
def test_padding_is_no_part_of_a_value(spark, job):
    spark.sql("CREATE TABLE padded (y CHAR(8), h STRING) USING parquet")
    try:
        spark.sql("INSERT INTO padded VALUES ('cat', 'cat'), ('horse', 'horse')")
        settings = {"task": "multiclass", "score": None, "prediction": "h", "metrics": ["accuracy"], "gains": None}
        assert job(input={"table": "padded"}, **settings).values()["accuracy"] == 1
        done = job(input={"table": "padded", "derive": {"g": "coalesce(y, 'x')"}}, segments=["g"], **settings)
    finally:
        spark.sql("DROP TABLE padded")
    assert (done.values()["accuracy"], done.segments()) == (1, {"cat": 1, "horse": 1})


def test_parquet_from_pandas(spark, job, tmp_path):
    times = pd.to_datetime(["2026-12-31 10:00:00.123456789", "1969-12-31 23:59:59.999999500"])
    frame = pd.DataFrame({"y": np.array([1, 0], "u1"), "s": 0.5, "at": times, "zoned": times.tz_localize("UTC")})
    frame.to_parquet(path := tmp_path / "a.parquet")
    assert job(input={"path": path, "where": "at > '2026-01-01'"}).values()["rows"] == 1
    done = job(input={"path": path}, segments=[["at", "zoned"]])
    assert set(done.segments()) == {("2026-12-31 10:00:00.123456",) * 2, ("1969-12-31 23:59:59.999999",) * 2}

    frame.to_parquet(tmp_path / "b.parquet", coerce_timestamps="us", allow_truncated_timestamps=True)
    assert job(input={"path": [path, tmp_path / "b.parquet"]}, segments=["at"]).code == 4

    frame.assign(half=np.array([1, 0], "f2")).to_parquet(path)
    assert job(input={"path": path}).code == 0
    done = job(input={"path": path}, score="half")
    assert (done.code, "float32" in done.err) == (4, True), done.err


def test_json_arrays_and_broken_files(spark, job, file, tmp_path):
    records = [{"y": 1, "s": 0.5}, {"y": 0, "s": 0.5}]
    for content in (json.dumps(records), "\n" + json.dumps(records, indent=2)):
        assert job(input=file("a.json", content)).values()["rows"] == 2
    for content in ("", "[]", "[\n]\n"):
        done = job(input=file("a.json", content))
        assert (done.code, "no rows" in done.err) == (4, True), done.err
    spark.sql(ROWS).write.parquet(str(tmp_path / "in"))
    for name in ("a.parquet", "z.parquet"):  # the file that gives the schema, and one that does not
        path = file(f"in/{name}", "not Parquet at all")["path"]
        done = job(input={"path": tmp_path / "in"})
        assert (done.code, name in done.err) == (4, True), done.err
        path.unlink()


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_an_accent_saved_apart_from_its_letter(job, file, name):
    frame = pd.DataFrame({"g": ["Z\u00fcrich", "Zu\u0308rich"], "y": 1, "s": 0.5})
    content = frame.to_csv(index=False) if name == "a.csv" else frame.to_json(orient="records", lines=True)
    assert job(input=file(name, content), segments=["g"]).segments() == {"Z\u00fcrich": 2}


@pytest.mark.slow
def test_sql_on_text_files_means_what_it_says(job, file):
    content = "id,load,commit,day,y,s,drop\n"
    content += "".join(
        f"12345678901234567{i}0{i},{load},c{i},3{i % 2}/12/2026,1,0.5,2\n" for i, load in enumerate([9, 50, 200, "n/a"])
    )

    def rows(where):
        done = job("--var", "from=100", input=file("a.csv", content, where=where))
        return done.values()["rows"] if done.code == 0 else done.err

    assert (rows("id % 2 = 0"), rows("load > :from"), rows("commit != 'c0' AND day != '31/12/2026'")) == (2, 1, 1)
    assert "backticks" in rows("drop > 1") and rows("`drop` > 1") == 4
    assert "try_cast(... AS DOUBLE)" in rows("nullif(load, 'n/a') > :from")
    assert rows("try_cast(nullif(load, 'n/a') AS DOUBLE) > :from") == 1
    assert "2026-12-31" in rows("day > '30/12/2026'") and rows("day > '2026-12-30'") == 2


def test_json_strings_stay_strings_and_no_array_is_lost(job, file):
    record = {"id": "1", "y": 1, "s": 0.5, "note": "\ufffd"}
    source = file("a.json", json.dumps(record, ensure_ascii=False), where="hash(id) = hash('1')")
    assert job(input=source).values()["rows"] == 1
    assert job(input=file("a.json", f"{json.dumps([record], indent=1)}\n" * 2)).code == 4


def test_padded_folders_match_the_numbers_of_another_table(spark, job, file, tmp_path):
    rows = "SELECT 1 AS id, hour, 0.5D AS s FROM VALUES ('09'), ('10') t(hour)"
    spark.sql(rows).write.partitionBy("hour").parquet(str(tmp_path / "in"))
    padded, plain = {"path": tmp_path / "in"}, {"sql": rows, "derive": {"hour": "int(hour)"}}
    labels = file("l.csv", "id,hour,y\n1,9,1\n1,10,1\n", join_on=["id", "hour"], unmatched={"label": 0})
    for source, baseline in ((padded, plain), (plain, padded)):
        done = job(input=source, labels=labels, baseline=baseline, segments=["hour"], metrics=["tp"])
        assert done.values()["tp"] == 2
        assert [row.value for row in done.rows("metrics") if row.metric == "psi"] == [0] * 3


@pytest.mark.parametrize(
    ("query", "reads"),
    [
        ("SELECT * FROM IDENTIFIER(:table)", True),
        ("SELECT * FROM range(3), crm.scores WHERE day > :from", True),
        ("TABLE scores", True),
        ("WITH t AS (SELECT extract(YEAR FROM now()) FROM range(3)) SELECT * FROM t, parquet.`/data/x`", False),
    ],
)
def test_only_sql_that_reads_a_table_needs_the_catalog(query, reads):
    assert reads_a_table(query) == reads


@pytest.mark.parametrize("amounts", ["1,200.5|3,300|7", "1.200,5|3.300|7", "1\xa0200,5|3\xa0300|7", "1'200.5|3'300|7"])
def test_thousands_separators_where_the_column_shows_its_decimal_mark(job, file, amounts):
    content = "y;p\n" + "".join(f"{amount};0\n" for amount in amounts.split("|"))
    settings = {"task": "regression", "score": None, "prediction": "p", "metrics": ["mae"]}
    assert job(input=file("a.csv", content, where="y > 10"), **settings).values()["mae"] == 4500.5 / 2


def test_values_that_look_alike_are_pointed_out(job, file):
    source = file("a.csv", "g,y,h\nnorth,cat,Cat\nNORTH.,cat,cat\n")
    settings = {"task": "multiclass", "score": None, "prediction": "h", "metrics": None, "gains": None, "segments": "g"}
    assert job(input=source, **settings).err.count("are counted apart") == 2
    source["derive"] = {"g": "rtrim('.', lower(g))", "h": "lower(h)"}
    done = job(input=source, **settings)
    assert ("counted apart" in done.err, done.values()["accuracy"], done.segments()) == (False, 1, {"north": 2})


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("tiny > 0.0", 3),
        ("source.tiny <= -(0.5 - 0.5) OR tiny IN (0.3, 7.5)", 1),
        ("single <= 0.3", 2),
        ("ceil(single * 10) = 2", 2),
        ("moment >= DATE'2027-01-01'", 2),
        ("whole * 0.1 = 0.3", 4),
    ],
)
def test_operands_meet_in_sparks_types(spark, job, tmp_path, where, rows):
    if spark.conf.get("spark.sql.ansi.enabled") != "true" and "ceil" in where:
        pytest.skip("without ANSI mode a float times an int stays a float")
    columns = {"tiny": pa.array([1e-20, 0.1 + 0.2, -np.nan, 0]), "single": np.array([0.1, 0.1, 0.3, 0.9], "f4")}
    columns |= {"moment": pd.to_datetime(["2026-12-31 22:30Z", "2026-12-31 23:30Z"] * 2).as_unit("us")}
    pq.write_table(pa.table(columns | {"whole": [3] * 4, "y": [1] * 4, "s": [0.5] * 4}), tmp_path / "a.parquet")
    with zone(spark, "Europe/Berlin"):
        done = job(input={"path": tmp_path / "a.parquet", "where": where}, output=None)
    assert re.search(f"(?m)^{rows} rows? used", done.out), done.err


def test_times_as_spark_writes_them_are_instants(spark, job, tmp_path):
    times = pa.table({"t": pa.array([0], pa.timestamp("us")), "y": [1], "s": [0.5]})
    pq.write_table(times, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    with zone(spark, "Asia/Tokyo"):
        done = job(input={"path": tmp_path / "a.parquet", "derive": {"hour": "hour(t)"}}, segments=["t", "hour"])
    assert done.segments() == {"1970-01-01 09:00:00": 1, "9": 1}


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_parquet_files_are_matched_by_name_and_must_agree_in_type(job, tmp_path, unit):
    def run(**second):
        others = {"y": [1], "at": pa.array([0], pa.timestamp(unit)), "day": pa.array([0], pa.date64())}
        others |= {"g": pa.array([7]).dictionary_encode()}
        for name, own in (("a", {"s": [0.5]}), ("b", second)):
            pq.write_table(pa.table(own | others), tmp_path / f"{name}.parquet")
        return job(input={"path": tmp_path / "?.parquet"}, segments=["g", "day"])

    assert run(S=[0.25]).segments() == {"7": 2, "1970-01-01": 2}
    assert run(s=[True]).code == 4


def test_numbers_among_json_text_and_empty_csv_text_keep_their_spelling(job, file):
    content = "".join(f'{{"y": 1, "s": 0.5, "g": {value}}}\n' for value in ("1.25", '"x"', "true"))
    assert job(input=file("a.jsonl", content), segments=["g"]).segments() == {"1.25": 1, "x": 1, "true": 1}
    done = job(input=file("a.csv", 'g,y,s\n"",1,0.5\n-,1,0.5\n,1,0.5\n', options={"nullValue": "-"}), segments=["g"])
    found = {row.segment: row.value for row in done.rows("metrics") if row.metric == "rows"}
    assert found == {"{}": 3, '{"g":""}': 1, '{"g":null}': 2}
