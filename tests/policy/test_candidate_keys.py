"""The keys by which a release rests on another: suite_python and rewrites."""

from zipfile import ZipFile

import pytest

from bot.errors import BadInput
from bot.index.dist import hash_originals
from bot.policy.load import load_policy
from tests.support.candidates import VERIFIED
from tests.support.policies import changed


def test_a_folder_of_originals_without_wheels_is_refused(tmp_path):
    (tmp_path / "SHA256SUMS").touch()
    with pytest.raises(BadInput, match="There is no wheel in"):
        hash_originals(tmp_path, tmp_path)


def wheel_in(folder, version, library):
    folder.mkdir()
    with ZipFile(folder / f"torch-{version}-cp312-cp312-linux_x86_64.whl", "w") as wheel:
        wheel.writestr("torch/version.py", f"__version__ = '{version}'")
        wheel.writestr(f"torch-{version}.data/platlib/libtorch.so", library)
    return folder


def test_a_rewrite_may_change_text_but_no_binary(tmp_path):
    fetched = wheel_in(tmp_path / "rc2", "2.14.0rc2", b"\x7fELF\0 two")
    assert hash_originals(fetched, wheel_in(tmp_path / "right", "2.14.0", b"\x7fELF\0 two"))
    with pytest.raises(BadInput, match=r"libtorch\.so in torch-2\.14\.0-.* is in no wheel of"):
        hash_originals(fetched, wheel_in(tmp_path / "of-rc1", "2.14.0", b"\x7fELF\0 one"))


def test_a_damaged_original_is_named(tmp_path):
    (tmp_path / "torch-2.14.0rc1-py3-none-any.whl").write_text("cut short")
    with pytest.raises(BadInput, match=r"rc1-py3-none-any\.whl is not a valid wheel"):
        hash_originals(tmp_path, tmp_path)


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
def test_an_ineffective_suite_python_or_rewrites_key_is_refused(old, new, fault):
    with pytest.raises(BadInput, match=fault):
        load_policy(changed(old, new, VERIFIED))
