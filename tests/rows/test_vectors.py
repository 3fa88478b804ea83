"""Scores as ML vectors and arrays."""

import numpy as np
import pytest
from pyspark.sql import functions as F

from spark_eval import evaluate
from tests.helpers import binary, close, refused_on_sail, scored, values


@pytest.mark.parametrize("name", ["a", pytest.param("v", marks=refused_on_sail("ML vectors"))])
def test_vectors_and_arrays(spark, name):
    from pyspark.ml.linalg import Vectors

    rows = [(1, Vectors.dense(0.2, 0.8), [0.2, 0.8]), (1, Vectors.sparse(2, {1: 1.0}), [0.0, 1.0])]
    rows += [(0, Vectors.sparse(2, {0: 1.0}), [1.0, 0.0]), (0, None, None)]
    frame = spark.createDataFrame(rows, list("yva"))
    for settings in ({}, {"positive": 0}):
        result = binary(frame, score=name, metrics=["brier"], gains=False, **settings)
        assert values(result)["brier"] == close(0.04 / 3)
    assert values(evaluate(frame, task="multiclass", label="y", score=name))["log_loss"] == close(-np.log(0.8) / 3)


@refused_on_sail("ML vectors")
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
