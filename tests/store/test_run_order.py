import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_eval.store.run_order import RunOrder


def stored(runs):
    return RunOrder({run: i for i, run in enumerate(runs)})


@given(st.data())
@pytest.mark.parametrize(
    "runs",
    [
        ["2026-11", "2026-12-31", "2027-01-01T01:00:00+02:00", "2026-12-31T23:30:00Z", "2027-01-01 00:00:01.5"],
        ["v9", "v10", "v011"],
        ["1.2", "1.9.5", "1.10"],
        ["build-9.1-eu", "build-10.0-eu"],
        ["20261231", "20270101"],
        ["d20261231", "d20270101"],
        ["daily-2026-12-31", "daily-2027-01-01"],
    ],
)
def test_ids_of_one_kind_order_by_value(runs, data):
    assert stored(data.draw(st.permutations(runs))).runs == runs


@given(st.data())
@pytest.mark.parametrize(
    "runs",
    [
        ["31-12-2026", "01-01-2027", "02-01-2027"],
        ["31.12.2026", "01.01.2027"],
        ["12.2026", "01.2027"],
        ["9fceb02", "a123456", "a000001", "1234567", "0000001"],
        ["test", "2026-13-45", "again"],
    ],
)
def test_other_ids_order_as_they_were_stored(runs, data):
    runs = data.draw(st.permutations(runs))
    assert stored(runs).before(runs[-1]) == runs[-2::-1]


def test_an_ordered_id_takes_its_reference_from_its_own_kind():
    order = stored(["2026-12-30", "v1", "test", "2027-01-01", "2026-12-31", "other"])
    assert order.before("2027-01-01") == ["2026-12-31", "2026-12-30"]
    assert (order.before("v1"), order.before("test"), order.before("other")[0]) == (
        [],
        ["v1", "2026-12-30"],
        "2027-01-01",
    )


@pytest.mark.parametrize(
    "runs",
    [
        ["20270101", "3fa9c1e2", "20270102"],
        ["1000001", "3fa9c1e", "1000002"],
        ["daily-2027-01-01", "test", "daily-2027-01-02"],
        ["scheduled__2027-01-01T00:00:00+00:00", "test", "manual__2027-01-02T09:00:00+00:00"],
        ["Dec-2026", "test", "Jan-2027"],
        ["v1-baseline", "test", "v2-xgboost"],
    ],
)
def test_a_stray_run_changes_nothing(runs):
    assert stored(runs).before(runs[2]) == runs[:1]
