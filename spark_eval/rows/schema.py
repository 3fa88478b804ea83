"""The user's table under fixed names and types."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from spark_eval.spark.sql import float_text


@dataclass(frozen=True)
class Rows:
    """`frame` has the segment keys k0, k1, ..., `y`, `w`, a `checksum`, and each model's columns with its number.

    `metrics/terms.py` gives their meaning. `p` is null unless the row is scored. Rows of weight 0 are gone.
    """

    frame: DataFrame
    models: int
    model_columns: tuple[str, ...]
    weighted: bool
    costly: bool  # to read, so that they are worth caching
    class_type: str | None = None  # of `actual` and `predicted`, in multiclass

    @property
    def has_cells(self) -> bool:
        return self.class_type is not None

    def class_text(self, sql: str) -> str:
        if self.class_type == "DOUBLE":
            return f"regexp_replace({float_text(sql)}, '[.]0$', '')"
        return f"CAST({sql} AS STRING)"
