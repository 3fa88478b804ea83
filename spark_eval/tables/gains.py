"""Window queries over the curve: groups with their lift and gain, and thresholds."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_eval.metrics.agreement import f_score
from spark_eval.metrics.binary import FN, FP, FPR, PRECISION, RECALL, TN, TP
from spark_eval.metrics.curve import SUMS, THRESHOLDS
from spark_eval.metrics.cuts import HALF_UP, Grouping
from spark_eval.metrics.intervals import Rate
from spark_eval.metrics.ranking import ROW_SLACK, WEIGHT_SLACK
from spark_eval.spark.sql import INFINITY, number, pick
from spark_eval.tables.schemas import KEY

# `place` and `segment_id` name one curve, and `grouping` is the number of the grouping that it is to get.
CURVE_KEYS = {"place": "long", "segment_id": "long", "grouping": "int", "sign": "int"} | KEY
TOTALS = {f"all_{name}": "double" for name in SUMS}
BLOCK = ("low", "high", "mean", *SUMS)
_CURVE = f"PARTITION BY {', '.join(CURVE_KEYS)}"
_OUTCOMES = {TP: "tp", FP: "fp", FN: "fn", TN: "tn"}


def curve(packed: DataFrame) -> DataFrame:
    """A row per block, with running sums. Each curve comes as one row of arrays, which is far cheaper to move."""
    own = (f"get({name}, block) AS {name}" for name in BLOCK if name in packed.columns)
    running = (f"sum({name}) OVER ({_CURVE} ORDER BY block ROWS UNBOUNDED PRECEDING) AS cum_{name}" for name in SUMS)
    return (
        packed.selectExpr("*", "explode(sequence(0, size(high) - 1)) AS block")
        .selectExpr(*CURVE_KEYS, *TOTALS, "block", *own)
        .selectExpr("*", *running)
    )


def _slack(weighted: bool) -> str:
    return f"all_weight * {number(WEIGHT_SLACK)}" if weighted else number(ROW_SLACK)


def _end(grouping: Grouping, k: str, weighted: bool) -> str:
    """The weight at which group k ends. The curve was cut at these same places, by `Grouping.cuts`."""
    if grouping.top is not None:
        return number(grouping.top)
    if grouping.shares:
        share = f"all_weight * get(array({', '.join(map(number, grouping.shares))}), {k} - 1)"
        return share if weighted else f"floor({share} + {number(HALF_UP)})"
    if weighted:
        return f"all_weight * {k} / {grouping.groups}"
    return f"floor(all_weight / {grouping.groups}) * {k} + least({k}, all_weight % {grouping.groups})"  # as NTILE


def _bucket(grouping: Grouping, position: str, weighted: bool) -> str:
    """The group that a position in the ranking falls in."""
    if grouping.bands:
        return _first_false([f"{number(edge)} <= low" for edge in grouping.bands])
    if grouping.shares or grouping.top is not None:
        return _first_false([f"{_end(grouping, str(k + 1), weighted)} <= {position}" for k in range(grouping.edges)])
    count, size = grouping.groups, f"floor(all_weight / {grouping.groups})"
    if weighted:
        ended = f"({position}) / all_weight * {count}"
    else:  # NTILE's first groups have a row more
        ended = f"({position}) / ({size} + 1), ({position} - all_weight % {count}) / nullif({size}, 0)"
    return f"1 + int(least(greatest(0D, {ended}), {grouping.edges}))"


def _first_false(conditions: Sequence[str], first: int = 1) -> str:
    """Its number, by bisection. The true ones come first."""
    if not conditions:
        return str(first)
    middle = len(conditions) // 2
    above, below = _first_false(conditions[middle + 1 :], first + middle + 1), _first_false(conditions[:middle], first)
    return f"IF({conditions[middle]}, {above}, {below})"


def groups(curve: DataFrame, groupings: Sequence[Grouping], weighted: bool) -> DataFrame:
    """A row per group. A block that spans several groups is shared between them in proportion."""
    start, end = f"cum_weight - weight + {_slack(weighted)}", f"cum_weight - {_slack(weighted)}"
    firsts = [_bucket(each, start, weighted) for each in groupings]
    lasts = [_bucket(each, start if each.keep_ties else end, weighted) for each in groupings]
    before = pick("grouping", [_end(each, "(bucket - 1)", weighted) for each in groupings])
    after = pick("grouping", [_end(each, "bucket", weighted) for each in groupings])
    overlap = f"IF(bucket = last, cum_weight, {after}) - IF(bucket = first, cum_weight - weight, {before})"
    return (
        curve.selectExpr("*", f"{pick('grouping', firsts)} AS first", f"{pick('grouping', lasts)} AS last")
        .selectExpr("*", "explode(sequence(least(first, last), last)) AS bucket")
        .selectExpr("*", f"IF(first >= last, weight, {overlap}) AS size")
        .where("size > 0 OR size IS NULL")
        .groupBy(*CURVE_KEYS, "bucket")
        .agg(
            F.sum("size").alias("size"),
            # A null stands for an overflow, which a sum must not skip.
            F.expr(f"sum(coalesce(positives * (size / weight) + 0 * all_weight, {INFINITY})) AS positives"),
            F.expr("min(least(sign * low, sign * high)) + 0 AS min_score"),
            F.expr("max(greatest(sign * low, sign * high)) + 0 AS max_score"),
            # As parts of the segment's mean, which cannot overflow.
            F.expr("sum(sign * mean * (size / all_weight)) / nullif(sum(size / all_weight), 0) AS mean_score"),
        )
        .selectExpr(
            *CURVE_KEYS,
            "bucket",
            *(f"IF(abs({name}) < {INFINITY}, {name}, NULL) AS {name}" for name in ("size", "positives")),
            "min_score",
            "max_score",
            "least(greatest(mean_score, min_score), max_score) + 0 AS mean_score",
        )
    )


def lift_and_gain(groups: DataFrame, prices: tuple[float, float] | None) -> DataFrame:
    running = f"OVER ({_CURVE} ORDER BY bucket ROWS UNBOUNDED PRECEDING)"
    whole = f"OVER ({_CURVE} ORDER BY bucket ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
    sums = groups.selectExpr(
        "*",
        *(f"sum({name}) {running} AS cum_{name}" for name in ("size", "positives")),
        *(f"sum({name}) {whole} AS all_{name}" for name in ("size", "positives")),
        f"sum(abs(positives)) {whole} AS magnitude",
    )
    # Labels of both signs that cancel leave rounding noise, not a total to divide by.
    total = "IF(abs(all_positives) > 1e-13 * magnitude, all_positives, NULL)"
    profit = f"cum_positives * {number(prices[0])} - cum_size * {number(prices[1])}" if prices else "NULL"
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


def thresholds(curve: DataFrame, weighted: bool) -> DataFrame:
    """The first block, and each block in which the ranking reaches another step."""
    slack, before = _slack(weighted), "(cum_weight - weight)"
    step = f"floor(({{}} + {slack}) * {THRESHOLDS} / all_weight)"
    first = f"{before} < {slack} AND cum_weight >= {slack}"
    rest = "IF(all_{0} - cum_{0} > 1e-12 * all_{0}, all_{0} - cum_{0}, 0D)"
    counts = curve.where(f"{first} OR {step.format(before)} < {step.format('cum_weight')}").selectExpr(
        *KEY,
        "sign * high + 0 AS threshold",
        "cum_positives AS tp",
        "cum_negatives AS fp",
        f"{rest.format('positives')} AS fn",
        f"{rest.format('negatives')} AS tn",
    )
    rates = (_rate(rate).alias(name) for name, rate in (("precision", PRECISION), ("recall", RECALL), ("fpr", FPR)))
    return counts.select("*", *rates, f_score(*map(F.col, ("tp", "fp", "fn"))).alias("f1"))


def _rate(rate: Rate) -> Column:
    hits, misses = (" + ".join(_OUTCOMES[each] for each in side) for side in (rate.hits, rate.misses))
    return F.expr(f"({hits}) / nullif({hits} + {misses}, 0)")
