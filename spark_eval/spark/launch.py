"""Starting a local JVM: with no setting on its command line, which every user of the machine can read, and quietly."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from spark_eval.errors import SetupError
from spark_eval.spark.class_archive import ClassArchive

_JAVA_OPTIONS = {"spark.driver.extraJavaOptions", "spark.driver.defaultJavaOptions"}
_INSTALLED = {"SPARK_HOME", "SPARK_CONF_DIR"}  # an installed Spark has its own spark-defaults.conf
_OWN_OPTIONS = {"SPARK_SUBMIT_OPTS", "PYSPARK_SUBMIT_ARGS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"}
_LOCAL = {"spark.app.name": "spark-eval", "spark.driver.memory": "2g", "spark.ui.enabled": "false"}
# A batch job wants throughput, and the optimising compiler on the loops over rows, not on Spark's planner.
_FOR_ONE_JOB = [
    "-Xlog:disable",  # Java would warn on standard output of a hint that it cannot take
    "-XX:+UseParallelGC",
    "-XX:InitialRAMPercentage=5",
    "-XX:+UseTransparentHugePages",
    "-XX:Tier4InvocationThreshold=200000",
    "-XX:Tier4MinInvocationThreshold=50000",
    "-XX:Tier4CompileThreshold=300000",
    "-XX:Tier4BackEdgeThreshold=200000",
]


@contextmanager
def launched(settings: Mapping[str, str], verbose: bool) -> Iterator[dict[str, str]]:
    """The next SparkSession joins this JVM. Gives the settings, with our defaults."""
    from pyspark import SparkContext  # absent from Connect-only installs
    from pyspark.find_spark_home import _find_spark_home

    java, version = _java()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    installed, home = bool(_INSTALLED & os.environ.keys()), Path(_find_spark_home())
    settings = {**({} if installed else _LOCAL), **settings}
    defaults = Path(os.environ.get("SPARK_CONF_DIR") or home / "conf", "spark-defaults.conf")
    # Ours might clash with the user's own Java options.
    if installed or defaults.is_file() or _OWN_OPTIONS & os.environ.keys() or _JAVA_OPTIONS & settings.keys():
        archive = None
    else:
        archive = ClassArchive(java, version, home / "jars") if os.name == "posix" else None
    try:
        if not SparkContext._gateway:
            _launch(defaults, settings, [*_FOR_ONE_JOB, *archive.options()] if archive else [], verbose)
        yield settings
        if archive and SparkContext._jvm:
            archive.job_ended_well(SparkContext._jvm.System.getProperty("java.class.path"))
    finally:
        if archive:
            archive.tidy()


def _launch(defaults: Path, settings: Mapping[str, str], options: list[str], verbose: bool) -> None:
    from pyspark import SparkContext
    from pyspark.java_gateway import launch_gateway

    log = Path(__file__).with_name("log4j2.properties").as_uri()
    options = options if verbose else [f"-Dlog4j2.configurationFile={log}", *options]
    with TemporaryDirectory() as private, TemporaryFile() as noise:
        properties = shlex.quote(str(_properties_file(Path(private), defaults, settings)))
        arguments = f"--properties-file {properties} {os.environ.get('PYSPARK_SUBMIT_ARGS', 'pyspark-shell')}"
        java_options = f"{shlex.join(options)} {os.environ.get('SPARK_SUBMIT_OPTS', '')}"
        own = {"PYSPARK_SUBMIT_ARGS": arguments, "SPARK_SUBMIT_OPTS": java_options}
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


def _properties_file(folder: Path, defaults: Path, settings: Mapping[str, str]) -> Path:
    """The installation's defaults, which such a file would displace, and then the settings."""
    for key in settings.keys() & _JAVA_OPTIONS:  # Java reads them from a file named after an @
        words = (re.sub(r'(["\\])', r"\\\1", word) for word in shlex.split(settings[key]))
        (folder / key).write_text("\n".join(f'"{word}"' for word in words))
        settings = {**settings, key: f'"@{folder / key}"'}
    lines = [defaults.read_text("utf-8"), ""] if defaults.is_file() else []
    lines += [f"{_escaped(key)} {_escaped(value)}" for key, value in settings.items()]
    (folder / "spark.conf").write_text("\n".join(lines), "utf-8")
    return folder / "spark.conf"


def _escaped(text: str) -> str:
    return re.sub(r"[\\\s=:#!]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _java() -> tuple[str, str]:
    """Its path, and what it says of its version."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(Path(home, "bin", "java") if home else "java")
    printed = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', printed)
    if not (java and version) or int(version[1]) < 17:
        raise SetupError(
            "Spark needs Java 17 or later: install it (apt install openjdk-25-jre-headless, or brew install "
            "openjdk@25) and put it on PATH or in JAVA_HOME. Or do without Java, on one machine: "
            "pip install 'spark-eval[sail]', and add `--engine sail`."
        )
    return java, printed
