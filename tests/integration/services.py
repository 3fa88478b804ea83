"""Real processes, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark

from tests.helpers import ROOT

TOOLS = ROOT / ".cache" / "integration"
SPARK_HOME = Path(pyspark.__file__).parent
OLDEST = TOOLS / "oldest"
MAIN = Path(sys.prefix)
HOST = "127.0.0.1"


def environment(prefix=MAIN, **more):
    """As if that virtual environment were active, in a shell that has never run Spark."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("PYSPARK_", "SPARK_", "PYTHONPATH"))}
    own = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "SPARK_LOCAL_IP": HOST, "AWS_EC2_METADATA_DISABLED": "true"}
    (cache := TOOLS / "cache").mkdir(parents=True, exist_ok=True)
    (cache / "spark-eval").touch()  # a file in the folder's place, so that no job leaves a class archive behind
    own["XDG_CACHE_HOME"] = str(cache)
    return kept | own | {key: str(value) for key, value in more.items()}


def on_the_oldest(**more):
    return environment(OLDEST, JAVA_HOME=TOOLS / "java21/lib/jvm", **more)


def run(*command, env=None, cwd=ROOT, code=0, **options):
    done = subprocess.run(
        [str(part) for part in command],
        env=env or environment(),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
        **options,
    )
    assert done.returncode == code, done.stdout[-8000:]
    return done.stdout


@contextmanager
def started(*command, log, env=None, **options):
    with open(log, "w") as file:
        process = subprocess.Popen(
            [str(part) for part in command],
            env=env or environment(),
            cwd=Path(log).parent,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.2)
    return found


def wait_for_port(port):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    wait_for(listening, f"port {port}")
