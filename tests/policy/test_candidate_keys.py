"""The keys by which a release rests on another: suite_python and rewrites."""

import pytest

from bot.errors import BadInput
from bot.index.dist import hash_originals
from bot.policy.load import load_policy
from tests.support.candidates import VERIFIED
from tests.support.examples import blocks
from tests.support.policies import POLICY, changed


def test_the_manuals_final_channel_loads():
    policy = load_policy("\n".join([POLICY, *blocks("onward.md", "toml")[:2]]))
    assert policy.channels[policy.channels["final"].rewrites].workflows == ("full",)


def test_a_folder_without_wheels_is_no_original(tmp_path):
    (tmp_path / "SHA256SUMS").touch()
    with pytest.raises(BadInput, match="There is no wheel in"):
        hash_originals(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('suite_python = "3.12"', 'suite_python = "3.9"', "must be in the channel's `python`"),
        ('workflows = ["full"]', "", "needs `workflows`"),
        ('scope = "cell"', 'suite_python = "3.12"', "no effect without `from`"),
        ('scope = "cell"', 'rewrites = "verifed"', "verified"),
        ('scope = "cell"', 'rewrites = "prerelease"', "release channel"),
        ('suite_python = "3.12"', 'rewrites = "prerelease"', "builds nothing"),
    ],
)
def test_a_key_that_would_gate_nothing_is_refused(old, new, fault):
    with pytest.raises(BadInput, match=fault):
        load_policy(changed(old, new, VERIFIED))
