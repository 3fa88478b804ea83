"""What moved between two runs, and where, for the terminal."""

from collections.abc import Iterator, Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from rich.console import RenderableType
from rich.text import Text

from spark_eval.metrics import NAMES
from spark_eval.report.console import plain
from spark_eval.report.excerpt import HEADLINES
from spark_eval.report.terminal import print_parts, table_of
from spark_eval.report.wording import figure, interval, segment_name
from spark_eval.spark.result_table import Row

_MOST_SEGMENTS = 5  # of a slicing


def print_moves(moves: DataFrame, task: str, metrics: Sequence[str] | None = None) -> None:
    """Of these metrics by segment; or else of all overall, and by segment of the main one and the main mean."""
    print_parts(lambda _: _parts(moves, task, metrics))


def _parts(moves: DataFrame, task: str, metrics: Sequence[str] | None) -> Iterator[RenderableType]:
    overall = sorted(
        moves.where("segment_by = 'overall'").collect(), key=lambda row: (row.model, NAMES.index(row.metric))
    )
    if not overall:
        yield Text("The two runs have no model in common.")
        return
    since = f"from run {overall[0].against} to {overall[0].run}"
    whole = {(row.model, row.metric): row.difference for row in overall}
    if metrics is None:
        rows = ((row.model, row.metric, *_cells(row.asDict())) for row in overall if row.difference)
        yield table_of(
            f"What moved {since}", ("model", "metric", "difference", "95% interval", "p"), rows, left=(0, 1, 3)
        )
        means = {row[0] for row in moves.where("effect IS NOT NULL").select("metric").distinct().collect()}
        have = [name for name in (*HEADLINES[task], *NAMES) if any(name == metric for _, metric in whole)]
        metrics = list(dict.fromkeys([*have[:1], *[name for name in have if name in means][:1]]))

    # Small segments move furthest by chance, so those whose move is clear come first.
    order = (
        F.expr("abs(effect)").desc_nulls_last(),
        F.expr("p_value < 0.05").desc_nulls_last(),
        F.expr("abs(difference)").desc(),
    )
    slicing = Window.partitionBy("metric", "model", "segment_by")
    found = moves.where(F.col("metric").isin(*metrics)).where("segment_by != 'overall' AND difference IS NOT NULL")
    found = found.withColumns(
        {"explained": F.sum("effect").over(slicing), "place": F.row_number().over(slicing.orderBy(*order, "segment"))}
    )
    groups: dict[tuple[str, str, str], list[Row]] = {}
    for row in found.where(f"place <= {_MOST_SEGMENTS}").orderBy("metric", "model", "segment_by", "place").collect():
        groups.setdefault((row.metric, row.model, row.segment_by), []).append(row.asDict())
    for (metric, model, by), shown in groups.items():
        explained, total = shown[0]["explained"], whole[model, metric]
        effects = explained is not None and total is not None
        cells = ((segment_name(row["segment"]), *_cells(row), *[figure(row["effect"])] * effects) for row in shown)
        columns = ("segment", "difference", "95% interval", "p", *["effect"] * effects)
        yield table_of(f"Where {metric} of {model} moved most {since}, by {by}", columns, cells, left=(0, 2))
        if effects:
            mix = total - explained if abs(total - explained) > 1e-9 * abs(total) else 0
            said = f"Of the overall {figure(total)}, {figure(total - mix)} is within the segments of {by}"
            yield Text(plain(f"{said}, and {figure(mix)} is a change of mix."))


def _cells(row: Row) -> tuple[str, str, str]:
    return figure(row["difference"]), interval(row), "" if row["p_value"] is None else figure(row["p_value"])
