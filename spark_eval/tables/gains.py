"""Lift and gain, by window functions. A window holds one segment's groups, never its rows."""

from pyspark.sql import DataFrame

from spark_eval.config.model import Campaign
from spark_eval.engine.platform import number

_SEGMENT = "PARTITION BY model, segment_by, segment ORDER BY bucket ROWS BETWEEN UNBOUNDED PRECEDING AND"


def lift_and_gain(groups: DataFrame, campaign: Campaign | None) -> DataFrame:
    running, whole = f"OVER ({_SEGMENT} CURRENT ROW)", f"OVER ({_SEGMENT} UNBOUNDED FOLLOWING)"
    sums = groups.selectExpr(
        "*",
        f"sum(size) {running} AS cum_size",
        f"sum(positives) {running} AS cum_positives",
        f"sum(size) {whole} AS all_size",
        f"sum(positives) {whole} AS all_positives",
        f"sum(abs(positives)) {whole} AS magnitude",
    )
    # Labels of both signs that cancel leave rounding noise, not a total to divide by.
    total = "IF(abs(all_positives) > 1e-13 * magnitude, all_positives, NULL)"
    profit = f"cum_positives * {number(campaign.value)} - cum_size * {number(campaign.cost)}" if campaign else "NULL"
    return sums.selectExpr(
        *groups.columns,
        "positives / size AS response_rate",
        f"positives / {total} AS capture",
        f"positives / {total} / (size / all_size) AS lift",
        "cum_size / all_size AS cum_share",
        "cum_positives",
        f"cum_positives / {total} AS cum_gain",
        f"cum_positives / {total} / (cum_size / all_size) AS cum_lift",
        f"CAST({profit} AS DOUBLE) AS cum_profit",
    )
