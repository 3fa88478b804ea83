"""Every shape of table, task and feature, as a multiple of the default binary run. DuckDB checks the answers.

python -m benchmarks.sweep [WORDS IN A ROW'S TITLE ...]
"""

import sys
from functools import partial

from benchmarks import queries
from benchmarks.harness import (
    BINARY,
    REGRESSION,
    ROWS,
    THREE_SLICINGS,
    answers,
    assert_equal,
    heading,
    line,
    main_table,
    ours,
    probability,
    session,
    table,
    timed,
    warm,
)

P = probability("z")
WIDE = {
    "weight": "0.1 + 3 * rand(600)",
    "tied": f"IF(rand(700) < 1 / 3, 0.1, floor(sqrt({P}) * 40) / 40)",
    "bunched": "exp(-60 + 10 * z)",
    "band": f"IF(rand(800) < 1e-6, 1e30, 0.5 + 1e-7 * {P})",
    "skewed": "IF(rand(900) < 0.99, 'most', concat('s', int(19 * rand(1000))))",
    "channel": "concat('c', int(5 * rand(1100)))",
    "device": "concat('d', int(4 * rand(1200)))",
    "age": "int(7 * rand(1300))",
    "country": "concat('k', int(pow(41, rand(1400))))",
    "account": "int(100000 * rand(1500))",
    "shop": "int(5000 * rand(1600))",
    "product": "concat('p', int(5000 * rand(1700)))",
    "sold": "date_add(DATE'2026-01-01', int(365 * rand(1800)))",
} | {f"model{i}": probability(f"z + 0.2 * randn({1900 + 100 * i})") for i in range(4)}
CLASSES = {
    "grade": "int(least(greatest(z + randn(400) + 2, 0), 3))",
    "guess": "int(least(greatest(z + 2, 0), 3))",
    "p0": f"(1 - {P}) * 0.6",
    "p1": f"(1 - {P}) * 0.4",
    "p2": f"{P} * 0.7",
    "p3": f"{P} * 0.3",
}


def cases(spark):
    """Title, table, settings, and what the reference computes."""
    main, wide = partial(main_table, spark), partial(table, spark, "wide", WIDE)
    classes = partial(table, spark, "classes", CLASSES)

    def binary(title, path, **settings):
        settings = BINARY | {"segments": THREE_SLICINGS} | settings
        score = settings["score"] or list(settings["models"].values())[-1]["score"]
        check = partial(queries.auc_answers, score=score, weight=settings.get("weight", "1"))
        return title, path, settings, check

    def other(title, path, settings, expressions):
        return (
            title,
            path,
            settings | {"segments": THREE_SLICINGS},
            partial(queries.aggregates, expressions=expressions),
        )

    def models(*scores):
        return {"score": None, "models": {score: {"score": score} for score in scores}}

    yield binary("The default binary run, three slicings", main)
    yield binary("Two models with their paired tests", main, **models("score", "challenger"))
    yield binary("Tied scores", wide, score="tied")
    yield binary("Scores bunched over many decades near 0", wide, score="bunched")
    yield binary("Scores in a narrow band, a few at 1e30", wide, score="band")
    yield binary("Weighted", wide, weight="weight")
    yield binary("One segment holds 99% of the rows", wide, segments=["skewed", "day"])
    yield binary("Files sorted by score", partial(table, spark, "sorted", {}, sort="score"))
    eight = ["segment", "day", "channel", "device", "age", "country", ["segment", "channel"], ["day", "device"]]
    yield binary("Eight slicings over six columns", wide, segments=eight)
    five = models("score", *(f"model{i}" for i in range(4)))
    yield binary("Five models, without paired tests", wide, comparisons=False, **five)
    yield binary("100,000 segments", wide, segments=["account"])
    yield binary("5,000 shops, 5,000 products and 365 days", wide, segments=["shop", "product", "sold"])
    yield binary("10,000 rows", lambda rows: main_table(spark, 10_000))
    gates = [{"metric": "auc", "min": 0.7, "segment_by": "day", "min_rows": 100}]
    extras = {"baseline": spark.read.parquet(main(ROWS)), "campaign": {"budget": 1e6, "cost": 5, "value": 120}}
    yield binary("With drift from as many rows, a campaign and gates", main, gates=gates, **extras)
    yield other("Regression defaults", main, REGRESSION, queries.ERRORS)
    ranks = {"metrics": ["spearman", "median_ae", "outlier_share"], "gains": True, "worst": {}}
    median = {"median_ae": "quantile_disc(abs(actual - forecast), 0.5)"}
    yield other("Regression: Spearman, error quantiles, gains, worst rows", main, REGRESSION | ranks, median)
    multiclass = {"task": "multiclass", "label": "grade"}
    yield other(
        "Multiclass from classes",
        classes,
        multiclass | {"prediction": "guess"},
        {"accuracy": "avg((grade = guess)::int)"},
    )
    scores = {"score": {i: f"p{i}" for i in range(4)}, "metrics": ["log_loss", "macro_f1", "macro_auc"]}
    loss = {"log_loss": "avg(-ln([p0, p1, p2, p3][grade + 1]))"}
    yield other("Multiclass from four probabilities, with macro AUC", classes, multiclass | scores, loss)


def main(words):
    spark = session(**{"spark.driver.maxResultSize": "0"}, memory="6g")  # to fetch 14 million result rows
    heading("Table or work", "Time", "Multiple")
    unit = None
    for title, make, settings, reference in cases(spark):
        if unit and words and not any(word in title for word in words):
            continue
        path = make(ROWS)
        run = partial(ours, spark, path, **settings)
        # The first row warms Spark up. A small table of the same shape then compiles each row's own generated code.
        warm(partial(ours, spark, make(ROWS // 50), **settings) if unit else run, 6 if unit else 40)
        seconds, tables = timed(run, 1 if unit else 3)
        unit = unit or seconds
        slicings = ["overall", *(each for each in settings["segments"][-3:] if isinstance(each, str))]
        model = list(settings.get("models", [None]))[-1]
        assert_equal(answers({"metrics": tables["metrics"]}, model), reference(queries.duck(path), slicings))
        line(title, f"{seconds:.1f} s", f"{seconds / unit:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
