"""As much of one run's tables as a person can read, however many segments it has."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from spark_eval.errors import counted
from spark_eval.metrics import metrics_of
from spark_eval.report.wording import ROW_COUNTS
from spark_eval.spark.result_table import ResultTable, Row
from spark_eval.tables.gates import NOT_JUDGED

HEADLINES = {
    "binary": ("auc", "top_lift", "ks", "average_precision", "log_loss", "accuracy", "precision", "recall"),
    "regression": ("mae", "rmse", "mape", "r2", "pearson"),
    "multiclass": ("accuracy", "macro_f1", "mcc", "log_loss"),
}
_GATE = ("metric", "rule", "model", "segment_by")
_A_DATE = re.compile(r'{"[^"]*":(null|"[0-9]{4}-[0-9]{2}[^"]*")}')
_TROUBLE = {"fail": 2, "warn": 1}
MOST_CHECKS, MOST_SEGMENTS = 200, 1_500


class Excerpt:
    def __init__(self, tables: Mapping[str, ResultTable]) -> None:
        self.tables = tables
        (self.run,) = tables["runs"].rows()
        self.declared = metrics_of(self.run["task"])
        rows = sorted(self.overall("metrics"), key=lambda row: list(self.declared).index(row["metric"]))
        named = json.loads(self.run["config"]).get("models") or ()
        present = dict.fromkeys(row["model"] for row in rows)  # a span may predate a model
        self.models = [model for model in dict.fromkeys([*named, *present]) if model in present]
        self.metrics = {model: {row["metric"]: row for row in rows if row["model"] == model} for model in self.models}

    def overall(self, table: str, most: int = 20_000) -> list[Row]:
        if table not in self.tables:
            return []
        found = self.tables[table].where(segment_by=["overall"])
        return found.rows(most, "-size") if table == "confusion" else found.rows()

    def of_segments(self, table: str, segments: Sequence[Row], metrics: Sequence[str] | None = None) -> list[Row]:
        if table not in self.tables or not segments:
            return []
        # A segment's JSON names its columns, so it tells the slicing too.
        found = self.tables[table].where(segment=[each["segment"] for each in segments])
        return (found if metrics is None else found.where(metric=metrics)).rows()

    @cached_property
    def headlines(self) -> list[str]:
        """The metrics to lead with: those that a gate failed, then the task's usual ones."""
        have = list(dict.fromkeys(name for metrics in self.metrics.values() for name in metrics))
        rest = [name for name in have if name not in ROW_COUNTS and not self.declared[name].overall_only]
        failed = [
            check["metric"] for check in self.checks if check["metric"] in rest and check["status"] != "not judged"
        ]
        usual = [name for name in HEADLINES[self.run["task"]] if name in have][:4]
        return list(dict.fromkeys([*failed[:1], *usual[:3], *["psi"] * ("psi" in have), *usual, *rest]))[:4]

    def _checks(self, judged: bool = True) -> ResultTable:
        return self.tables["checks"].starting("note", NOT_JUDGED, wanted=not judged)

    @cached_property
    def _not_judged(self) -> dict[tuple[str, ...], int]:
        """The gates that judged nothing, and how many segments each skipped."""
        return self._checks(judged=False).counts(*_GATE) if "checks" in self.tables else {}

    @cached_property
    def check_counts(self) -> dict[str, int]:
        found = self._checks().counts("status") if "checks" in self.tables else {}
        counts = {status: count for (status,), count in found.items()}
        return counts | ({"not judged": sum(self._not_judged.values())} if self._not_judged else {})

    @cached_property
    def checks(self) -> list[Row]:
        """Failures, then one for each gate that judged nothing, then warnings."""
        found = []
        for status in (each for each in _TROUBLE if each in self.check_counts):
            bad = self._checks().where(status=[status])
            rows = bad.where(segment_by=["overall"]).rows(MOST_CHECKS, "metric")
            found += rows + bad.starting("segment", "{}", wanted=False).rows(MOST_CHECKS, "metric", "segment")
        del found[MOST_CHECKS:]
        for gate, count in sorted(self._not_judged.items())[:MOST_CHECKS]:
            own = self._checks(judged=False).where(**{name: [value] for name, value in zip(_GATE, gate, strict=True)})
            (row,) = own.rows(1, "segment")
            others = f" It skipped {counted(count - 1, 'other segment')} too." * (count > 1)
            found.append(row | {"status": "not judged", "note": row["note"].removeprefix(NOT_JUDGED) + others})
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

    @cached_property
    def segment_counts(self) -> dict[str, int]:
        """By slicing."""
        found = self.tables["metrics"].where(metric=["rows"], model=self.models[:1]).counts("segment_by")
        return {slicing: count for (slicing,), count in found.items() if slicing != "overall"}

    @cached_property
    def _candidates(self) -> list[Row]:
        """The segments in trouble and the largest, or of dates the latest, with their `place` in their slicing."""
        sizes, most = self.tables["metrics"].where(metric=["rows"]), MOST_SEGMENTS * len(self.models)
        found, trouble = list[Row](), dict[str, int]()
        for slicing in self.segment_counts:
            rows = sizes.where(segment_by=[slicing]).rows(most, "-value", "segment")
            if dated := all(_A_DATE.fullmatch(row["segment"]) for row in rows):
                rows = sizes.where(segment_by=[slicing]).rows(most, "-segment")
            found += ({"rank": i if dated else -row["value"]} | row for i, row in enumerate(rows))
            if _TROUBLE.keys() & self.check_counts.keys():
                for check in (
                    self._checks().where(segment_by=[slicing], status=_TROUBLE).rows(most, "status", "segment")
                ):
                    trouble.setdefault(check["segment"], _TROUBLE[check["status"]])
        found += sizes.where(segment=trouble).rows() if trouble else []  # one that is gone has nothing to show
        found.sort(key=lambda row: (-trouble.get(row["segment"], 0), row.get("rank", 0), row["segment"]))
        chosen, places = {}, Counter[str]()
        for row in found:
            if (segment := row["segment"]) not in chosen:
                places[row["segment_by"]] += 1
                chosen[segment] = row | {"trouble": trouble.get(segment, 0), "place": places[row["segment_by"]]}
        return list(chosen.values())

    def segments(self, most: int, per_slicing: int = MOST_SEGMENTS) -> list[Row]:
        """The failing and then the largest segments, the slicings taking turns."""
        found = (row for row in self._candidates if row["place"] <= per_slicing)
        return sorted(found, key=lambda row: (row["place"] > 1, -row["trouble"], row["place"]))[:most]
