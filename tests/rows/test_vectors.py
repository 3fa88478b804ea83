"""Scores as ML vectors and arrays."""

import numpy as np
from pyspark.sql import functions as F

from spark_eval import evaluate
from tests.helpers import binary, close, scored, values


def test_vectors_and_arrays(spark):
    from pyspark.ml.linalg import Vectors

    rows = [(1, Vectors.dense(0.2, 0.8), [0.2, 0.8]), (1, Vectors.sparse(2, {1: 1.0}), [0.0, 1.0])]
    rows += [(0, Vectors.sparse(2, {0: 1.0}), [1.0, 0.0]), (0, None, None)]
    frame, models = spark.createDataFrame(rows, list("yva")), {name: {"score": name} for name in "va"}
    for settings in ({}, {"positive": 0}):
        result = binary(frame, score=None, models=models, metrics=["brier"], gains=False, **settings)
        assert [values(result, model=name)["brier"] for name in models] == close([0.04 / 3] * 2)
    assert values(evaluate(frame, task="multiclass", label="y", score="v"))["log_loss"] == close(-np.log(0.8) / 3)


def test_a_fitted_classifiers_output_evaluates_as_it_is(classic):
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
    from pyspark.ml.feature import VectorAssembler

    features = VectorAssembler(inputCols=["s1", "s2"], outputCol="features").transform(scored(classic, 400))
    for task, label in (("binary", "double(s1 + s3 > 1.3)"), ("multiclass", "floor((s1 + s3) * 1.45) * 1D")):
        training = features.withColumn("label", F.expr(label))
        output = LogisticRegression(maxIter=3).fit(training).transform(training)
        found = values(evaluate(output, task=task, label="label", score="probability"))
        assert found["accuracy"] == close(MulticlassClassificationEvaluator(metricName="accuracy").evaluate(output))
        if task == "binary":
            assert found["auc"] == close(BinaryClassificationEvaluator(numBins=0).evaluate(output))
