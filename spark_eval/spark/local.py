"""A named file, and the local kind. It loads nothing heavy, so a verdict can be written from a job's first moment."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os.path import dirname
from tempfile import TemporaryDirectory, TemporaryFile

from spark_eval.errors import ConfigError, first_line

_REFUSALS = ("AccessDenied", "ACCESS_DENIED", "AccessControl", "Permission denied", "NotDirectory", "NO_SUCH_BUCKET")
_scratch: set[TemporaryDirectory[str]] = set()


def scheme_of(path: str) -> str | None:
    found = re.match(r"([A-Za-z][\w+.-]+):/", path)
    return found and found[1].lower()


class File(ABC):
    location: str

    @property
    def url(self) -> str:
        """A location that means this file whatever Spark's default file system is."""
        return self.location

    @abstractmethod
    def write(self, content: str) -> None: ...

    @abstractmethod
    def _try_writing(self, folder: bool) -> None:
        """Write beside the file, or in the folder, and leave nothing behind."""

    def check(self, key: str, folder: bool = False) -> None:
        """Raises ConfigError now, rather than after the passes."""
        with self.refusing(key):
            self._try_writing(folder)

    @contextmanager
    def refusing(self, key: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            local = isinstance(error, OSError) and error.errno and error.strerror
            if local or any(word in str(error) for word in _REFUSALS):
                raise ConfigError(f"{key}: cannot write to {self.location}: {local or first_line(error)}.") from None
            raise


class LocalFile(File):
    def __init__(self, location: str) -> None:
        path = "/" + location[5:].lstrip("/") if scheme_of(location) else os.path.expanduser(location)
        self.location = os.path.abspath(path)

    @property
    def url(self) -> str:
        return f"file://{self.location}"

    def write(self, content: str) -> None:
        os.makedirs(dirname(self.location), exist_ok=True)
        with open(self.location, "w", encoding="utf-8") as file:
            file.write(content)

    def read(self) -> str:
        with open(self.location, encoding="utf-8") as file:
            return file.read()

    def _try_writing(self, folder: bool) -> None:
        nearest = self.location
        while not os.path.exists(nearest):
            nearest = dirname(nearest)
        with TemporaryFile(dir=nearest) if folder or nearest != self.location else open(nearest, "a"):
            pass


def scratch_folder(until: ExitStack) -> str:
    """A private one. It lasts until then or until the process ends, even if its result is no longer held."""
    _scratch.add(folder := TemporaryDirectory(prefix="spark-eval-", ignore_cleanup_errors=True))
    until.callback(_scratch.discard, folder)
    return until.enter_context(folder)


def remove_scratch() -> None:
    """For a process that is about to end without unwinding."""
    for folder in list(_scratch):
        folder.cleanup()
