"""Starting a local JVM: with no setting on its command line, which every user of the machine can read, and quietly."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from spark_eval.errors import SetupError

_JAVA_OPTIONS = {"spark.driver.extraJavaOptions", "spark.driver.defaultJavaOptions"}


def launch(settings: Mapping[str, str], verbose: bool) -> None:
    """The next SparkSession joins this JVM."""
    from pyspark import SparkContext  # absent from Connect-only installs
    from pyspark.java_gateway import launch_gateway

    _require_java()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if SparkContext._gateway:
        return
    with TemporaryDirectory() as private, TemporaryFile() as noise:
        properties = shlex.quote(str(_properties_file(Path(private), settings)))
        arguments = f"--properties-file {properties} {os.environ.get('PYSPARK_SUBMIT_ARGS', 'pyspark-shell')}"
        log = "" if verbose else f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()} "
        own = {"PYSPARK_SUBMIT_ARGS": arguments, "SPARK_SUBMIT_OPTS": log + os.environ.get("SPARK_SUBMIT_OPTS", "")}
        before = {name: os.environ.get(name) for name in own}
        os.environ.update(own)
        try:
            gateway = launch_gateway(popen_kwargs={} if verbose else {"stderr": noise})
        except Exception:
            noise.seek(0)
            said = [
                line
                for line in noise.read().decode(errors="replace").splitlines()
                if not re.match(r"\s+at |WARNING", line)
            ]
            raise SetupError("\n".join(["Spark did not start.", *said[-8:]])) from None
        finally:
            for name, value in before.items():
                os.environ.pop(name) if value is None else os.environ.update({name: value})
    SparkContext._ensure_initialized(gateway=gateway)


def _properties_file(folder: Path, settings: Mapping[str, str]) -> Path:
    """The installation's defaults, which such a file would displace, and then the settings."""
    from pyspark.find_spark_home import _find_spark_home

    for key in settings.keys() & _JAVA_OPTIONS:  # Java reads them from a file named after an @
        words = (re.sub(r'(["\\])', r"\\\1", word) for word in shlex.split(settings[key]))
        (folder / key).write_text("\n".join(f'"{word}"' for word in words))
        settings = {**settings, key: f'"@{folder / key}"'}
    defaults = Path(os.environ.get("SPARK_CONF_DIR") or Path(_find_spark_home(), "conf"), "spark-defaults.conf")
    lines = [defaults.read_text("utf-8"), ""] if defaults.is_file() else []
    lines += [f"{_escaped(key)} {_escaped(value)}" for key, value in settings.items()]
    (folder / "spark.conf").write_text("\n".join(lines), "utf-8")
    return folder / "spark.conf"


def _escaped(text: str) -> str:
    return re.sub(r"[\\\s=:#!]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(Path(home, "bin", "java") if home else "java")
    printed = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', printed)
    if not version or int(version[1]) < 17:
        raise SetupError(
            "Spark needs Java 17 or later: install it (apt install openjdk-17-jre-headless, or brew install "
            "openjdk@17) and put it on PATH or in JAVA_HOME."
        )
