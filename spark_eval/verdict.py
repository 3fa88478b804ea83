"""A run's outcome, as a scheduler sees it where the exit code is hidden."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Verdict:
    exit_code: int
    name: str | None = None
    run: str | None = None
    message: str = ""  # the gates that failed or were not judged, or the error
    report: str | None = None
    checks: list[dict[str, Any]] = field(default_factory=list)  # the first of those that failed or warned

    def to_json(self) -> str:
        return json.dumps(asdict(self))
