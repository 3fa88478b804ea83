"""Java's class data sharing, which takes seconds off each start of a local Spark.

The first job that ends well leaves a list of the classes that it loaded, and the next one archives them. So a machine
that runs only one job, such as a container, never pays for an archive. Java ignores one that does not fit.
"""

import os
import subprocess
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

_UNUSED_SECONDS = 30 * 86_400


class ClassArchive:
    def __init__(self, java: str, version: str, jars: Path) -> None:
        self._java = java
        self._folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "spark-eval")
        name = sha256(f"{version} {jars} {jars.stat().st_mtime_ns}".encode()).hexdigest()[:16]
        self._archive, self._classes = (self._folder / f"{name}.{kind}" for kind in ("jsa", "classes"))
        self._draft = self._folder / f"{name}.{os.getpid()}"

    def options(self) -> list[str]:
        """For the JVM that is about to start."""
        with suppress(OSError):  # no folder to write to
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            if self._folder.stat().st_uid != os.getuid():  # the archive is code
                return []
            if self._classes.exists() and not self._archive.exists():
                self._write()
            if self._archive.exists():
                self._archive.touch()
                return [f"-XX:SharedArchiveFile={self._archive}", "-Xlog:cds=off"]
            self._draft.touch()
            return [f"-XX:DumpLoadedClassList={self._draft}"]
        return []

    def keep_classes(self, class_path: str) -> None:
        with suppress(OSError):
            whole_lines = self._draft.read_text().rpartition("\n")[0]
            self._classes.with_suffix(".path").write_text(class_path)
            self._classes.write_text(f"{whole_lines}\n")

    def tidy(self) -> None:
        with suppress(OSError):
            self._draft.unlink(missing_ok=True)

    def _write(self) -> None:
        for file in self._folder.iterdir():
            if file.stem != self._archive.stem and time.time() - file.stat().st_mtime > _UNUSED_SECONDS:
                file.unlink()
        self._archive.touch()  # so that no other job tries meanwhile, or again
        class_path = self._classes.with_suffix(".path").read_text()
        options = [
            f"-XX:SharedClassListFile={self._classes}",
            f"-XX:SharedArchiveFile={self._draft}",
            "-cp",
            class_path,
        ]
        if not subprocess.run([self._java, "-Xshare:dump", *options], capture_output=True).returncode:
            self._draft.replace(self._archive)
