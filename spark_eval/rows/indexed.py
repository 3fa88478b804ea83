"""The order of a Spark ML model's classes, where its label went through StringIndexer."""

from dataclasses import replace

from spark_eval.errors import ConfigError, listing
from spark_eval.rows.roles import Roles
from spark_eval.rows.vectors import Vector
from spark_eval.sources.columns import Columns, Table
from spark_eval.spark.sql import text


def with_indexed_classes(roles: Roles, table: Table) -> tuple[Roles, dict[str, str]]:
    """The roles with `classes` from an indexed column that decodes to the label on every row; and remarks by model.

    StringIndexer numbers classes by how common they are, so entry 0 of the model's scores need not be class 0.
    """
    nominal = {
        i: values
        for i, field in enumerate(table.frame.schema)
        if len(values := field.metadata.get("ml_attr", {}).get("vals", ())) > 1
    }
    if not (nominal and roles.label) or roles.classes or roles.task == "regression":
        return roles, {}
    columns = Columns(table)
    scores = {name: model.score for name, model in roles.models.items() if isinstance(model.score, str)}
    models = [name for name, score in scores.items() if Vector.of(columns, columns.get(score, "score"))]
    label = columns.get(roles.label, "label")
    nominal = {i: values for i, values in nominal.items() if label.sql != f"c{i}"}
    if not (models and nominal):
        return roles, {}

    def differs(i: int) -> str:
        decoded = f"get(array({', '.join(map(text, nominal[i]))}), try_cast(c{i} AS INT))"
        by_value = f"try_cast({decoded} AS DOUBLE) = CAST({label.sql} AS DOUBLE)" if not label.is_text else "false"
        agrees = f"{decoded} = CAST({label.sql} AS STRING) OR {by_value}"
        return f"count_if({label.sql} IS NOT NULL AND NOT ({agrees}) <=> true)"

    wrong = columns.frame().selectExpr(*map(differs, nominal)).collect()[0]
    orders = {tuple(nominal[i]): table.frame.columns[i] for i, count in zip(nominal, wrong, strict=True) if not count}
    if len(orders) > 1:
        raise ConfigError(f"classes: {listing(orders.values())} index the label in different orders. List the classes.")
    for classes, name in orders.items():
        remark = f"The scores' classes are taken as {listing(classes)}, from the indexed column {name!r}."
        return replace(roles, classes=classes), dict.fromkeys(models, remark)
    return roles, {}
