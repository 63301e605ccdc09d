import pytest

from tests.released.public import read_public
from tests.released.saved import SECOND


@pytest.mark.slow
async def test_the_flags_policy_keys_routes_and_json_fields_of_2de6d4b_still_exist(idle_world):
    old, new = SECOND.read_json("public.json"), await read_public(idle_world)

    lost = [(part, name) for part in old for name in old[part] if name not in new.get(part, ())]

    assert lost == []
