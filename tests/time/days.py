"""Tables of several days, and what the tests of time share."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

from tests.helpers import assert_same_tables

TASKS = {
    "binary": {"label": "y", "models": {"a": {"score": "s"}, "b": {"score": "t"}}},
    "regression": {"label": "amount", "models": {"a": {"prediction": "guess"}, "b": {"prediction": "other"}}},
    "multiclass": {"label": "grade", "models": {"a": {"prediction": "given"}, "b": {"prediction": "y"}}},
}


def day(number):
    """Of December 2026."""
    return str(date(2026, 11, 30) + timedelta(int(number)))


def drawn(seed, days=(1, 2, 4), rows=400):
    """Segments of many sizes, with gaps. One lies so far from zero that its moments need a centre."""
    rng = np.random.default_rng(seed)
    g = rng.zipf(1.7, rows).clip(max=5)
    amount = np.where(g == 2, 1e9, 0) + np.where(g == 3, 5, rng.normal(size=rows))
    frame = pd.DataFrame({"id": range(rows), "g": g, "amount": amount, "w": rng.choice([0, 0.2, 1, 7], rows)})
    frame["day"] = [day(each) for each in rng.choice(days, rows)]
    frame["y"], frame["grade"], frame["given"] = (rng.integers(0, count, rows) for count in (2, 3, 4))
    for score, guess in (("s", "guess"), ("t", "other")):
        frame[score], frame[guess] = (rng.random(rows) + 0.3 * frame.y) / 1.3, amount + rng.normal(size=rows)
    for name in ("s", "t", "guess", "other"):
        frame.loc[rng.random(rows) < 0.05, name] = np.nan
    return frame


def by_run(frame):
    found = {}
    for row in frame.drop("name").collect():
        found.setdefault(row.run, []).append({name: value for name, value in row.asDict().items() if name != "run"})
    return found


def assert_same_runs(first, second):
    """Two sets of stored tables, but for when and how each run was started."""
    assert first.tables.keys() == second.tables.keys()
    for name in first.tables:
        frames = (
            each[name].select("run", "status", "window") if name == "runs" else each[name] for each in (first, second)
        )
        one, other = map(by_run, frames)
        assert one.keys() == other.keys() != set(), name
        for run, rows in one.items():
            assert_same_tables(rows, other[run])


def literal(*rows, columns="day, y, s"):
    """A source of these rows, whose first value is a day of December."""
    values = ", ".join(f"(DATE'{day(first)}', {', '.join(map(repr, rest))})" for first, *rest in rows)
    return {"sql": f"SELECT * FROM VALUES {values} AS t({columns})"}


def overall(tables, run):
    return {row.metric: row for row in tables.metrics.where(f"segment = '{{}}' AND run = '{run}'").collect()}


def statuses(tables):
    return {row.run: row.status for row in tables.runs.collect()}
