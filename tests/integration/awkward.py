"""Inputs on which two engines could differ, and configs for them."""

import gzip
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 600
KEYS = {
    "text": pa.array(["a\x1b\x0b", "\\u001b", '"é😀\u2028/', "", " ", None]),
    "double": pa.array([1e7, -1.25e-4, -0.0, 0.0, np.nan, -np.inf, 123456789012.5, 1e-300, 0.001, None]),
    "float": pa.array([0.1, 1e10, 1 / 3, 1e-5], pa.float32()),
    "decimal": pa.array([Decimal("1.50"), Decimal("0.0000000010"), None], pa.decimal128(20, 10)),
    "zoned": pa.array(np.array([1792884600e6, 1792888200e6, 1792891800e6 + 500], "i8"), pa.timestamp("us", "UTC")),
    "naive": pa.array(np.array([0, 1792888200_120], "i8"), pa.timestamp("ms")),
    "flag": pa.array([True, False, None]),
    "bytes": pa.array([b"ab", b"\xff", b"0x", None]),
    "list": pa.array([["a, b"], ["a", None], [], None]),
    "small": pa.array([200, 3], pa.uint8()),
    "category": pa.array(["x", "y", None]).dictionary_encode(),
}
FOLDERS = ["day=2026-12-30/month=01/shop=a%2Fb", "day=2026-12-31/month=10/shop=__HIVE_DEFAULT_PARTITION__"]
FOLDERS += ["day=2026-12-31/month=09/shop=caf%E9 [1]"]
CSV = (
    'Report\r\n\r\nid; G ;y;s;day\r\n1;"a;b";1;0,5;30.12.2026\r\n2;"say ""x""";0;12,5 %;31.12.2026\r\n'
    '3;"two\r\nlines";1;1e-1;31.12.2026\r\n4;C:\\dir;0;NA;31.12.2026\r\n5;"a"b;0;0,25\r\n6; " padded " ;1;0,75;\r\n'
    '7;"";0;0,3;1.1.2027\r\n;;;;\r\n8;5" nail "x;1;0,9;1.1.2027\r\n'
)


def _scores(rng, rows):
    risk = rng.normal(size=rows)
    frame = pd.DataFrame({"id": np.arange(rows), "y": 1.0 * (rng.normal(size=rows) < risk), "amount": 1e6 + risk})
    frame["s"], frame["tied"] = 1 / (1 + np.exp(-risk)), np.round(rng.random(rows), 1).astype("f4")
    frame["guess"], frame["w"] = frame.amount + rng.normal(size=rows), rng.choice([0, 0.5, 3, np.nan], rows)
    frame["grade"], frame["graded"] = rng.choice([1, 2.5, 1e7], rows), rng.choice([1, 2.5, 1e7], rows)
    frame.loc[::17, "s"], frame.loc[::19, "y"] = np.nan, np.nan
    return frame


