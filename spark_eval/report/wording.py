"""Numbers and sentences that the terminal and the page share."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from spark_eval.spark.result_table import Row

WEAK_CORRELATION = 0.5
_LEFT_OUT = {
    "rows_missing_label": "without a label",
    "rows_missing_prediction": "without a prediction",
    "rows_invalid": "invalid",
}
ROW_COUNTS = ("rows", *_LEFT_OUT, "coverage")


def figure(value: float | None) -> str:
    if value is None:
        return "n/a"
    if abs(value) >= 1e16 or 0 < abs(value) < 1e-4:
        return f"{value:.4g}"
    if abs(value) >= 100 or value == round(value):
        return f"{value:,.{min(2, max(15 - len(str(int(abs(value)))), 0))}f}".removesuffix(".00").removesuffix(".0")
    return f"{value:#.4g}"


def percent(share: float | None, digits: int = 1) -> str:
    return "n/a" if share is None else f"{share:.{digits}%}"


def interval(row: Mapping[str, Any]) -> str:
    return "" if row["lower"] is None or row["upper"] is None else f"{figure(row['lower'])} to {figure(row['upper'])}"


def remark(row: Mapping[str, Any]) -> str:
    weak = (
        row["metric"] in ("pearson", "spearman") and row["value"] is not None and abs(row["value"]) <= WEAK_CORRELATION
    )
    return "weak correlation" if weak else row["note"] or ""


def segment_name(segment: str) -> str:
    def spelled(value: str | None) -> str:
        return "(null)" if value is None else value if value.strip() not in ("", "(null)") else json.dumps(value)

    return ", ".join(f"{key} = {spelled(value)}" for key, value in json.loads(segment).items()) or "overall"


def metric_name(check: Row) -> str:
    return check["metric"] + (f" over {check['window']}" if check.get("window") else "")


def rows_used(metrics: Mapping[str, Row]) -> str:
    counts = [
        f"{metrics[name]['value']:,.0f} {why}" for name, why in _LEFT_OUT.items() if metrics.get(name, {}).get("value")
    ]
    left_out = f"left out: {', '.join(counts)}" if counts else "none left out"
    return f"{metrics['rows']['value']:,.0f} rows used; {left_out}. {metrics['rows']['note'] or ''}".strip()


def takeaway(task: str, metrics: Mapping[str, Row], gains: Sequence[Row]) -> str:
    """One plain sentence, from what the run has."""
    value = {name: row["value"] for name, row in metrics.items() if row["value"] is not None}
    groups = [group for group in gains if group["cum_gain"] is not None and group["cum_share"] < 1 - 1e-9]
    if task == "binary" and groups:
        top = min(groups, key=lambda group: abs(group["cum_share"] - 0.3))
        share = percent(top["cum_share"], 0 if top["cum_share"] >= 0.0095 else 2)
        reach = f"{percent(top['cum_gain'], 0)} of conversions, {top['cum_lift']:.2f} times random"
        return f"Contacting the top {share} reaches {reach}."
    if "mae" in value:
        relative = f", which is {value['wape']:.1f}% of the actual values" if "wape" in value else ""
        return f"Predictions miss by {figure(value['mae'])} on average{relative}."
    if "accuracy" in value:
        return f"The predicted class is right for {percent(value['accuracy'])} of the rows."
    if "auc" in value:
        return f"A positive outranks a negative {percent(value['auc'])} of the time."
    if "psi" in value:
        size = "little" if value["psi"] < 0.1 else "somewhat" if value["psi"] <= 0.25 else "a lot"
        return f"Scores have moved {size} from the baseline: the stability index is {figure(value['psi'])}."
    return ""
