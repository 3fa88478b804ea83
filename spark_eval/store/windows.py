"""The stored windows of a name, each under a name such as `churn/28d`.

A window's commit holds a hash of its days' commits. So a reader can tell that it is out of date even if the job that
changed a day knew nothing of it.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256

from spark_eval.dates import LENGTH, Span, as_day
from spark_eval.errors import ConfigError
from spark_eval.store.commit import Commit, Store

STALE = "stale"


def days_of(commits: Mapping[str, Commit]) -> dict[str, int]:
    """The mature runs that are days, in order, with when each finished."""
    return {run: commits[run].finished for run in sorted(commits) if as_day(run) and commits[run].is_mature}


def fingerprint(span: Span, days: Mapping[str, int]) -> str:
    return sha256(str(sorted((day, days[day]) for day in span.among(days))).encode()).hexdigest()[:16]


def check_not_a_window(store: Store) -> None:
    if re.fullmatch(f".+/{LENGTH}", store.name) and any(commit.window for commit in store.commits().values()):
        raise ConfigError(
            f"name: {store.name!r} holds the windows of {store.name.rpartition('/')[0]!r}. Choose another."
        )


class Windows:
    """Of the `wanted` lengths, and of any others that are stored."""

    def __init__(self, store: Store, wanted: Sequence[str] = ()) -> None:
        self._wanted, self.stores, self.commits = wanted, dict[str, Store](), dict[str, dict[str, Commit]]()
        stored = [name[len(store.name) + 1 :] for name in sorted(store.names_under())]
        for length in dict.fromkeys([*wanted, *(each for each in stored if re.fullmatch(LENGTH, each))]):
            own = store.named(f"{store.name}/{length}")
            commits = own.commits() if length in stored else {}
            if all(commit.window or commit.damage for commit in commits.values()):
                self.stores[length], self.commits[length] = (
                    own,
                    {run: each for run, each in commits.items() if as_day(run)},
                )
            elif length in wanted:
                raise ConfigError(
                    f"windows: {own.name!r} is the name of another job's results. Rename one of the jobs."
                )

    def fresh(self, length: str, days: Mapping[str, int]) -> dict[str, Commit]:
        return {
            run: commit
            for run, commit in self.commits[length].items()
            if commit.status != STALE and commit.summary == fingerprint(Span.ending(run, length), days)
        }

    def due(self, changed: Collection[str], days: Mapping[str, int]) -> dict[str, list[str]]:
        """The windows to build when these days are stored. `days` are the others."""
        due, every = {}, sorted({*days, *changed})
        for length, commits in self.commits.items():
            ends = every if length in self._wanted else [day for day in every if day in commits]
            outdated = commits.keys() - self.fresh(length, {**days, **dict.fromkeys(changed, 0)})
            due[length] = [day for day in ends if day in outdated or Span.ending(day, length).among(changed)]
        return {length: ends for length, ends in due.items() if ends}

    def spanning(self, changed: Collection[str]) -> dict[str, list[str]]:
        found = {
            length: [run for run in sorted(commits) if Span.ending(run, length).among(changed)]
            for length, commits in self.commits.items()
        }
        return {length: runs for length, runs in found.items() if runs}

    def mark_stale(self, changed: Collection[str]) -> None:
        for length, runs in self.spanning(changed).items():
            commits = self.commits[length]
            if marked := [run for run in runs if commits[run].status != STALE and not commits[run].damage]:
                self.stores[length].mark(marked, STALE)
