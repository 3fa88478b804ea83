import pytest

from tests.helpers import binary, close, metrics

CASES = {
    "flipped": ([0] * 95 + [8] * 5, [0] * 5 + [8] * 95),
    "moved": ([0.1] * 100, [0.9] * 100),
    "fell": ([0.9] * 100, [0.1] * 100),
    "fewer": ([0] * 5_000, [0] * 5),
    "same split": ([0.2] * 8_000 + [0.7] * 2_000, [0.2] * 16 + [0.7] * 4),
    "rare score unseen": ([0] * 5_000 + [8], [0] * 5),
}


def test_few_distinct_scores(spark, either_path):
    old, new = (
        spark.createDataFrame([(name, float(s)) for name, case in CASES.items() for s in case[i]], "g string, s double")
        for i in (0, 1)
    )
    with binary(new, label=None, baseline=old, segments=["g"]) as result:
        psi = {name: found["psi"] for name, found in metrics(result).items()}
    assert (psi["flipped"].value, psi["flipped"].note) == (close(5.29999, abs=1e-5), None)
    assert all(psi[name].value > 5 and "empty" in psi[name].note for name in ("moved", "fell"))
    assert [(psi[name].value, psi[name].note) for name in ("fewer", "same split")] == [(close(0), None)] * 2
    assert psi["rare score unseen"].value < 0.01


@pytest.mark.parametrize("kinds", [("float", "double"), ("double", "float")])
def test_floats_and_doubles_of_the_same_scores(spark, kinds):
    old, new = (spark.range(300).selectExpr(f"CAST((id % 3 * 3 + 1) / 10 AS {kind}) AS s") for kind in kinds)
    assert metrics(binary(new, label=None, baseline=old))[None]["psi"].value == close(0)
