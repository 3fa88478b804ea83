"""Running our NumPy code on executors, which need not have this package."""

import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from types import FunctionType
from typing import Any
from zipimport import zipimporter

import numpy as np
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame

import spark_eval
from spark_eval.errors import DataError
from spark_eval.spark.engines import on_sail
from spark_eval.spark.failures import marked

# So code that executors run imports names, never modules, and nothing lazily.
cloudpickle.register_pickle_by_value(spark_eval)

Batches = Iterator[pa.RecordBatch]


class _PicklerByName(cloudpickle.CloudPickler):
    """Sail runs our code in this very process, where a class that came by value would overwrite the real one."""

    def reducer_override(self, value: Any) -> Any:
        named = isinstance(value, type | FunctionType) and "<" not in value.__qualname__
        if named and getattr(sys.modules.get(value.__module__), value.__qualname__, None) is value:
            return NotImplemented
        return super().reducer_override(value)


def in_python(frame: DataFrame, work: Callable[[Batches], Batches], schema: Any) -> DataFrame:
    pickler = _PicklerByName if on_sail(frame.sparkSession) else cloudpickle.CloudPickler
    pickler(file := BytesIO()).dump(partial(_task, work))
    pickled = file.getvalue()

    def task(batches: Any) -> Batches:
        yield from pickle.loads(pickled)(batches)

    return frame.mapInArrow(task, schema)


def _task(work: Callable[[Batches], Batches], batches: Batches) -> Batches:
    # Freeing one large block raises glibc's threshold for mmap, so NumPy's temporaries stop causing page faults.
    np.empty(31 << 20, np.uint8)
    try:
        with np.errstate(all="ignore"):
            yield from work(batches)
    except DataError as error:
        raise DataError(marked(str(error))) from None
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise RuntimeError(f"Sail broke: {error}") from None  # left as it is, it would end the task as if all were done
    # Before each task, PySpark makes every cached zip importer read its archive's index again.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            sys.path_importer_cache.pop(path, None)
