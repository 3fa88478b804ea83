"""Single named files, such as the report, on local disk or an object store. Spark can only write folders."""

import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from pyarrow import fs

Setting = Callable[[str], str | None]


def _locate(location: str, setting: Setting) -> tuple[fs.FileSystem, str]:
    if not re.match(r"\w+://", location):
        return fs.LocalFileSystem(), str(Path(location.removeprefix("file:")).expanduser().absolute())
    url = urlsplit(location)
    if url.scheme not in ("s3", "s3a", "s3n"):
        return fs.FileSystem.from_uri(location)

    def s3a(key: str) -> str | None:
        return setting(f"spark.hadoop.fs.s3a.bucket.{url.netloc}.{key}") or setting(f"spark.hadoop.fs.s3a.{key}")

    # The same server and keys as Spark's own writes.
    store = fs.S3FileSystem(
        access_key=s3a("access.key"),
        secret_key=s3a("secret.key"),
        session_token=s3a("session.token"),
        endpoint_override=s3a("endpoint"),
        region=s3a("endpoint.region"),
        scheme="http" if s3a("connection.ssl.enabled") == "false" else None,
    )
    return store, location.partition("://")[2]


def write_text(location: str, content: str, setting: Setting = lambda key: None) -> None:
    system, path = _locate(location, setting)
    if system.type_name == "local":
        system.create_dir(str(Path(path).parent))
    with system.open_output_stream(path, compression=None) as file:
        file.write(content.encode())


def read_text(location: str, setting: Setting = lambda key: None) -> str:
    system, path = _locate(location, setting)
    with system.open_input_stream(path, compression=None) as file:
        return str(file.read().decode())
