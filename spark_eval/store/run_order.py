"""The order of a name's runs. docs/gates.md gives the rules."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

_MOMENT = re.compile(r"(\D*)(\d{4}-(?:W\d\d(?:-\d)?|\d\d(?:-\d\d)?)(?:[T ][\d:.+-]*\dZ?)?|\d{8}T[\d+-]*\dZ?)(\D*)")
_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)*)(\D*)")
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?\.){1,2}(19|20)\d\d")
_HASH = re.compile(r"(?!(19|20)\d\d[01]\d[0-3]\d$)[0-9a-f]{7,}")


class Place(NamedTuple):
    """Ids of one kind order by value."""

    kind: tuple[str, str, str]  # time or number, and the text before and after it
    value: Any


def _place(run: str) -> Place | None:
    if found := _MOMENT.fullmatch(run):
        before, spelled, after = found.groups()
        try:
            moment = datetime.fromisoformat(f"{spelled}-01" if re.fullmatch(r"\d+-\d+", spelled) else spelled)
        except ValueError:
            return None
        return Place(("time", before, after), moment.replace(tzinfo=moment.tzinfo or UTC))
    if (found := _NUMBERED.fullmatch(run)) and not _DAY_OR_MONTH_FIRST.fullmatch(found[2]):
        return Place(("number", found[1], found[3]), tuple(map(int, found[2].split("."))))
    return None


def day_of(run: str) -> str | None:
    """Of an id that is an ISO date or time."""
    place = _place(run)
    return str(place.value.date()) if place and place.kind[0] == "time" else None


class RunOrder:
    def __init__(self, first_stored: Mapping[str, float]) -> None:
        places = {run: _place(run) for run in first_stored}
        # A commit hash may hold just one number, by chance. Then most ids of its length are not of its kind.
        hashes = {run: (len(run), place and place.kind) for run, place in places.items() if _HASH.fullmatch(run)}
        alike, as_long = Counter(hashes.values()), Counter(map(len, hashes))
        places |= {run: None for run, kind in hashes.items() if alike[kind] <= as_long[len(run)] / 2}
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
        earlier, places = self.runs[: self.runs.index(run)][::-1], self._places
        if run not in places:
            return earlier
        kind, sizes = places[run].kind, Counter(place.kind for place in places.values())
        ordered = [other for other in earlier if other in places]
        if kind[0] == "time" and any(kind[1:]):  # as Airflow's scheduled__ and manual__ runs
            return [other for other in ordered if places[other].kind[0] == "time"] or earlier
        if kind[0] == "number" and sizes[kind] == 1:  # as Dec-2026 and Jan-2027, which no text ties to another run
            return [other for other in ordered if sizes[places[other].kind] == 1]
        return [other for other in ordered if places[other].kind == kind]
