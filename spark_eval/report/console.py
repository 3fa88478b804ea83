"""Safe text and progress for the terminal. Imports nothing heavy."""

import re
import sys
import time
from typing import Self


def plain(value: object) -> str:
    """A user's text, with its control characters spelled out so that they cannot move the cursor."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda c: repr(c[0])[1:-1], str(value))


class Steps:
    """Shows the current step on standard error: a spinner on a terminal, else a line each."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        self._started = time.monotonic()
        columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        self._spinner = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._task = self._spinner.add_task("")

    def __call__(self, step: str) -> None:
        if sys.stderr.isatty():
            self._spinner.update(self._task, description=step)
            self._spinner.start()
        else:
            print(f"[{time.monotonic() - self._started:5.1f} s] {step}", file=sys.stderr, flush=True)

    def stop(self) -> None:
        if self._spinner.live.is_started:
            self._spinner.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
