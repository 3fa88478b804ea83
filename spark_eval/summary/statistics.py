"""The models' rank statistics, written over the columns of the rows, so that equal orders are sorted once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from spark_eval.metrics.declaration import Order, Statistic
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import ROWS, SHARED_ROWS, Status
from spark_eval.summary.plan import ModelPlan


def over_rows(models: Sequence[ModelPlan], overall: Sequence[State] = ()) -> list[Statistic]:
    """Each is named "MODEL/NAME". Once the `overall` sums show which models have the same rows, fewer orders do."""
    within = [m for m, s in enumerate(overall) if models[m].paired and s[SHARED_ROWS].sum() == s[ROWS].sum()]
    by_model = [list(_of_model(models, m, m in within)) for m in range(len(models))]
    # A paired test ranks a model's rows in the reference's order. If they are the reference's rows, that serves both.
    alike = (m for m in within if overall[m][ROWS].sum() == overall[0][ROWS].sum())
    if test := next((each for m in alike for each in by_model[m] if each.then), None):
        by_model[0] = [
            replace(each, order=test.order, then=test.then) if each.order.key == test.then and not each.then else each
            for each in by_model[0]
        ]
    return [each for statistics in by_model for each in statistics]


def _of_model(models: Sequence[ModelPlan], m: int, within_reference: bool) -> Iterator[Statistic]:
    setup, used, reference_used = models[m].setup, f"status{m} = {Status.USED}", f"status0 = {Status.USED}"
    columns = {name: f"{name}{m}" for name in ("p", "probabilities", "true_class")} | {
        "used": used,
        "shared": used if within_reference else f"{used} AND {reference_used}",
        "sign": f"{setup.sign:.0f}",
        "score": f"{setup.sign:.0f} * p{m}",
        "reference_score": f"IF({reference_used}, {models[0].setup.sign:.0f} * p0, NULL)",
        # A 32-bit 0.1 is not the double 0.1, so the two tables meet at the coarser precision.
        "drift_score": f"IF(abs(p{m}) < 3e38, double(float(p{m})), p{m})" if setup.drift_in_floats else f"p{m}",
    }
    for statistic in models[m].statistics:
        order, kind = statistic.order, "TINYINT" if statistic.order.binary else "DOUBLE"
        for i in range(setup.classes if statistic.per_class else 1):
            key, target, then = (
                sql.format_map(columns | {"class": i}) for sql in (order.key, order.target, statistic.then or "")
            )
            yield replace(
                statistic,
                name=f"{m}/{statistic.name}" + f" {i}" * statistic.per_class,
                order=Order(key, f"coalesce(CAST({target} AS {kind}), CAST(0 AS {kind}))", order.binary),
                then=then or None,
            )
