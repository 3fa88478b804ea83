"""Single named files, such as the report, and folders to check or remove. Spark can only write folders."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from posixpath import dirname
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import pyarrow as pa
from pyarrow import fs
from pyspark.sql import SparkSession

from spark_eval.errors import ConfigError
from spark_eval.spark.engines import jvm_of, on_sail
from spark_eval.spark.failures import retried
from spark_eval.spark.local import File, LocalFile, scheme_of
from spark_eval.spark.paths import literal, located
from spark_eval.spark.reading import files_under

Setting = Callable[[str], str | None]
_S3 = ("s3", "s3a", "s3n")


class ArrowFile(File):
    """In an object store, with this process's own connection."""

    def __init__(self, location: str, setting: Setting) -> None:
        self.location = location
        if scheme_of(location) not in _S3:
            self._system, self._path = fs.FileSystem.from_uri(location)
            return

        def s3a(key: str) -> str | None:
            bucket = urlsplit(location).netloc
            return setting(f"spark.hadoop.fs.s3a.bucket.{bucket}.{key}") or setting(f"spark.hadoop.fs.s3a.{key}")

        # The same server and keys as Spark's own writes.
        self._path = location.partition("://")[2]
        self._system = fs.S3FileSystem(
            access_key=s3a("access.key"),
            secret_key=s3a("secret.key"),
            session_token=s3a("session.token"),
            endpoint_override=s3a("endpoint"),
            region=s3a("endpoint.region"),
            scheme="http" if s3a("connection.ssl.enabled") == "false" else None,
        )

    def write(self, content: str) -> None:
        with self._system.open_output_stream(self._path, compression=None) as file:
            file.write(content.encode())

    def read(self) -> str:
        with self._system.open_input_stream(self._path, compression=None) as file:
            return str(file.read().decode())

    def _try_writing(self, folder: bool) -> None:
        probe = f"{self._path if folder else dirname(self._path)}/_write_test_{uuid4().hex}"
        self._system.open_output_stream(probe).close()
        with suppress(OSError):  # writing a report takes no right to delete
            self._system.delete_file(probe)


class HadoopFile(File):
    """On a file system that Spark's own JVM knows."""

    def __init__(self, location: str, spark: SparkSession, jvm: Any) -> None:
        self.location, self._new_path = location, jvm.org.apache.hadoop.fs.Path
        self._path = self._new_path(location)
        self._system = self._path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())

    def write(self, content: str) -> None:
        stream = self._system.create(self._path, True)
        stream.write(bytearray(content.encode()))
        stream.close()

    def remove(self) -> None:
        if not self._system.delete(self._path, True) and self._system.exists(self._path):
            raise OSError(f"{self.location} cannot be removed.")

    def _try_writing(self, folder: bool) -> None:
        nearest = self._path if folder else self._path.getParent()
        probe = self._new_path(nearest, f"_write_test_{uuid4().hex}")
        self._system.create(probe, True).close()
        self._system.delete(probe, False)


def own_file(location: str, key: str, setting: Setting = lambda key: None) -> LocalFile | ArrowFile:
    """A file that this process reaches without Spark."""
    if scheme_of(location) in (None, "file"):
        return LocalFile(location)
    try:
        return ArrowFile(location, setting)
    except pa.ArrowException, OSError:
        raise ConfigError(
            f"{key}: no file system here can reach {location}. Give a local path or an s3a:// URL."
        ) from None


def named_file(spark: SparkSession, path: str, key: str) -> File:
    location = located(spark, path)
    if (jvm := jvm_of(spark)) and scheme_of(location) not in (None, "file", *_S3):
        with suppress(Exception):  # PyArrow may know a file system whose jar Spark lacks
            return HadoopFile(location, spark, jvm)
    return own_file(location, key, lambda name: spark.conf.get(name, None))


def check_folder(spark: SparkSession, folder: str, inside: Iterable[str]) -> None:
    """That Spark can write the output, and on a local disk these folders inside it."""
    if not (jvm := jvm_of(spark)) and not on_sail(spark):
        retried(lambda: spark.range(0, 0, 1, 1).write.mode("overwrite").parquet(f"{folder}/_write_test"))
    elif scheme_of(folder) in (None, "file"):
        for each in inside:
            LocalFile(f"{folder}/{each}").check("output", folder=True)
    else:
        HadoopFile(folder, spark, jvm).check("output", folder=True)


def remove_folders(spark: SparkSession, folders: Sequence[str]) -> None:
    """Spark Connect cannot delete, but it can write no partition in a folder's place."""
    if not (jvm := jvm_of(spark)) and not on_sail(spark):
        nothing = spark.range(0, 0, 1, 1).selectExpr("id", "id AS other")
        for folder in (each for each in folders if files_under(spark, literal(each))):
            nothing.write.mode("overwrite").partitionBy("id").parquet(folder)
    elif scheme_of(folders[0]) in (None, "file"):
        for folder in folders:
            with suppress(FileNotFoundError):
                shutil.rmtree(LocalFile(folder).location)
    else:
        for folder in folders:
            HadoopFile(folder, spark, jvm).remove()
