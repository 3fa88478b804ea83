"""Running our NumPy code on executors, which need not have this package."""

import pickle
import sys
from collections.abc import Callable, Iterator
from io import BytesIO
from operator import getitem
from typing import Any
from zipimport import zipimporter

import numpy as np
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame

import spark_eval
from spark_eval.errors import DataError
from spark_eval.spark.failures import marked

# So code that executors run imports names, never modules, and nothing lazily.
cloudpickle.register_pickle_by_value(spark_eval)

Batches = Iterator[pa.RecordBatch]


class _Pickler(cloudpickle.CloudPickler):
    """NumPy 2 pickles its values by module names that an executor's NumPy 1 lacks."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return getitem, (np.asarray(value), ())
        if isinstance(value, np.ndarray):
            return _array, (value.tobytes(), value.dtype.str, value.shape)
        return super().reducer_override(value)


def _array(content: bytes, dtype: str, shape: tuple[int, ...]) -> Any:
    return np.frombuffer(content, dtype).reshape(shape)


def in_python(frame: DataFrame, work: Callable[[Batches], Batches], schema: Any) -> DataFrame:
    _Pickler(file := BytesIO()).dump(work)
    pickled = file.getvalue()

    def task(batches: Any) -> Batches:
        # Freeing one large block raises glibc's threshold for mmap, so NumPy's temporaries stop causing page faults.
        np.empty(31 << 20, np.uint8)
        try:
            with np.errstate(all="ignore"):
                yield from pickle.loads(pickled)(batches)
        except DataError as error:
            raise DataError(marked(str(error))) from None
        # Before each task, PySpark makes every cached zip importer read its archive's index again.
        for path, importer in list(sys.path_importer_cache.items()):
            if isinstance(importer, zipimporter):
                del sys.path_importer_cache[path]

    return frame.mapInArrow(task, schema)
