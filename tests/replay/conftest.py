import pytest

pytest.register_assert_rewrite("tests.replay.agents")

from tests.replay.agents import ran  # noqa: E402


@pytest.fixture(autouse=True)
def nothing_has_run():
    ran.clear()
