"""The HTML report: one file, with the data and the charting library inside it."""

import json
from collections.abc import Sequence
from datetime import UTC
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from spark_eval.order import natural
from spark_eval.report import wording
from spark_eval.report.charts import chart_library
from spark_eval.report.excerpt import MOST_SEGMENTS, Excerpt
from spark_eval.spark.result_table import Row
from spark_eval.spark.sql import text
from spark_eval.store.history import History

MAX_BYTES = 2_900_000
_CHARTED_ROWS, _RUNS = 24_000, 120

# What the page's script reads of each table, after the model.
_COLUMNS = {
    "metrics": "metric value lower upper note",
    "gains": "bucket size positives min_score max_score mean_score response_rate capture lift cum_share cum_gain "
    "cum_lift cum_profit",
    "thresholds": "threshold tp fp fn tn",
    "calibration": "size mean_score response_rate",
    "confusion": "actual predicted size",
    "classes": "class size precision recall f1",
    "worst": "rank id actual predicted error",
    "comparisons": "metric difference lower upper p_value note",
}


@cache
def _template() -> Any:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("assets")), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.get_template("page.html", globals={"vega": chart_library().result(), "wording": wording})


def render_page(excerpt: Excerpt, history: History | None = None) -> str:
    overall = {table: excerpt.overall(table, 2_000) for table in _COLUMNS}
    chosen, counts = excerpt.segments(MOST_SEGMENTS // len(excerpt.models)), excerpt.segment_counts
    # Curves take far more room than a row of the segment table, so fewer segments have them.
    charted = chosen[: _CHARTED_ROWS // sum(map(len, overall.values()))]
    rows = {table: found + excerpt.of_segments(table, charted) for table, found in overall.items()}
    rows["metrics"] += excerpt.of_segments("metrics", chosen[len(charted) :], ["rows", *excerpt.headlines])
    trend = _trend(excerpt, history)

    model = excerpt.models[0]
    gains = [row for row in overall["gains"] if row["model"] == model]
    while True:
        page = _template().render(
            excerpt=excerpt,
            finished=excerpt.run["finished_at"].astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC"),
            takeaway=wording.takeaway(excerpt.run["task"], excerpt.metrics[model], gains),
            segments={"shown": len(chosen), "charted": len(charted), "all": sum(counts.values())},
            data=_data(excerpt, chosen, len(charted), rows) | {"history": trend},
        )
        if len(page.encode()) <= MAX_BYTES or not chosen:
            return str(page)
        if len(charted) > len(chosen) // 20:
            charted = charted[: len(charted) * 2 // 3]
        else:
            chosen = chosen[: len(chosen) * 2 // 3]


def _compact(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    if value.is_integer() and abs(value) < 1e15:
        return int(value)
    return round(value, 2) if abs(value) >= 1e4 else float(f"{value:.6g}")


def _data(excerpt: Excerpt, chosen: Sequence[Row], charted: int, rows: dict[str, list[Row]]) -> dict[str, Any]:
    everything = {"segment_by": "overall", "segment": "{}", "trouble": 0}
    segments: dict[str, dict[str, Any]] = {
        each["segment"]: {
            "by": each["segment_by"],
            "name": wording.segment_name(each["segment"]),
            "values": list(json.loads(each["segment"]).values()),
            "trouble": each["trouble"],
            "charted": i <= charted,
            "tables": {},
        }
        for i, each in enumerate([everything, *chosen])
    }
    listed = {"rows", *excerpt.headlines}
    for table, columns in _COLUMNS.items():
        for row in rows[table]:
            segment = segments.get(row["segment"])
            if segment and (segment["charted"] or (table == "metrics" and row["metric"] in listed)):
                values = [excerpt.models.index(row["model"]), *(_compact(row[name]) for name in columns.split())]
                segment["tables"].setdefault(table, []).append(values)
    return {
        "task": excerpt.run["task"],
        "models": excerpt.models,
        "headlines": excerpt.headlines,
        "weak": wording.WEAK_CORRELATION,
        "declared": {name: {"summary": each.summary, "better": each.better} for name, each in excerpt.declared.items()},
        "columns": {table: ["model", *columns.split()] for table, columns in _COLUMNS.items()},
        "segments": [segments[key] for key in sorted(segments, key=lambda key: (key != "{}", natural(key)))],
    }


def _trend(excerpt: Excerpt, history: History | None) -> list[Row]:
    """The headline metrics of the latest earlier runs, and of this one."""
    if not (history and history.earlier and excerpt.headlines):
        return []
    runs, now = history.earlier[:_RUNS], excerpt.run["run"]
    wanted = f"segment_by = 'overall' AND metric IN ({', '.join(map(text, excerpt.headlines))})"
    stored = history.metrics(runs, wanted, excerpt.models).collect()
    rows = sorted((row.asDict() for row in stored), key=lambda row: -runs.index(row["run"]))
    own = [each[name] | {"run": now} for each in excerpt.metrics.values() for name in excerpt.headlines if name in each]
    columns = ("run", "model", "metric", "value", "lower", "upper")
    return [{name: _compact(row[name]) for name in columns} for row in rows + own] if rows else []
