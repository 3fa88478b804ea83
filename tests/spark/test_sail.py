"""What holds on Sail alone: its refusals, and its port. `tests/integration/test_engines.py` compares the engines."""

import socket

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_eval import ConfigError
from spark_eval.spark.executors import in_python
from spark_eval.spark.sail import server
from tests.helpers import ROWS, SAIL, binary, values

pytestmark = pytest.mark.skipif(not SAIL, reason="runs with SPARK_EVAL_ENGINE=sail")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"input": {"table": "scores"}}, "scores from a catalog"),
        ({"input": {"path": "in.orc"}}, "format orc"),
        ({"input": {"path": "in", "format": "delta"}}, "format delta"),
        ({"input": {"format": "jdbc", "options": {"url": "jdbc:none", "dbtable": "t"}}}, "format jdbc"),
        ({"input": {"path": "hdfs://localhost/in"}}, "hdfs"),
        ({"input": {"path": "in.csv", "options": {"modifiedAfter": "2026-01-01T00:00:00"}}}, "modifiedAfter"),
        ({"input": {"path": "in", "options": {"mergeSchema": True}}}, "mergeSchema"),
        ({"input": {"sql": ROWS, "derive": {"g": "array(s)"}}, "segments": ["g"]}, "inside column 'g'"),
        ({"input": {"sql": ROWS, "where": "input_file_name() != ''"}}, "input_file_name"),
        ({"input": {"sql": "SELECT * FROM json.`/in.json`"}}, "`path` is for files"),
        ({"spark": {"spark.sql.session.timeZone": "PST"}}, "'PST'"),
        ({"output": {"schema": "results"}}, "catalog"),
        ({"output": {"path": "out", "format": "delta"}}, "Delta"),
        ({"spark": {"spark.jars": "own.jar"}}, "spark.jars"),
        ({"spark": {"spark.sql.shuffle.partitions": 7}}, "spark.sql.shuffle.partitions"),
    ],
)
def test_what_it_cannot_do_is_refused_before_the_passes(job, config, words):
    done = job(**config)
    assert (done.code, words in done.err, "`--engine jvm`" in done.err) == (2, True, True), done.err
    assert "Aggregating" not in done.err


def test_an_ml_vector_is_refused_in_a_frame_and_in_a_file(spark, job, tmp_path):
    from pyspark.ml.linalg import Vectors

    with pytest.raises(ConfigError, match=r"ML vector 's'.*--engine jvm"):
        binary(spark.createDataFrame([(1, Vectors.dense(0.2, 0.8))], ["y", "s"]))
    parts = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    vectors = pa.array([{"type": 1, "values": [0.2, 0.8]}], pa.struct(parts))
    pq.write_table(pa.table({"y": [1], "s": vectors}), tmp_path / "a.parquet")
    done = job(input={"path": tmp_path / "a.parquet"})
    assert (done.code, "ML vector 's'" in done.err) == (2, True)


def test_no_second_client_can_connect(spark):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", spark.client._builder._port))
    assert spark.range(3).count() == 3


def test_a_client_that_got_in_first_stops_the_job():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        address = listening.getsockname()
        connections = [(socket.create_connection(address), listening.accept()[0]) for _ in range(2)]
        with pytest.raises(RuntimeError, match="Another program"):
            server._close_port(address)
    for pair in connections:
        [each.close() for each in pair]


def test_a_panic_inside_a_task_loses_no_rows_in_silence(spark):
    """Sail's xxhash64 panics on a batch in which its argument is constant."""
    frame = spark.range(100).selectExpr(
        "xxhash64(1, CASE WHEN sin(id) < 2 THEN 'a' WHEN id = 1 THEN 'b' END) AS hashed"
    )
    with pytest.raises(Exception, match=r"(?i)panic|Sail broke"):
        in_python(frame, lambda batches: batches, frame.schema).collect()


def test_the_run_says_its_engine(spark):
    result = binary(pd.DataFrame({"y": [1, 0], "s": [0.9, 0.1]}))
    assert (result.runs.first().engine, values(result)["auc"]) == ("sail", 1)
