"""The usual SQL, over a table `t`. Spark and DuckDB both run it."""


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
