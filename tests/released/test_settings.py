"""The environment and the server config of 4b1bd8c still work."""

import pytest

from tests.released import saved
from tests.released.surface import settings


@pytest.mark.parametrize("case", saved.surface("settings"), ids=lambda case: case["says"])
def test_the_environment_and_the_servers_config_are_read_as_they_were(case, tmp_path):
    status, error = settings.answer(tmp_path, case)

    assert case["says"] in error
    assert status == case["status"]
