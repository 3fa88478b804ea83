"""As much of one run's tables as a person can read, however many segments it has."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.errors import counted
from spark_eval.metrics import metrics_of
from spark_eval.report.wording import NOT_JUDGED, ROW_COUNTS, Row

_HEADLINES = {
    "binary": ("auc", "top_lift", "ks", "average_precision", "log_loss", "accuracy", "precision", "recall"),
    "regression": ("mae", "rmse", "mape", "r2", "pearson"),
    "multiclass": ("accuracy", "macro_f1", "mcc", "log_loss"),
}
MOST_CHECKS = 200


def _rows(frame: DataFrame) -> list[Row]:
    return [row.asDict() for row in frame.drop("name", "run").collect()]


class Excerpt:
    def __init__(self, tables: Mapping[str, DataFrame]) -> None:
        self.tables = tables
        self.run: Row = tables["runs"].selectExpr("*", "unix_timestamp(finished_at) AS finished").collect()[0].asDict()
        self.declared = metrics_of(self.run["task"])
        rows = sorted(self.overall("metrics"), key=lambda row: list(self.declared).index(row["metric"]))
        named = json.loads(self.run["config"]).get("models") or ()
        self.models = list(dict.fromkeys([*named, *(row["model"] for row in rows)]))
        self.metrics = {model: {row["metric"]: row for row in rows if row["model"] == model} for model in self.models}

    def overall(self, table: str, most: int = 20_000) -> list[Row]:
        if table not in self.tables:
            return []
        frame = self.tables[table].where("segment_by = 'overall'")
        return _rows(frame.orderBy(F.desc("size")).limit(most) if table == "confusion" else frame)

    def of_segments(self, table: str, segments: Sequence[Row], metrics: Sequence[str] | None = None) -> list[Row]:
        if table not in self.tables or not segments:
            return []
        # A segment's JSON names its columns, so it tells the slicing too.
        frame = self.tables[table].where(F.col("segment").isin([each["segment"] for each in segments]))
        return _rows(frame if metrics is None else frame.where(F.col("metric").isin(list(metrics))))

    @cached_property
    def headlines(self) -> list[str]:
        """The metrics to lead with: those that a gate failed, then the task's usual ones."""
        have = list(dict.fromkeys(name for metrics in self.metrics.values() for name in metrics))
        rest = [name for name in have if name not in ROW_COUNTS and not self.declared[name].overall_only]
        failed = [
            check["metric"] for check in self.checks if check["metric"] in rest and check["status"] != "not judged"
        ]
        usual = [name for name in _HEADLINES[self.run["task"]] if name in have][:4]
        return list(dict.fromkeys([*failed[:1], *usual[:3], *["psi"] * ("psi" in have), *usual, *rest]))[:4]

    def _checks(self) -> DataFrame:
        """The status of a gate that judged nothing reads `not judged`."""
        return self.tables["checks"].withColumn(
            "status", F.when(F.col("note").startswith(NOT_JUDGED), "not judged").otherwise(F.col("status"))
        )

    @cached_property
    def check_counts(self) -> dict[str, int]:
        found = self._checks().groupBy("status").count().collect() if "checks" in self.tables else []
        return {row[0]: row[1] for row in found}

    @cached_property
    def checks(self) -> list[Row]:
        """Failures, then one for each gate that judged nothing, then warnings."""
        found = []
        if {"fail", "warn"} & self.check_counts.keys():
            bad = self._checks().where("status IN ('fail', 'warn')")
            found = _rows(
                bad.orderBy("status", F.expr("segment_by != 'overall'"), "metric", "segment").limit(MOST_CHECKS)
            )
        if "not judged" in self.check_counts:
            gates = (
                self._checks().where("status = 'not judged'").groupBy("model", "segment_by", "metric", "rule", "status")
            )
            each = gates.agg(
                F.expr("min(segment) AS segment"), F.expr("min_by(note, segment) AS note"), F.count("*").alias("n")
            )
            for row in _rows(each.orderBy("metric", "rule", "model", "segment_by").limit(MOST_CHECKS)):
                others = f" It skipped {counted(row['n'] - 1, 'other segment')} too." * (row["n"] > 1)
                found.append(row | {"note": row["note"].removeprefix(NOT_JUDGED) + others})
        return sorted(found, key=lambda row: row["status"])

    @cached_property
    def outcome(self) -> str:
        """What the gates did: `passed`, `failed` or `not judged`."""
        return "not judged" if self.check_counts.keys() == {"not judged"} else self.run["status"]

    @cached_property
    def verdict(self) -> str:
        counts = self.check_counts
        words = {"fail": "failed", "not judged": "not judged", "warn": "warned", "pass": "passed", "skip": "skipped"}
        found = [(counts[status], word) for status, word in words.items() if status in counts]
        return ", ".join(f"{f'{n:,}' if i else counted(n, 'check')} {word}" for i, (n, word) in enumerate(found))

    def segments(self, most: int, per_slicing: int) -> tuple[list[Row], dict[str, int]]:
        """The failing and then the largest segments, the slicings taking turns; and how many each slicing has."""
        sizes = self.tables["metrics"].where("metric = 'rows' AND segment_by != 'overall'")
        sizes = sizes.selectExpr("segment_by", "segment", "value AS rows", "0 AS trouble")
        if self.checks:
            trouble = "CASE status WHEN 'fail' THEN 2 WHEN 'warn' THEN 1 ELSE 0 END"
            checks = self._checks().where("segment_by != 'overall'")
            sizes = sizes.union(checks.selectExpr("segment_by", "segment", "CAST(NULL AS DOUBLE)", trouble))
        sizes = sizes.groupBy("segment_by", "segment").agg(
            F.max("rows").alias("rows"), F.max("trouble").alias("trouble")
        )
        sizes = sizes.where("rows IS NOT NULL")  # a segment that is gone has a check, and nothing to show
        ranked = sizes.selectExpr(
            "*",
            "row_number() OVER (PARTITION BY segment_by ORDER BY trouble DESC, rows DESC, segment) AS place",
            "count(1) OVER (PARTITION BY segment_by) AS among",
        )
        first = F.expr("place = 1")
        chosen = _rows(
            ranked.where(f"place <= {per_slicing}").orderBy(first.desc(), F.desc("trouble"), "place").limit(most)
        )
        return chosen, {row["segment_by"]: row["among"] for row in chosen}
