"""What is said about an extension's builds: at `stage`, in install commands and in a replay."""

from datetime import date

import pytest

from bot.history.replay import PassedCell
from bot.history.report import passed_lines
from bot.index.stage_policy_checks import PolicyStageChecks
from bot.policy.load import load_policy
from bot.releases import install
from bot.sandbox.wheels import make_wheel
from bot.store.urls import open_store
from bot.wheels.contents import WheelSet
from bot.wheels.environment import Environment
from tests.support.extension import EXTENSION, TAG, terms_of
from tests.support.policies import changed

OF_EXT = changed('packages = ["torch"]', "", EXTENSION)


def staged(site, project="ext", **axes):
    make_wheel(site.scratch / "dist", project, "1.0")
    return site.stage(site.scratch / "dist", axes=axes)


@pytest.mark.parametrize(
    ("axes", "told"),
    [
        ({"cuda": "126", "abi": "cxx11"}, ""),
        ({"cuda": "126"}, "Give --axis cuda=VALUE --axis abi=VALUE."),
        ({"cuda": "126", "abi": "cxx11", "torch": "2.8"}, "its axes are not the channel's"),
        ({"cuda": "12.6", "abi": "cxx11"}, "cuda=12.6 is not in the channel's matrix"),
    ],
)
def test_stage_warns_of_axes_that_do_not_match_the_channel(local, axes, told):
    policy = load_policy(changed("s3://wheels/staging/", local.staging, OF_EXT))
    manifest = staged(local, **axes)
    store, name = open_store(manifest.location), manifest.files[0].name
    wheels = [store.wheel(name, store.stat(name))]
    build = WheelSet("ext", ["sm90"], Environment.of("linux", "3.12", wheels), wheels)

    said = " ".join(PolicyStageChecks(policy).warnings(build, manifest))

    assert (told in said, bool(said)) == (True, bool(told)), said


@pytest.mark.parametrize(
    ("project", "torch", "pins"),
    [
        ("ext", "2.8.0", ["torch==2.8.0"]),
        ("ext", "2.8", ["torch==2.8.*"]),
        ("ext", "nightly", []),
        ("torch", "2.8.0", []),
    ],
)
def test_an_install_command_asks_for_the_torch_of_its_cell(local, project, torch, pins):
    [found] = install.of_staging(staged(local, project, torch=torch), terms_of(OF_EXT), "sm90")

    assert [each for each in found.arguments if "==" in each] == pins


def test_a_replay_names_the_axes_of_what_would_ship():
    where = {"platform": "linux", "ref": TAG, "night": date(2026, 1, 2), "run_id": 1}
    cells = [
        PassedCell(**where, python=python, axes={"cuda": cuda})
        for python, cuda in (("3.11", "126"), ("3.11", "130"), ("3.12", "130"))
    ]

    assert list(passed_lines(cells)) == [
        f"  2026-01-02 linux {TAG} cuda=126: Python 3.11",
        f"  2026-01-02 linux {TAG} cuda=130: Python 3.11, 3.12",
    ]
