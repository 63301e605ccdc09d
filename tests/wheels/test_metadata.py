import io
import zipfile

import pytest

from bot.errors import BadInput
from bot.sandbox.wheels import build_wheels, make_wheel
from bot.wheels.contents import page_order
from bot.wheels.metadata import MAX_METADATA, read_wheel

NAME, HEAD = "a-1-py3-none-any.whl", b"Name: a\r\nVersion: 1\r\n"


def archive(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target:
        for name, data in files.items():
            target.writestr(name, data)
    return file


def test_metadata_is_kept_byte_for_byte_and_a_vendored_one_is_ignored():
    files = {"a/b-2.dist-info/METADATA": b"Name: b", "a-1.dist-info/METADATA": HEAD}
    assert read_wheel(NAME, archive(files)).metadata == HEAD


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        (HEAD + b" " * MAX_METADATA, "larger than 4 MiB"),
        (HEAD + b"Requires-Dist: ==\r\n", "package name"),
        (HEAD + b"Requires-Dist: \xff\r\n", "unreadable requires-dist"),
        (b"Name: a\r\nVersion: 2\r\n", "describes a 2"),
    ],
    ids=["huge", "requirement", "encoding", "version"],
)
def test_bad_metadata_is_named(metadata, cause):
    with pytest.raises(BadInput, match=cause):
        read_wheel(NAME, archive({"a-1.dist-info/METADATA": metadata}))


def test_projects_that_require_each_other_still_get_an_order(tmp_path):
    needs = {"a": ["b"], "b": ["a"], "c": [], "app": ["a"]}
    paths = [make_wheel(tmp_path, name, "1", requires=needs[name]) for name in needs]
    waves = page_order(read_wheel(path.name, io.BytesIO(path.read_bytes())) for path in paths)
    assert waves == [["c"], ["a"], ["app", "b"]]


def test_generated_wheels_have_the_same_bytes_each_time(tmp_path):
    def build(folder):
        cell = {"platform": "linux", "python": "3.12", "devices": ["gfx1151"]}
        paths = build_wheels(tmp_path / folder, **cell, version="2.1+x", packages=["torch"])
        return [path.read_bytes() for path in paths]

    assert build("one") == build("two")
