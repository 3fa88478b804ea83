"""Java's class data sharing, which takes seconds off each start of a local Spark.

A job lists the classes that it loads. Once a second job has ended well, they are archived in the background. So a
machine that runs only one job, such as a container, never pays for an archive. Java ignores one that does not fit.
"""

import os
import subprocess
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

_DAY = 86_400
_DUMP = '"$1" -Xshare:dump -XX:SharedClassListFile="$2" -XX:SharedArchiveFile="$3" -cp "$4" && mv "$3" "$5"'


class ClassArchive:
    def __init__(self, java: str, version: str, jars: Path) -> None:
        self._java = java
        self._folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "spark-eval")
        name = sha256(f"{version} {jars} {jars.stat().st_mtime_ns}".encode()).hexdigest()[:16]
        self._archive, self._classes, self._tried, self._listing = (
            self._folder / f"{name}.{kind}" for kind in ("jsa", "classes", "tried", os.getpid())
        )

    def options(self) -> list[str]:
        """For the JVM that is about to start."""
        with suppress(OSError):  # no folder to write to
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            if self._folder.stat().st_uid != os.getuid():  # an archive is code
                return []
            for file in self._folder.iterdir():
                if time.time() - file.stat().st_mtime > (30 if file.suffix == ".jsa" else 7) * _DAY:
                    file.unlink()
            if self._archive.exists():
                self._archive.touch()
                return [f"-XX:SharedArchiveFile={self._archive}"]
            if not self._tried.exists():
                self._listing.touch()
                return [f"-XX:DumpLoadedClassList={self._listing}"]
        return []

    def job_ended_well(self, class_path: str) -> None:
        with suppress(OSError):  # no list was made, or another job is first
            whole_lines, second = self._listing.read_text().rpartition("\n")[0], self._classes.exists()
            if second:
                self._tried.touch(exist_ok=False)
            self._classes.write_text(f"{whole_lines}\n")
            if second:
                paths = (self._java, self._classes, self._archive.with_suffix(".draft"), class_path, self._archive)
                quiet = subprocess.DEVNULL
                subprocess.run(
                    ["nice", "sh", "-c", f"({_DUMP}) &", "sh", *paths], stdin=quiet, stdout=quiet, stderr=quiet
                )

    def tidy(self) -> None:
        with suppress(OSError):
            self._listing.unlink()
