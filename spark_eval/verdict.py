"""A run's outcome, as a scheduler sees it where the exit code is hidden."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    exit_code: int
    name: str | None = None
    run: str | None = None
    message: str = ""  # the failed gates, or the error
    report: str | None = None
