"""The usual SQL, over a table `t`. Spark and DuckDB both run it."""

from itertools import product
from math import comb

import numpy as np

Z = 1.959963984540054


def _key(slicing):
    return "''" if slicing == "overall" else f"CAST({slicing} AS STRING)"


def _by(slicing):
    """A clause for a window, and a prefix for a list of columns."""
    return ("", "") if slicing == "overall" else (f"PARTITION BY {slicing}", f"{slicing}, ")


def deciles(slicing):
    partition, keys = _by(slicing)
    return f"""
        SELECT {_key(slicing)} AS k, bucket, sum(label) AS positives, count(*), min(score), max(score), avg(score)
        FROM (SELECT {keys} label, score, ntile(10) OVER ({partition} ORDER BY score DESC) AS bucket FROM t)
        GROUP BY {keys} bucket"""


def auc(slicing, score="score", weight="1", label="label"):
    partition, keys = _by(slicing)
    return f"""
        SELECT {_key(slicing)} AS k, sum(p * (below - n / 2)) / nullif(sum(p) * sum(n), 0) AS auc
        FROM (SELECT *, sum(n) OVER ({partition} ORDER BY s ROWS UNBOUNDED PRECEDING) AS below
              FROM (SELECT {keys} {score} AS s, CAST(sum({weight} * {label}) AS DOUBLE) AS p,
                           CAST(sum({weight} * (1 - {label})) AS DOUBLE) AS n
                    FROM t GROUP BY {keys} {score}))
        {f"GROUP BY {slicing}" if keys else ""}"""


def losses(score="score"):
    return {
        "log_loss": f"avg(-ln(greatest(CASE WHEN label = 1 THEN {score} ELSE 1 - {score} END, 2.220446049250313e-16)))",
        "brier": f"avg((label - {score}) * (label - {score}))",
    }


ERRORS = {
    "mse": "avg((actual - forecast) * (actual - forecast))",
    "rmse": "sqrt(avg((actual - forecast) * (actual - forecast)))",
    "mae": "avg(abs(actual - forecast))",
    "mape": "100 * avg(abs((actual - forecast) / nullif(actual, 0)))",
    "pearson": "corr(actual, forecast)",
}


def error_intervals(run, slicings):
    """The five errors with our 95% intervals, from one grouping-sets query of the moments that these take."""
    moments = {"n": "count(*)", "relative n": "count(nullif(actual, 0))"}
    moments |= {f"absolute {k}": f"avg({_power('abs(actual - forecast)', k)})" for k in (1, 2, 3, 4, 6)}
    moments |= {f"relative {k}": f"avg({_power('abs((actual - forecast) / nullif(actual, 0))', k)})" for k in (1, 2, 3)}
    pairs = [(i, j) for i in range(5) for j in range(5 - i) if i + j]
    moments |= {(i, j): f"avg({' * '.join(['actual'] * i + ['forecast'] * j)})" for i, j in pairs}
    sums, found = aggregates(run, slicings, moments), {}
    for segment in {key[:2] for key in sums}:
        m = {name: sums[*segment, name] for name in moments} | {(0, 0): 1}
        mse = _hall(m["n"], *(m[f"absolute {k}"] for k in (2, 4, 6)))
        estimates = {
            "mse": mse,
            "rmse": np.sqrt(mse),
            "mae": _hall(m["n"], *(m[f"absolute {k}"] for k in (1, 2, 3))),
            "mape": 100 * _hall(m["relative n"], *(m[f"relative {k}"] for k in (1, 2, 3))),
            "pearson": _fisher(m),
        }
        for name, values in estimates.items():
            found |= {(*segment, name + end): x for end, x in zip(("", " lower", " upper"), values, strict=True)}
    return found


def _power(sql, k):
    return " * ".join([sql] * k)


def _hall(n, mean, square, cube):
    variance = square - mean**2
    skew = np.clip((cube - 3 * mean * square + 2 * mean**3) / variance**1.5 / n**0.5, -1, 1)
    ends = (np.cbrt(1 + skew * (np.array([Z, -Z]) - skew / 6)) - 1) * 3 / skew
    return np.array([mean, *(mean - (variance / n) ** 0.5 * ends)])


def _fisher(m):
    def central(a, b):
        terms = product(range(a + 1), range(b + 1))
        return sum(comb(a, i) * comb(b, j) * (-m[1, 0]) ** (a - i) * (-m[0, 1]) ** (b - j) * m[i, j] for i, j in terms)

    def standard(a, b):
        return central(a, b) / central(2, 0) ** (a / 2) / central(0, 2) ** (b / 2)

    r = standard(1, 1)
    variance = standard(2, 2) * (1 + r * r / 2) - r * (standard(3, 1) + standard(1, 3))
    variance += r * r / 4 * (standard(4, 0) + standard(0, 4))
    return np.tanh(np.arctanh(r) + np.array([0, -Z, Z]) * (variance / m["n"]) ** 0.5 / (1 - r * r))


def aggregates(run, slicings, expressions):
    """One grouping-sets query, as answers. `run` takes SQL and gives rows."""
    keys = [slicing for slicing in slicings if slicing != "overall"]
    sets = ", ".join(["()", *(f"({key})" for key in keys)])
    rows = run(f"SELECT {', '.join([*map(_key, keys), *expressions.values()])} FROM t GROUP BY GROUPING SETS ({sets})")
    found = {}
    for row in rows:
        segment = next(
            ((key, value) for key, value in zip(keys, row, strict=False) if value is not None), ("overall", "")
        )
        found |= {(*segment, name): value for name, value in zip(expressions, row[len(keys) :], strict=True)}
    return found


def decile_answers(run, slicings):
    return {(slicing, row[0], str(row[1])): row[2] for slicing in slicings for row in run(deciles(slicing))}


def auc_answers(run, slicings, **columns):
    return {(slicing, row[0], "auc"): row[1] for slicing in slicings for row in run(auc(slicing, **columns))}


def duck(path):
    """A `run` for DuckDB on two cores."""
    import duckdb

    connection = duckdb.connect(config={"threads": 2, "memory_limit": "12GB", "temp_directory": f"{path}.tmp"})
    connection.execute("SET enable_progress_bar = false")
    connection.read_parquet(f"{path}/**/*.parquet", hive_partitioning=True).create_view("t")
    return lambda sql: connection.execute(sql).fetchall()
