"""The commands, arguments and flags of 4b1bd8c may only grow."""

import pytest

from tests.released import saved
from tests.released.growth import lost_values, without
from tests.released.surface.flags import read_commands


@pytest.fixture(scope="module")
def commands():
    """The released arguments and flags and today's, each by a name such as `stage --to`."""
    return [
        {command: {} for command in found}
        | {
            f"{command} {name}": about
            for command, parts in found.items()
            for name, about in (parts["arguments"] | parts["flags"]).items()
        }
        for found in (saved.surface("commands"), read_commands())
    ]


def test_every_command_argument_and_flag_stays_with_its_default(commands):
    old, new = commands

    assert lost_values({name: without("required", each) for name, each in old.items()}, new) == []


def test_no_command_requires_more_than_it_did(commands):
    old, new = commands
    required = [name for name, each in new.items() if "required" in each and name.split()[0] in old]

    assert [name for name in required if "required" not in old.get(name, {})] == []
