"""The stored runs of a name, as one job sees them. Only the runs that are asked for are read."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from math import inf

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.errors import DataError
from spark_eval.spark.failures import damaged_file, retried
from spark_eval.spark.frames import cached
from spark_eval.store.commit import Commit, Store, run_of
from spark_eval.store.run_order import RunOrder

log = logging.getLogger(__name__)


def damage(run: str, cause: str) -> str:
    return f"The stored run {run!r} is damaged: {cause}. Run it again to mend it."


def unreadable(run: str, file: str) -> str:
    return damage(run, f"{file} cannot be read")


def readable(commits: Mapping[str, Commit]) -> dict[str, Commit]:
    for run, commit in commits.items():
        if commit.damage:
            log.warning(unreadable(run, commit.damage))
    return {run: commit for run, commit in commits.items() if not commit.damage}


def mature(commits: Mapping[str, Commit]) -> dict[str, Commit]:
    return {run: commit for run, commit in commits.items() if commit.is_mature}


def in_order(commits: Mapping[str, Commit], storing: Collection[str] = ()) -> RunOrder:
    """A damaged commit whose time is lost may be the latest, but for a run that is being stored."""
    times = {run: commit.first_stored or (inf if run in storing else 2**63) for run, commit in commits.items()}
    return RunOrder(dict.fromkeys(storing, inf) | times)


class History:
    """Of the mature runs. `own` are the job's, in order."""

    def __init__(self, store: Store, commits: Mapping[str, Commit], own: Sequence[str], until: ExitStack) -> None:
        self._store, self._until = store, until
        self.earlier = in_order(mature(commits), own).before(own[-1])  # the latest first
        self._commits = {run: commit for run, commit in mature(commits).items() if run not in own}
        self.others = list(self._commits)
        self.damaged: dict[str, str] = {}
        for other, commit in self._commits.items():
            if commit.damage:
                self._found_damaged(other, unreadable(other, commit.damage))

    def may_have_passed(self, run: str) -> bool:
        return self._commits[run].status != "failed"

    def _found_damaged(self, run: str, message: str) -> None:
        log.warning(message)
        self.damaged[run] = message

    def require(self, runs: Collection[str]) -> None:
        if broken := [self.damaged[run] for run in runs if run in self.damaged]:
            raise DataError(f"A gate needs an earlier run. {broken[0]}")

    def metrics(
        self, runs: Sequence[str], where: str, models: Sequence[str], needed: Collection[str] = ()
    ) -> DataFrame:
        """Rows of `metrics` for these models, read now. A damaged run is left out, unless it is needed."""
        found = None
        while found is None:
            self.require(needed)
            found = retried(lambda: self._read([run for run in runs if run not in self.damaged], where))
        rows, of_one_model = found
        if len(models) == 1:  # two runs of one model each are of the same model, whatever it is called
            rows = rows.withColumn(
                "model", F.when(F.col("run").isin(of_one_model), models[0]).otherwise(F.col("model"))
            )
        return rows.where(F.col("model").isin(list(models)))

    def _read(self, runs: list[str], where: str) -> tuple[DataFrame, list[str]] | None:
        """The rows, and the runs that have one model. None if one of the runs turns out to be damaged."""
        stored = self._store.read(["metrics"], {run: self._commits[run] for run in runs})
        every_model = "metric = 'rows' AND segment_by = 'overall'"
        rows = stored.get("metrics", self._store.empty("metrics")).where(f"({where}) OR {every_model}")
        try:
            rows = cached(rows, self._until)
            models = dict(map(tuple, rows.where(every_model).groupBy("run").count().collect()))
        except Exception as error:
            file = damaged_file(error)
            if not file or (run := run_of(file)) not in runs:
                raise
            self._found_damaged(run, unreadable(run, file))
            return None
        if lost := [run for run in runs if run not in models]:
            self._found_damaged(lost[0], damage(lost[0], "its rows in `metrics` are gone"))
            return None
        return rows.where(where), [run for run in runs if models[run] == 1]