def configs(folder):
    """By name. Writes their inputs into the folder."""
    rng, table = np.random.default_rng(0), folder / "in *%41"
    for partition in FOLDERS:
        columns = {name: pa.array(values) for name, values in _scores(rng, ROWS).items()}
        columns |= {name: values.take(rng.integers(0, len(values), ROWS)) for name, values in KEYS.items()}
        columns |= {
            "shares": rng.dirichlet([1] * 3, ROWS).tolist(),
            "s": pa.array(rng.choice([np.nan, *rng.random(99)], ROWS)),
        }
        (table / partition).mkdir(parents=True)
        pq.write_table(pa.table(columns), table / partition / "part.parquet")
    (table / "_temporary").mkdir()
    (table / "_temporary" / "part.parquet").write_text("half written")
    _scores(rng, 250_000).assign(shop=lambda rows: rows.id % 1_500).to_parquet(folder / "large.parquet")
    _scores(rng, 30_000).to_csv(folder / "long.csv", index=False)
    (folder / "odd.csv").write_bytes(CSV.encode("utf-16"))
    (folder / "spark.csv.gz").write_bytes(gzip.compress(b'g,y,s\n"a \\"b\\", \\\\c",yes,0.5\nd\\e,no,0.25\n'))
    (folder / "events.csv").write_text("id,event\n1.0,1\n1e+01,1\n5,1\n")
    records = [{"y": True, "m": {"s": 1}, "g": 1}] * 2_000 + [{"y": False, "m": {"s": 0.5}, "g": "x", "new": [1]}, {}]
    (folder / "nested.jsonl").write_text("\n".join(map(json.dumps, records)))
    (folder / "changed").mkdir()
    for name, scores in (("a", [1, 0]), ("b", [0.5, 0.25])):
        pq.write_table(pa.table({"y": [1, 0], "s": scores}), folder / "changed" / f"{name}.parquet")

    source, large = {"path": table}, {"path": folder / "large.parquet"}
    binary, regression = (
        {"task": "binary", "label": "y"},
        {"task": "regression", "label": "amount", "prediction": "guess"},
    )
    scored, models = binary | {"score": "s"}, binary | {"models": {"old": {"score": "tied"}, "new": {"score": "s"}}}
    gates = [
        {"metric": "auc", "min": 0.5, "segment_by": "text", "significant": True},
        {"metric": "brier", "no_worse_than": "old", "segment_by": "day", "severity": "warn"},
        {"metric": "rows_invalid", "max": 0},
    ]
    errors = ["mse", "mape", "r2", "spearman", "median_ae"]
    return {
        "keys": scored | {"input": source, "segments": [*KEYS, "shop", "month", ["day", "flag"]]},
        "é [weighted] 007": models
        | {"input": source, "weight": "w", "segments": ["text", "day"], "gates": gates, "gains": {"at": [0.1, 0.5]}}
        | {"campaign": {"budget": 100, "cost": 3, "value": 7}, "baseline": source | {"where": "month < 9"}},
        "filtered": regression
        | {"metrics": errors, "gains": {"groups": 7}, "worst": {"id": ["text", "double", "zoned"]}, "segments": "local"}
        | {"input": source | {"where": "day >= '2026-12-31' AND month > 8", "derive": {"local": "to_date(zoned)"}}},
        "classes": {
            "task": "multiclass",
            "label": "grade",
            "prediction": "graded",
            "input": source,
            "segments": "flag",
        },
        "shares": {"task": "multiclass", "label": "grade", "score": "shares", "classes": [1, 2.5, 10000000]}
        | {"input": source, "metrics": ["log_loss", "macro_auc", "macro_f1"]},
        "large": models
        | {"input": large, "segments": "shop", "gates": [{"metric": "auc", "min": 0.4, "segment_by": "shop"}]},
        "large errors": regression | {"input": large, "metrics": errors, "weight": "w", "segments": "grade"},
        "long": regression | {"input": {"path": folder / "long.csv", "where": "id > 9"}, "segments": "grade"},
        "odd": scored
        | {"input": {"path": folder / "odd.csv", "options": {"encoding": "UTF-16"}}, "segments": ["g", "day"]},
        "escaped": scored | {"input": {"path": folder / "spark.csv.gz"}, "positive": "yes", "segments": "g"},
        "events": scored
        | {
            "label": "event",
            "input": source,
            "labels": {"path": folder / "events.csv", "join_on": "id", "unmatched": {"label": 0}},
        },
        "nested": binary | {"input": {"path": folder / "nested.jsonl"}, "score": "m.s", "segments": "g"},
        "days": models
        | {"input": source, "weight": "w", "segments": "flag", "period": "day", "windows": "1m", "invalid": "skip"}
        | {"gates": [{"metric": "auc", "max_drop": 0, "significant": True, "severity": "warn", "segment_by": "flag"}]},
        "infinite": scored | {"input": source, "score": "double"},
        "changed": scored | {"input": {"path": folder / "changed"}},
    }
