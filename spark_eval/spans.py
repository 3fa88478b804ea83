"""The tables of spans of days, from a job's own summaries and the stored ones."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from spark_eval.config import Evaluation
from spark_eval.dates import Span
from spark_eval.spark.failures import damaged_file, retried
from spark_eval.spark.result_table import ResultTable, SparkTable
from spark_eval.store.commit import Commit, Store, run_of
from spark_eval.store.history import damage, unreadable
from spark_eval.store.windows import Windows, days_of, fingerprint
from spark_eval.summary.definition import Definition
from spark_eval.summary.merge import LostSummary, merge
from spark_eval.summary.plan import window_plan
from spark_eval.summary.stored import SUMMARIES, SUMMARY_COLUMNS
from spark_eval.tables.finish import finish

log = logging.getLogger(__name__)


class Stored(NamedTuple):
    """A name's results, as a job found them."""

    store: Store
    commits: Mapping[str, Commit]
    windows: Windows | None = None


class Merged(NamedTuple):
    tables: dict[str, ResultTable]  # whose `run` is a span
    spans: Collection[str]  # those that had anything to merge

    def as_windows(
        self, length: str, ends: Sequence[str], days: Mapping[str, int]
    ) -> tuple[dict[str, ResultTable], list[dict[str, str]]] | None:
        """The tables, with each window under its last day, and what `runs` says of each. `days` are all mature runs."""
        if not (made := [span for day in ends if str(span := Span.ending(day, length)) in self.spans]):
            return None
        tables = {
            name: each.where(run=list(map(str, made))).ending("run", len(ends[0])) for name, each in self.tables.items()
        }
        return tables, [{"run": span.last, "window": length, "summary": fingerprint(span, days)} for span in made]


def windows_due(
    config: Evaluation, today: Definition, own: list[str], others: Mapping[str, int], stored: Stored | None
) -> dict[str, list[str]]:
    """By length, the days on which they end. A window is never rebuilt without its own last day."""
    if not (own and stored and stored.windows):
        return dict.fromkeys(config.windows, own)
    alike = {*own, *(day for day in others if today.admits(stored.commits[day].summary))}
    return {length: [day for day in ends if day in alike] for length, ends in stored.windows.due(own, others).items()}


def merged(
    config: Evaluation,
    today: Definition,
    spans: Collection[Span],
    own: Mapping[str, Definition],
    summaries: Sequence[ResultTable],
    stored: Stored | None,
    until: ExitStack,
) -> Merged:
    """`own` runs have their rows in `summaries`, and stand in for stored ones. A damaged run is left out."""
    commits = stored.commits if stored else {}
    days = [day for day in days_of(commits) if day not in own and any(span.among([day]) for span in spans)]
    runs = {day: Definition.from_json(saved) if (saved := commits[day].summary) else None for day in days}

    def attempt() -> Merged:
        readable, tables = {day: commits[day] for day in days if runs[day]}, list(summaries)
        if stored and readable:
            found = stored.store.read([SUMMARIES], readable).get(SUMMARIES, stored.store.empty(SUMMARIES))
            tables.append(SparkTable(found).select(SUMMARY_COLUMNS))
        every = {**runs, **own}
        latest = next(filter(None, (every[day] for day in sorted(every, reverse=True))), today)
        in_floats = [name for name, other in today.namesakes(latest).items() if other in latest.in_floats]
        summary = merge(tables, every, today, spans, window_plan(config, in_floats), until)
        return Merged(finish(summary, until), summary.segments.keys()) if summary else Merged({}, ())

    while True:
        try:
            return retried(attempt)
        except Exception as error:
            file = damaged_file(error)
            day = error.args[0] if isinstance(error, LostSummary) else file and run_of(file)
            if not (day and runs.get(day)):
                raise
            log.warning(unreadable(day, file) if file else damage(day, f"its rows in `{SUMMARIES}` are gone"))
            runs[day] = None
