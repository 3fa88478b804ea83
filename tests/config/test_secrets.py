import json

import pyarrow.parquet as pq
import pytest

from spark_eval.config import load_config
from tests.helpers import QUICK, ROWS, write_config

PIECES = ("hunter22", "xyzzy77")


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ({"sql": f"SELECT * FROM ({ROWS}) WHERE day != 'hunter22' -- xyzzy77"}, 0),
        ({"sql": ROWS, "derive": {"tag": "aes_encrypt(day, 'hunter22xyzzy77!')"}, "where": "day != :password"}, 0),
        ({"sql": "SELECT * FROM range(1) USING jdbc OPTIONS (password 'hunter22', x 'xyzzy77')"}, 2),
        ({"sql": "SELECT 1 AS y, array('hunter22') + 'xyzzy77' AS s"}, 2),
        ({"sql": "SELECT 'hunter22 xyzzy77"}, 2),
        ({"path": "nowhere://me:hunter22/xyzzy77@host/in"}, 2),
    ],
)
def test_a_password_reaches_no_table_page_verdict_or_message(job, tmp_path, source, code):
    done = job("--verdict", tmp_path / "v.json", "--var", "password=xyzzy77", input=source, report=tmp_path / "r.html")
    assert done.code == code, done.err
    written = [done.out, done.err, *(file.read_text() for file in tmp_path.glob("[vr].*"))]
    written += [str(pq.read_table(file, partitioning=None).to_pylist()) for file in tmp_path.rglob("*.parquet")]
    assert len(written) >= (6 if code == 0 else 3)
    assert not [piece for piece in PIECES for text in written if piece in text]


@pytest.mark.parametrize("mark", "/&;@:?#'\"")
@pytest.mark.parametrize(
    "url",
    ["s3a://key:SECRET@bucket/r", "swebhdfs://me@corp.com:SECRET@host/r", "https://host/r?user=me&password=SECRET"],
)
def test_a_password_in_a_url_may_hold_any_character(tmp_path, mark, url):
    report = url.replace("SECRET", mark.join(PIECES))
    loaded = load_config(write_config(tmp_path, input={"table": "t"}, report=report, **QUICK))
    assert json.loads(loaded.public)["report"] == url.replace("SECRET", "***")
    assert loaded.secrets.hide("Bad port: hunter22, in path /xyzzy77") == "Bad port: ***, in path /***"


def test_a_stored_filter_stays_readable(tmp_path):
    source = {
        "path": "hdfs://node:8020/a@b/tokenizer=bert",
        "where": "region IN ('EU', 'north') AND date_key >= '2026-01-01'",
    }
    assert json.loads(load_config(write_config(tmp_path, input=source, **QUICK)).public)["input"] == source


def test_variables_are_stored_unless_they_stand_where_text_is_masked(tmp_path):
    values = {"a": "pw1", "b": "pw2", "bucket": "lake", "salt": "pepper99", "ds": "2026-12-31", "g": "EU", "o": "x1y2z"}
    source = {
        "path": "s3a://AK:${a}${b}@${bucket}/x",
        "where": "day <= to_date(:ds) AND g = :g",
        "options": {"k": "${o}"},
    }
    source |= {"derive": {"id": "sha2(concat(id, :salt), 256)"}}
    loaded = load_config(write_config(tmp_path, input=source, task="binary", label="y", score="s"), values)
    assert json.loads(loaded.public)["variables"] == values | dict.fromkeys(("a", "b", "salt", "o"), "***")
