"""Results as Parquet files in PATH/table/name=.../run=.../.

Each run writes straight into its own folders, so concurrent runs share no temporary folder, and no committer has to
support dynamic overwrite.
"""

import re
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from spark_eval.engine.platform import quoted, text
from spark_eval.io.failures import retried
from spark_eval.io.paths import files_under, literal
from spark_eval.io.store import Store, not_ours
from spark_eval.tables.schemas import COLUMNS, RUN, ddl

_OURS = re.compile(rf"/({'|'.join(COLUMNS)})/(name=[^/]+/run=[^/]+)/[^/]+\.parquet$")


def partition(column: str, value: str) -> str:
    """A folder name that Spark reads back as the value."""
    # Spark would take 007 or 1.10 for a number, unless its first character is escaped too.
    numeric = re.fullmatch(r"(?i)[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?[df]?|nan|infinity|__hive_\w*", value)
    first = "^.|" if numeric and not re.fullmatch(r"[1-9]\d{0,14}", value) else ""
    return f"{column}=" + re.sub(first + r"[^A-Za-z0-9_.\-\u0100-\U0010ffff]", lambda c: f"%{ord(c[0]):02X}", value)


def write_partition(rows: DataFrame, folder: str) -> None:
    rows.drop(*RUN).write.mode("overwrite").parquet(folder)


class FolderStore(Store):
    def __init__(self, spark: SparkSession, name: str, path: str) -> None:
        super().__init__(spark, name)
        self._path = path.rstrip("/")

    def _folder(self, run: str) -> str:
        return f"{partition('name', self.name)}/{partition('run', run)}"

    def holding(self, run: str) -> set[str]:
        def listed(glob: str) -> list[str]:
            return [unquote(uri) for uri in retried(lambda: files_under(self.spark, literal(self._path) + glob))]

        # Once the folder holds results, other files may stand beside them. Before that, only reports may.
        files = listed(f"/{{{','.join(COLUMNS)}}}") or [file for file in listed("") if not file.endswith(".html")]
        held = set()
        for file in files:
            found = _OURS.search(file)
            if not found:
                raise not_ours(f"{self._path} is not a folder of results: it holds {file}")
            if found[2] == self._folder(run) and found[1] not in held:
                held.add(found[1])
                if self.spark.read.parquet(literal(file)).columns != list(COLUMNS[found[1]])[len(RUN) :]:
                    raise not_ours(f"{file} does not have the columns of the {found[1]} table")
        return held

    def replace(self, table: str, run: str, rows: DataFrame) -> None:
        write_partition(rows, f"{self._path}/{table}/{self._folder(run)}")

    def read(self, table: str) -> DataFrame | None:
        folder = literal(f"{self._path}/{table}/{partition('name', self.name)}")
        if not retried(lambda: files_under(self.spark, folder)):
            return None
        # Another run may be replacing its own files meanwhile.
        reader = self.spark.read.schema(ddl(dict(list(COLUMNS[table].items())[1:]))).option(
            "ignoreMissingFiles", "true"
        )
        rows = retried(lambda: reader.parquet(folder))
        return rows.selectExpr(f"{text(self.name)} AS name", *map(quoted, list(COLUMNS[table])[1:]))
