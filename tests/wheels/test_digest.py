import io

import pytest

from bot.wheels.digest import ContentFile, content_digest, installed_path, member_path
from tests.support.installs import EVERY_KIND, staged_digest, write_wheel


def digest(path, data):
    return content_digest([ContentFile(path, len(data), lambda: io.BytesIO(data))])


def test_the_digest_is_the_same_in_every_release(tmp_path):
    """A build job and a test job may run different versions of wheelgate."""
    assert staged_digest(write_wheel(tmp_path, "host", EVERY_KIND)) == (
        "75d2d7dd200916442b9cd0b43c51d97d5d20d8c940b8bdc02c34dc20810cd857"
    )


@pytest.mark.parametrize(
    ("member", "installed"),
    [
        ("a\\b.py", "a/b.py"),
        ("A_b-1.data/scripts/run", "../../Scripts/run"),
        ("A_b-1.data/scripts/run", "../Scripts/run"),
        ("A_b-1.data/headers/x/y.h", "../../Include/A.b/x/y.h"),
        ("A_b-1.data/headers/y.h", "../../../include/python3.14t/a_b/y.h"),
        ("A_b-1.data/data/Library/bin/a.dll", "../../Library/bin/a.dll"),
        ("A_b-1.data/data/Lib/site-packages/a.pth", "a.pth"),
    ],
)
def test_a_member_and_its_installed_file_have_one_path(member, installed):
    assert member_path(member, "a-b") == installed_path(installed)


def test_a_file_that_installs_elsewhere_has_another_path():
    assert member_path("a-1.data/data/lib/a.so", "a") != member_path("lib/a.so", "a")
    assert digest("a/one.py", b"x") != digest("a/two.py", b"x")


@pytest.mark.parametrize(
    ("line", "rewritten"),
    [
        (b"#!/opt/v/bin/python3.13t\n", True),
        (b'#!"C:\\a b\\pythonw.exe"\r\n', True),
        (b"#!/bin/sh\n'''exec' \"$(dirname -- \"$0\")\"/'python' \"$0\" \"$@\"\n' '''\n", True),
        (b"#!/usr/bin/env python\n", False),
        (b"#!/opt/python/bin/perl\n", False),
        (b"", False),
    ],
)
def test_only_a_scripts_interpreter_line_may_differ(line, rewritten):
    assert (digest("bin/run", line + b"go\n") == digest("bin/run", b"#!python\ngo\n")) == rewritten
    assert digest("a/run.py", line + b"go\n") != digest("a/run.py", b"#!python\ngo\n")
