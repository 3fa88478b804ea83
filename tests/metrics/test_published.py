"""The 80 values published with the yardstick package's example tables."""

import json

import pandas as pd
import pytest

from spark_eval import evaluate
from tests.helpers import metrics

_results = {}


@pytest.fixture(scope="module")
def records(shared_data):
    records = json.loads((shared_data / "expected.json").read_text())
    assert len(records) == 80
    return records


def _setup(record):
    return json.dumps(
        {name: record.get(name) for name in ("task", "label", "score", "prediction", "positive", "weight")}
    )


@pytest.mark.parametrize("index", range(80))
def test_published_value(spark, shared_data, records, index):
    record = records[index]
    if (setup := _setup(record)) not in _results:
        settings = json.loads(setup)
        if isinstance(settings["score"], list):
            settings["score"] = {name: name for name in settings["score"]}
        alike = [each for each in records if _setup(each) == setup]
        settings["metrics"] = sorted({each["metric"] for each in alike})
        settings["segments"] = sorted({each["segment"].partition("=")[0] for each in alike if "segment" in each})
        frame = pd.read_csv(shared_data / record["file"], float_precision="round_trip")
        _results[setup] = metrics(evaluate(frame, **settings))
    segment = record["segment"].partition("=")[2] if "segment" in record else None
    assert _results[setup][segment][record["metric"]].value == pytest.approx(record["value"], abs=record["tolerance"])
