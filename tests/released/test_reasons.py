"""The reason codes of 4b1bd8c may only grow."""

from tests.released import saved
from tests.released.growth import lost_values
from tests.released.surface.reasons import read_reasons


async def test_every_reason_code_is_given_when_it_was(tmp_path):
    assert lost_values(saved.surface("reasons"), await read_reasons(tmp_path)) == []
