"""Days, lengths of time such as `28d`, and spans of days."""

import re
from calendar import monthrange
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

LENGTH = r"(0|[1-9][0-9]{0,3})[dwm]"
FIRST_DAY, LAST_DAY = date(1900, 1, 1), date(8999, 12, 31)  # so that no length leads off the calendar


def as_day(spelled: str) -> date | None:
    """None unless it is spelled as 2026-12-31."""
    with suppress(ValueError):
        if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", spelled):
            return day if FIRST_DAY <= (day := date.fromisoformat(spelled)) <= LAST_DAY else None
    return None


def shifted(day: date, length: str, direction: int = 1) -> date:
    """A month on from the 31st is the last day of a shorter month."""
    count = direction * int(length[:-1])
    if length[-1] != "m":
        return day + timedelta(count * (7 if length[-1] == "w" else 1))
    year, month = divmod(day.year * 12 + day.month - 1 + count, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def last_mature(after: str, as_of: date) -> date:
    near = (shifted(as_of, after, -1) + timedelta(days) for days in range(4))
    return max(day for day in near if shifted(day, after) <= as_of)


class Span(NamedTuple):
    """Both days are in it. They are ISO text, as run ids are."""

    first: str
    last: str

    @classmethod
    def ending(cls, last: str, length: str) -> Span:
        return cls(str(shifted(shifted(date.fromisoformat(last), "1d"), length, -1)), last)

    @property
    def eve(self) -> str:
        return str(shifted(date.fromisoformat(self.first), "1d", -1))

    def among(self, days: Iterable[str]) -> list[str]:
        return [day for day in days if self.first <= day <= self.last]

    def __str__(self) -> str:
        return f"{self.first} to {self.last}"


def spell_days(days: Iterable[str]) -> str:
    """Neighbouring days as one span."""
    spans: list[Span] = []
    for day in sorted(days):
        joins = spans and spans[-1].last == Span(day, day).eve
        spans.append(Span(spans.pop().first if joins else day, day))
    spelled = [each.first if each.first == each.last else str(each) for each in spans]
    return ", ".join(spelled if len(spelled) <= 12 else [*spelled[:6], "...", *spelled[-6:]])
