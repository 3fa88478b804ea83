import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_eval.arrays import sort


@settings(max_examples=300)
@given(st.lists(st.floats(allow_nan=False) | st.integers(0, 50).map(lambda i: 1 + i * 2.0**-52), min_size=1))
def test_sort(keys):
    order, found = sort(np.array(keys))
    assert found.tolist() == sorted(keys)
    assert sorted(order) == list(range(len(keys)))
    assert np.array(keys)[order].tolist() == found.tolist()
