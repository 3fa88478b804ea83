"""A rerun that differs from the run it replaces in every table, and what readers make of the two."""

import json
import re

import pytest

import spark_eval
from spark_eval.store.catalog import CatalogStore
from spark_eval.store.folder import FolderStore
from tests.helpers import write_config

# Rows, the tables that have any, and the brier score.
OLD, NEW = (50, {"metrics", "gains", "runs"}, 0.0625), (100, {"metrics", "checks", "runs"}, 0.25)
FILLS, CLEARS = "fills", "clears"
STEPS = [("run_backups", FILLS), ("runs", CLEARS), ("metrics", FILLS), ("gains", CLEARS), ("checks", FILLS)]
STEPS += [("runs", FILLS), ("run_backups", CLEARS)]


class Killed(BaseException):
    pass


class Rerun:
    def __init__(self, spark, command, folder, output):
        self.spark, self.command, self.folder, self.output = spark, command, folder, output

    def config(self, run, rows, error, **more):
        source = {"sql": f"SELECT id % 2 AS y, abs(id % 2 - {error}) AS s FROM range({rows})"}
        settings = {"task": "binary", "label": "y", "score": "s", "metrics": ["brier"], "gains": False} | more
        return write_config(self.folder, name="job", run=run, input=source, output=self.output, **settings)

    def old(self):
        return self.config("1", 50, 0.25, gains=True)

    def new(self):
        return self.config("1", 100, 0.5, gates=[{"metric": "rows", "min": 1}])

    def store(self, config):
        done = self.command("run", config)
        assert done.code == 0, done.err

    def later(self):
        return self.config("2", 10, 1, gates=[{"metric": "brier", "max_drop": 0}])

    def loaded(self):
        stored = spark_eval.load(self.spark, self.later())
        tables = {name: rows for name, frame in stored.tables.items() if (rows := frame.where("run = '1'").collect())}
        value = {row.metric: row.value for row in tables["metrics"]}
        (run,) = tables["runs"]
        assert len(value) == len(tables["metrics"]) and f"range({value['rows']:.0f})" in run.config
        assert run.first_stored_at <= run.finished_at
        return value["rows"], set(tables), value["brier"]

    def seen(self):
        """The run, which `load`, the report and a gate must agree on."""
        config, (rows, tables, brier) = self.later(), self.loaded()
        assert self.command("report", config, "--run", "1", "--out", self.folder / "r.html").code == 0
        page = (self.folder / "r.html").read_text()
        shown = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["segments"][0]["tables"]
        assert f"{rows:.0f} rows used" in page and ("gains" in shown) == ("gains" in tables)

        gate = self.command("run", config)
        assert (gate.code, f"against {brier} in run 1" in gate.out) == (3, True), gate.out + gate.err
        return rows, tables, brier

    def check_each_step(self):
        """Each attempt dies one write further on, and starts from what the attempt before it left."""
        self.store(self.old())
        for step, write in enumerate(STEPS):
            with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
                for kind in (FolderStore, CatalogStore):
                    patch.setattr(kind, "replace", _dying_after(kind.replace, write))
                self.store(self.new())
            read = self.seen if write == ("gains", CLEARS) else self.loaded  # where the tables are most mixed
            assert read() == (OLD if step < STEPS.index(("runs", FILLS)) else NEW), write
        self.store(self.new())
        assert self.loaded() == NEW


def _dying_after(replace, write):
    def dying(store, table, runs, rows):
        step = (table, CLEARS if rows.limit(1).count() == 0 else FILLS)
        replace(store, table, runs, rows)
        if step == write:
            raise Killed

    return dying
