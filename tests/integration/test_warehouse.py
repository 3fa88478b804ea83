"""Starts PostgreSQL and an S3 server, and runs the tests in warehouse.py on the Spark that the jars are built for."""

import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.helpers import write_config
from tests.integration.services import (
    HOST,
    TOOLS,
    environment,
    free_port,
    on_the_oldest,
    run,
    started,
    wait_for,
    wait_for_port,
)

PASSWORD = "c0rrect-horse-battery"


@contextmanager
def postgres():
    programs, port = Path(max(glob("/usr/lib/postgresql/*/bin"))), free_port()
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, **user)
        run(
            programs / "initdb",
            "-D",
            "data",
            "-U",
            "reader",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            cwd=folder,
            **user,
        )
        with started(
            programs / "postgres", "-D", "data", "-h", HOST, "-p", port, "-k", folder, log=f"{folder}/log", **user
        ):
            wait_for(lambda: "ready to accept" in Path(folder, "log").read_text(), "PostgreSQL")
            rows = "SELECT i AS id, i % 2 AS y, (0.25 + i % 2 * 0.5)::numeric(3, 2) AS s FROM generate_series(1, 100) i"
            client = [programs / "psql", "-h", HOST, "-p", port, "-U", "reader", "postgres"]
            run(*client, "-c", f"CREATE TABLE scores AS {rows}", env=environment(PGPASSWORD=PASSWORD))
            yield f"jdbc:postgresql://{HOST}:{port}/postgres"


@pytest.fixture(scope="module")
def database():
    with postgres() as url:
        yield url


@pytest.fixture
def s3(tmp_path):
    ports = {
        f"{server}.port{kind}": free_port() for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    keys = {"accessKey": "test-access", "secretKey": "test-secret"}
    identities = {
        "identities": [{"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}]
    }
    (tmp_path / "s3.json").write_text(json.dumps(identities))
    flags = [f"-ip={HOST}", f"-ip.bind={HOST}", "-dir=.", "-s3", "-s3.config=s3.json", "-volume.max=50"]
    flags += ["-master.volumeSizeLimitMB=16", "-master.telemetry=false", "-s3.port.iceberg=0"]
    flags += [f"-{name}={port}" for name, port in ports.items()]
    with started(TOOLS / "seaweedfs/bin/weed", "server", *flags, log=tmp_path / "weed.log"):
        wait_for_port(ports["s3.port"])
        yield f"http://{HOST}:{ports['s3.port']}"


def test_catalogs_jdbc_and_s3(database, s3):
    env = on_the_oldest(JDBC_URL=database, JDBC_PASSWORD=PASSWORD, S3_ENDPOINT=s3)
    run("pytest", "-q", "--tb=short", Path(__file__).with_name("warehouse.py"), env=env)


@pytest.mark.parametrize(("url", "code"), [("URL", 0), ("URL-absent?password=${env:SECRET}", 1)])
def test_a_password_reaches_no_log_table_or_report(database, tmp_path, url, code):
    options = {"url": url.replace("URL", database), "dbtable": "scores", "user": "reader", "password": "${env:SECRET}"}
    config = write_config(
        tmp_path,
        name="job",
        input={"format": "jdbc", "options": options},
        task="binary",
        label="y",
        score="s",
        output={"path": "out"},
        report="out/report.html",
        spark={"spark.driver.extraClassPath": next((TOOLS / "jars").glob("postgresql-*"))},
    )
    arguments = [config, "--verbose", "--verdict", "verdict.json"]
    printed = run("spark-eval", "run", *arguments, env=environment(SECRET=PASSWORD), cwd=tmp_path, code=code)
    assert ("100 rows used" if code == 0 else "does not exist") in printed
    assert PASSWORD not in printed
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        content = (
            str(pq.read_table(file, partitioning=None).to_pylist())
            if file.suffix == ".parquet"
            else str(file.read_bytes())
        )
        assert PASSWORD not in content, file
