"""The tests that would take `make test` past ten minutes."""

from tests.integration.services import run


def test_the_slow_tests():
    assert " passed" in run("pytest", "-q", "--tb=short", "-m", "slow")
