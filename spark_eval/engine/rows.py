"""The engine's input: the user's table under fixed names and types."""

import re
from dataclasses import dataclass

from pyspark.sql import DataFrame

_OF_MODEL = re.compile(r"\b(ref_)?(p|h|status|predicted|negative_prediction|probabilities|true_class)\b")


@dataclass(frozen=True)
class Rows:
    """`frame` has the segment keys k0, k1, ..., `y`, `w`, a `checksum`, and each model's columns with its number.

    `terms.py` gives their meaning. `p` is null unless the row is scored. Rows of weight 0 are gone.
    """

    frame: DataFrame
    models: int
    model_columns: tuple[str, ...]
    weighted: bool
    class_type: str | None = None  # of `actual` and `predicted`, in multiclass

    @property
    def has_cells(self) -> bool:
        return self.class_type is not None

    def class_text(self, sql: str) -> str:
        spelled = f"CAST({sql} AS STRING)"
        return f"regexp_replace({spelled}, '[.]0$', '')" if self.class_type == "DOUBLE" else spelled


def of_model(term: str, model: int) -> str:
    """A term, rewritten over the columns of `Rows.frame`."""
    return _OF_MODEL.sub(lambda found: f"{found[2]}{0 if found[1] else model}", term)
