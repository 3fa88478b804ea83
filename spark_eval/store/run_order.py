"""The order of a name's runs. docs/gates.md gives the rules."""

import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

_MOMENT = re.compile(r"(\D*)(\d{4}-(?:W\d\d(?:-\d)?|\d\d(?:-\d\d)?)(?:[T ][\d:.+-]*\dZ?)?|\d{8}T[\d+-]*\dZ?)(\D*)")
_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)*)(\D*)")
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?\.){1,2}(19|20)\d\d")
_HASH = re.compile(r"[0-9a-f]{7,}")


class Place(NamedTuple):
    """Ids of one kind order by value."""

    kind: tuple[str, ...]
    value: Any
    apart: bool = True  # whether it takes its reference from its own kind alone


def _place(run: str) -> Place | None:
    if found := _MOMENT.fullmatch(run):
        before, spelled, after = found.groups()
        try:
            moment = datetime.fromisoformat(f"{spelled}-01" if re.fullmatch(r"\d+-\d+", spelled) else spelled)
        except ValueError:
            return None
        return Place(("time", before, after), moment.replace(tzinfo=moment.tzinfo or UTC), not (before or after))
    if (found := _NUMBERED.fullmatch(run)) and not _DAY_OR_MONTH_FIRST.fullmatch(found[2]):
        return Place(("number", found[1], found[3]), tuple(map(int, found[2].split("."))))
    return None


class RunOrder:
    def __init__(self, first_stored: Mapping[str, float]) -> None:
        places = {run: _place(run) for run in first_stored}
        # A commit hash may hold just one number, by chance. Its fellows then give it away.
        hashes = [run for run in places if _HASH.fullmatch(run)]
        kinds = {(len(run), place.kind if (place := places[run]) else run) for run in hashes}
        lengths = [length for length, _ in kinds]
        places |= {run: None for run in hashes if lengths.count(len(run)) > 1}
        self._places = {run: place for run, place in places.items() if place}

        self.runs = sorted(first_stored, key=lambda run: (first_stored[run], run))  # the latest last
        turns = defaultdict(list)
        for i, run in enumerate(self.runs):
            if run in self._places:
                turns[self._places[run].kind].append(i)
        for slots in turns.values():
            by_value = sorted((self.runs[i] for i in slots), key=lambda run: self._places[run].value)
            for i, run in zip(slots, by_value, strict=True):
                self.runs[i] = run

    def before(self, run: str) -> list[str]:
        """The runs that it may be compared with, the latest first."""
        earlier, place = self.runs[: self.runs.index(run)][::-1], self._places.get(run)
        if place and place.apart:
            return [other for other in earlier if other in self._places and self._places[other].kind == place.kind]
        return earlier
