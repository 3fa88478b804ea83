"""Hive, Iceberg, Delta, JDBC and S3, on Spark 4.1. test_warehouse.py runs this file, with its servers."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import pytest
from pyarrow import fs
from pyspark.sql import SparkSession

import spark_eval
from spark_eval.config import load_config
from spark_eval.job import run_job
from spark_eval.spark.frames import ddl
from spark_eval.tables.schemas import COLUMNS
from tests.helpers import JAVA_OPTIONS, QUICK_SPARK, ROOT, rows_of, write_config
from tests.integration.reruns import Rerun
from tests.integration.services import TOOLS
from tests.time.days import day, literal, statuses

ROWS = "SELECT id, id % 3 AS g, int(id % 2) AS y, 0.25 + id % 2 * 0.5 AS s FROM range(100)"
SETTINGS = {"name": "job's", "task": "binary", "label": "y", "score": "s", "metrics": ["auc"]}
CATALOGS = {"parquet": "", "iceberg": "ice.", "delta": ""}


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warehouse")
    s3a = {"endpoint": os.environ["S3_ENDPOINT"], "endpoint.region": "us-east-1", "path.style.access": "true"}
    s3a |= {"access.key": "test-access", "secret.key": "test-secret"}
    s3a |= {"aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"}
    settings = QUICK_SPARK | {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()}
    settings |= {
        "spark.driver.extraClassPath": f"{TOOLS}/jars/*",
        "spark.driver.extraJavaOptions": f"{JAVA_OPTIONS} -Dderby.system.home={folder}",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "hive"),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": str(folder / "iceberg"),
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).enableHiveSupport().getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def run_and_rerun(spark, command, tmp_path):
    def check(source, output, **more):
        def run(name, **settings):
            config = write_config(tmp_path, run=name, input=source, output=output, **SETTINGS | more | settings)
            done = command("run", config)
            assert done.code == 0, done.err
            return spark_eval.load(spark, config)

        first, second = "../a/${'b", "007"
        run(first, segments=["y"])
        before = rows_of(run(second).gains.where(f"run = '{second}'").orderBy("bucket"))
        stored = run(first, gains=False)
        assert len(before) == 10 and rows_of(stored.gains.orderBy("bucket")) == before
        assert sorted((row.name, row.run) for row in stored.runs.collect()) == [("job's", first), ("job's", second)]
        found = stored.metrics.where("metric IN ('auc', 'rows')").select("segment", "value").collect()
        assert sorted(map(tuple, found)) == [("{}", 1), ("{}", 1), ("{}", 100), ("{}", 100)]

    return check


@pytest.mark.parametrize("kind", CATALOGS)
def test_catalog_tables(spark, run_and_rerun, kind):
    schema, scores = f"{CATALOGS[kind]}results_{kind}", f"{CATALOGS[kind]}default.scores_{kind}"
    spark.sql(f"CREATE TABLE {scores} USING {kind} AS {ROWS}")
    run_and_rerun({"table": scores}, {"schema": schema, "format": kind})
    assert spark.table(f"{schema}.metrics").where("run = '007'").count() == 6


@pytest.mark.parametrize("kind", CATALOGS)
def test_columns_match_by_name_and_foreign_tables_are_refused(spark, command, tmp_path, kind):
    schema = f"{CATALOGS[kind]}made_{kind}"
    spark.sql(f"CREATE SCHEMA {schema}")
    columns = ddl({"owner": "string"} | dict(reversed(COLUMNS["metrics"].items())))
    spark.sql(f"CREATE TABLE {schema}.metrics ({columns}) USING {kind} PARTITIONED BY (name, run)")
    spark.sql(f"CREATE TABLE {schema}.checks USING {kind} AS SELECT 'precious' AS name")
    output = {"schema": schema, "format": kind}
    config = write_config(tmp_path, input={"sql": ROWS}, output=output, gains=False, **SETTINGS)
    done = command("run", config)
    assert (done.code, "checks" in done.err) == (2, True), done.err
    assert (spark.table(f"{schema}.checks").count(), spark.table(f"{schema}.metrics").count()) == (1, 0)

    spark.sql(f"DROP TABLE {schema}.checks")
    done = command("run", config)
    assert done.code == 0, done.err
    row = spark.table(f"{schema}.metrics").where("metric = 'auc'").first()
    assert (row.value, row.model, row.segment_by, row.owner) == (1, "s", "overall", None)


@pytest.mark.parametrize("kind", CATALOGS)
def test_four_runs_create_and_fill_the_tables_at_once(spark, tmp_path, kind):
    output = {"schema": f"{CATALOGS[kind]}race_{kind}", "format": kind}
    config = write_config(tmp_path, run="${run}", input={"sql": ROWS}, output=output, gains=False, **SETTINGS)

    def run(name):
        with run_job(spark, load_config(config, {"run": name}), lambda step: None) as outcome:
            return outcome.passed

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, "abcd"))
    assert dict(spark_eval.load(spark, config).metrics.groupBy("run").count().collect()) == dict.fromkeys("abcd", 6)


@pytest.mark.parametrize("kind", CATALOGS)
def test_a_job_dies_after_each_write_of_a_rerun(spark, command, tmp_path, kind):
    schema = f"{CATALOGS[kind]}killed_{kind}"
    Rerun(spark, command, tmp_path, {"schema": schema, "format": kind}).check_each_step()
    counts = [
        spark.table(f"{schema}.{name}").where("run = '1'").count() for name in ("metrics", "gains", "run_backups")
    ]
    assert counts == [6, 0, 0]


@pytest.mark.parametrize("kind", CATALOGS)
def test_version_1_tables_open_get_their_new_column_and_survive_a_corrupt_file(spark, job, command, tmp_path, kind):
    schema = f"{CATALOGS[kind]}old_{kind}"
    spark.sql(f"CREATE SCHEMA {schema}")
    for table in ("metrics", "worst", "runs"):
        rows = spark.read.parquet(str(ROOT / "tests" / "stored_v1" / table)).where("name = 'regression'")
        rows.writeTo(f"{schema}.{table}").using(kind).partitionedBy("name", "run").create()
    settings = {"name": "regression", "task": "regression", "output": {"schema": schema, "format": kind}}
    stored = spark_eval.load(spark, write_config(tmp_path, input={"table": "t"}, label="y", score="s", **settings))
    assert (stored.runs.first().first_stored_at, stored.worst.count()) == (None, 3)
    settings |= {"metrics": ["mae"], "gates": [{"metric": "mae", "max_drop": 1e9}]}
    done = job(run="008", **settings)
    assert "in run 007" in done.rows("checks")[0].note and done.rows("runs")[0].first_stored_at

    for table in ("metrics", "runs"):
        files = spark.table(f"{schema}.{table}").where("run = '008'").selectExpr("input_file_name()").first()
        (file := Path(unquote(files[0].removeprefix("file:")))).write_bytes(b"x" * file.stat().st_size)
        done = job(run="009", **settings)
        assert (done.code, file.name in done.err) == (4, True), done.err
        done = job(run="008", **settings)
        assert (done.code, len(done.rows("metrics"))) == (0, 6), done.err


@pytest.mark.parametrize("place", [*CATALOGS, "s3"])
def test_periods_and_windows(spark, job, command, tmp_path, bucket, place):
    output = (
        {"schema": f"{CATALOGS.get(place)}days_{place}", "format": place}
        if place in CATALOGS
        else {"path": f"{bucket}/days"}
    )
    settings = {"output": output, "period": "day", "windows": "2d", "metrics": ["auc"]}

    def window(done):
        assert done.code == 0, done.err
        found = done.load().windows["2d"].metrics.where("metric = 'auc'")
        return dict(found.select("run", "value").collect())

    job(input=literal((1, 1, 0.1), (1, 0, 0.2), (2, 1, 0.1), (3, 1, 0.5), (3, 0, 0.1)), **settings)
    done = job(input=literal((1, 1, 0.4), (1, 0, 0.2), (2, 1, 0.8), (2, 0, 0.6)), **settings)
    assert window(done) == {day(1): 1, day(2): 0.75, day(3): 0.75}
    assert command("delete", tmp_path / "config.yaml", "--before", day(2), "--yes").code == 0
    assert (window(done), sorted(statuses(done.load()))) == ({day(3): 0.75}, [day(2), day(3)])


def test_a_hive_table_that_moved(spark, job, tmp_path):
    job(output={"schema": "moved"})
    spark.sql(f"ALTER TABLE moved.metrics SET LOCATION '{tmp_path}/elsewhere'")
    assert job(output={"schema": "moved"}, input={"sql": ROWS}).values()["rows"] == 100
    assert spark.table("moved.metrics").where("metric = 'rows'").first().value == 100


def test_a_catalog_that_refuses_the_format_does_so_before_the_passes(spark, job):
    """As Unity Catalog refuses Parquet."""
    done = job(output={"schema": "refusing", "format": "iceberg"})
    assert (done.code, "Aggregating" in done.err) == (2, False), done.err
    assert job(output={"schema": "refusing_too", "format": "delta"}).code == 0


def test_delta_on_a_path(spark, job, run_and_rerun, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(3):
        spark.sql(ROWS).write.format("delta").mode("overwrite").save(str(tmp_path / "in"))
    assert "`format: delta`" in job(input={"path": "in"}, output=None).err
    run_and_rerun({"path": "in", "format": "delta"}, {"path": "out", "format": "delta"})
    before = sorted((tmp_path / "out").rglob("*"))
    done = job()
    assert (done.code, "`format: delta`" in done.err, sorted((tmp_path / "out").rglob("*"))) == (2, True, before)


def test_an_iceberg_folder_as_a_path(spark, job):
    spark.sql(f"CREATE TABLE ice.default.folder USING iceberg AS {ROWS}")
    spark.sql(f"INSERT OVERWRITE ice.default.folder {ROWS}")
    path = spark.conf.get("spark.sql.catalog.ice.warehouse") + "/default/folder"
    assert "`format: iceberg`" in job(input={"path": path}).err
    assert job(input={"path": path, "format": "iceberg"}).values()["rows"] == 100


def test_postgres_is_read_through_a_cursor(job):
    """Without a fetch size the driver would take the whole result at once, outside any transaction."""
    query = "SELECT y, s FROM scores WHERE EXISTS (SELECT 1 FROM pg_cursors WHERE name LIKE 'C\\_%')"
    options = {"url": "${env:JDBC_URL}", "query": query, "user": "reader", "password": "${env:JDBC_PASSWORD}"}
    assert job(input={"format": "jdbc", "options": options}).values()["rows"] == 100
    assert job(input={"format": "jdbc", "options": options | {"fetchSize": 0}}).code == 4


def test_jdbc(run_and_rerun, tmp_path):
    options = {"url": "${env:JDBC_URL}", "dbtable": "scores", "user": "reader", "password": "${env:JDBC_PASSWORD}"}
    run_and_rerun({"format": "jdbc", "options": options}, {"path": tmp_path / "out"})


def s3():
    keys = {"access_key": "test-access", "secret_key": "test-secret", "region": "us-east-1"}
    return fs.S3FileSystem(endpoint_override=os.environ["S3_ENDPOINT"], allow_bucket_creation=True, **keys)


@pytest.fixture(scope="session")
def bucket():
    s3().create_dir("bucket")
    return "s3a://bucket"


def test_s3(spark, run_and_rerun, bucket):
    spark.sql(ROWS).write.parquet("s3a://bucket/in")
    run_and_rerun({"path": "s3a://bucket/in"}, {"path": "s3a://bucket/out"}, report="s3a://bucket/out/report.html")
    assert b"outranks" in s3().open_input_stream("bucket/out/report.html").read()
