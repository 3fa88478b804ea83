"""What every command shares: an exit code for each way to end, messages without secrets, and the verdict file."""

import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import typer

from spark_eval.config.secrets import Secrets, mask_credentials
from spark_eval.errors import ConfigError, DataError, ExitCode, SetupError
from spark_eval.report.console import plain
from spark_eval.spark.local import File, remove_scratch
from spark_eval.verdict import Verdict

if TYPE_CHECKING:
    from spark_eval.config import LoadedConfig

_UNFINISHED = Verdict(ExitCode.BROKE, message="The job has started and not finished. It is running, or was killed.")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Command(logging.Handler):
    """Leaving it exits with the verdict's code."""

    def __init__(self, verbose: bool = False) -> None:
        super().__init__()
        self.verdict = _UNFINISHED
        self._file: File | None = None
        self._verbose, self._secrets = verbose, Secrets()
        self._warned: set[str] = set()

    def __enter__(self) -> Self:
        logging.getLogger("spark_eval").addHandler(self)
        self._handlers = {number: signal.getsignal(number) for number in _SIGNALS}
        self.catch_signals()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        logging.getLogger("spark_eval").removeHandler(self)
        for number, handler in self._handlers.items():
            with suppress(ValueError, TypeError):
                signal.signal(number, handler)
        if isinstance(error, Exception):
            self._fail(error)
        elif error:
            return
        raise typer.Exit(ExitCode.PASSED if self.verdict is _UNFINISHED else self.verdict.exit_code)

    def load(self, path: Path, pairs: list[str] | None, stored: bool = False) -> LoadedConfig:
        from spark_eval.config.loader import load_config, outside_storage

        if wrong := [pair for pair in pairs or () if "=" not in pair[1:]]:
            raise ConfigError(f"--var takes NAME=VALUE, not {wrong[0]!r}.")
        loaded = load_config(
            path, dict(pair.split("=", 1) for pair in pairs or ()), outside_storage if stored else None
        )
        self._secrets = loaded.secrets
        for name in loaded.unused:
            self.warn(f"Nothing in the config uses --var {name}.")
        return loaded

    def hide(self, text: str, may_quote_sql: bool = False) -> str:
        return mask_credentials(self._secrets.hide(text, may_quote_sql))

    def emit(self, record: logging.LogRecord) -> None:
        self.warn(record.getMessage())

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            print(plain(f"Warning: {self.hide(message)}"), file=sys.stderr)

    def start_verdict(self, file: File) -> None:
        """Replaces the last run's verdict at once, so that a job that is killed leaves no stale one."""
        with file.refusing("--verdict"):
            file.write(_UNFINISHED.to_json())
        self._file = file

    def write_verdict(self) -> None:
        if self._file:
            self._file.write(self.verdict.to_json())

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turns a failure into the verdict, and goes on."""
        try:
            yield
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if isinstance(error, DataError):
            code, title, message = ExitCode.DATA, "Data error", self.hide(str(error), error.from_spark)
        elif isinstance(error, ConfigError):
            code, title, message = ExitCode.CONFIG, "Config error", self.hide(str(error), may_quote_sql=True)
        else:
            message = "".join(traceback.format_exception(error)) if self._verbose else _summary(error)
            code, title, message = ExitCode.BROKE, "Error", self.hide(message, may_quote_sql=True)
        self.verdict = Verdict(code, message=message)
        print("\n".join(map(plain, f"{title}: {self.verdict.message}".splitlines())), file=sys.stderr)

    def catch_signals(self) -> None:
        """Call it again once Spark has started, which sets a handler of its own."""
        for number in _SIGNALS:
            with suppress(ValueError):  # outside the main thread
                signal.signal(number, self._stop)

    def _stop(self, number: int, frame: object) -> None:
        """Unwinding would talk to Spark in the middle of a call. Storing is safe to cut short; the JVM ends too."""
        if self.verdict is _UNFINISHED:
            self.verdict = Verdict(ExitCode.BROKE, message=f"Stopped by {signal.Signals(number).name}.")
            os.write(2, ("\r\x1b[K\x1b[?25h" * os.isatty(2) + f"{self.verdict.message}\n").encode())
        writer = threading.Thread(target=self._write_quietly, daemon=True)  # which has its own connection to the JVM
        writer.start()
        writer.join(20)
        remove_scratch()
        os._exit(self.verdict.exit_code)

    def _write_quietly(self) -> None:
        with suppress(Exception):
            self.write_verdict()
            sys.stdout.flush()


def _summary(error: Exception) -> str:
    if isinstance(error, SetupError):
        return str(error)
    lines = [line for line in str(error).splitlines() if line.strip() and not line.lstrip().startswith(("at ", "... "))]
    causes = [line for line in lines[3:] if line.startswith("Caused by")]
    return "\n".join([f"{type(error).__name__}:", *lines[:3], *causes[-1:], "Use --verbose for the whole error."])
