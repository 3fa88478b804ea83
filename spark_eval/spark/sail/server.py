"""Sail's server, inside this process."""

import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from typing import cast
from zoneinfo import ZoneInfo

import pyspark
from pyspark.sql import SparkSession

from spark_eval.errors import ConfigError, SetupError
from spark_eval.spark.choice import needs_jvm

_HOST, _ZONE = "127.0.0.1", "spark.sql.session.timeZone"
# The settings of a config that Sail obeys, or that change nothing. It would take any other and ignore it.
_OBEYED = {_ZONE, "spark.sql.ansi.enabled", "spark.sql.caseSensitive", "spark.app.name"}
_SERVER = {
    "SAIL_MODE": "local",
    "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(365 * 86_400),  # a notebook may come back to its result much later
    **{f"SAIL_TELEMETRY__EXPORT_{kind}": "false" for kind in ("TRACES", "METRICS", "LOGS")},
}
# There is one connection, which must neither go through a proxy nor be dropped when idle.
_CHANNEL = [("grpc.enable_http_proxy", 0), ("grpc.client_idle_timeout_ms", 2**31 - 1)]


def check_settings(settings: Mapping[str, str]) -> None:
    for key in sorted(settings.keys() - _OBEYED - {"spark.remote"}):
        raise needs_jvm(f"obey the setting {key} under `spark`")
    if not re.fullmatch(r"UTC|[+-]\d\d:\d\d", zone := settings.get(_ZONE, "UTC")):
        try:
            ZoneInfo(zone)
        except KeyError, ValueError, OSError:
            raise needs_jvm(f"take {zone!r} for a time zone, but only names such as Europe/Berlin") from None


@contextmanager
def sail_session(settings: Mapping[str, str], verbose: bool = False) -> Iterator[SparkSession]:
    zone = os.environ.get("TZ", "").removeprefix(":").rpartition("zoneinfo/")[2]  # which Java obeys, and Sail does not
    check_settings(settings := {**({_ZONE: zone} if zone not in ("", "/etc/localtime") else {}), **settings})
    if not (find_spec("pysail") and pyspark.__version__.startswith(("4.1.", "4.2."))):
        raise ConfigError("Sail is not installed, or not with PySpark 4.1 or 4.2: pip install 'spark-eval[sail]'.")
    from pysail.spark import SparkConnectServer
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    with ExitStack() as running:
        with _environment(_SERVER | ({} if verbose else {"RUST_LOG": "off", "GRPC_VERBOSITY": "NONE"})):
            server = SparkConnectServer(_HOST)
            server.start()
        running.callback(server.stop)
        url = f"sc://{_HOST}:{server.listening_address[1]}"
        # PySpark's functions, and its builder, go by these.
        running.enter_context(_environment({"SPARK_CONNECT_MODE_ENABLED": "1", "SPARK_REMOTE": url}))
        spark = ConnectSession.builder.channelBuilder(DefaultChannelBuilder(url, _CHANNEL)).create()
        running.callback(spark.stop)
        spark.client.set_retry_policies([])  # a server in this process does not come back
        for key, value in {"spark.app.name": "spark-eval", **settings}.items():
            spark.conf.set(key, value)
        _close_port(server.listening_address)
        yield cast(SparkSession, spark)


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def _close_port(address: tuple[str, int]) -> None:
    """Sail lets any client run code. So once ours is connected, the listening socket gives way to an idle one."""
    if os.name != "posix":
        return
    for descriptor, connected in list(_sockets_at(address)):
        if not connected:
            with socket.socket() as idle:
                os.dup2(idle.fileno(), descriptor, inheritable=False)
    if len(list(_sockets_at(address))) > 1:
        raise SetupError("Another program connected to Sail's port while it started, so the job did not run.")


def _sockets_at(address: tuple[str, int]) -> Iterator[tuple[int, bool]]:
    """This process's, and whether each is connected."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            found = socket.socket(fileno=descriptor)
            try:
                if found.family == socket.AF_INET and found.getsockname() == address:
                    yield descriptor, _has_peer(found)
            finally:
                found.detach()


def _has_peer(found: socket.socket) -> bool:
    try:
        return bool(found.getpeername())
    except OSError:
        return False
