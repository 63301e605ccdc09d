from pathlib import Path

import pytest

from tests.support.policies import adding, changed

THEROCK = Path(__file__).parents[2] / "config" / "therock.toml"
DISPATCHED = adding("workflows.linux.inputs", 'rocm_version = "{rocm_version}"') + (
    '[variables]\nrocm_version = { newest = "rocm", index = "https://wheels.example.com/sdk/" }'
)


@pytest.fixture
def dispatched(tmp_path):
    (policy := tmp_path / "dispatched.toml").write_text(DISPATCHED)
    return policy


def plan(wheelgate, channel, *arguments, policy=THEROCK):
    return wheelgate("plan", "--policy", policy, "--channel", channel, *arguments)


def test_exclusions_apply_by_ref_and_platform(wheelgate):
    refs = ["--ref=release/2.12", "--ref=release/2.13"]
    runs = plan(wheelgate, "fanout", *refs, "--python=3.12", "--json").json["runs"]
    cells = [cell for run in runs for cell in run["cells"]]

    def built(family):
        return [(c["platform"], c["ref"][-4:]) for c in cells if family in c["families"]]

    assert len(cells) == 4
    assert built("gfx90c") == [("linux", "2.12")]
    assert built("gfx125X-dcgpu") == [("linux", "2.12"), ("linux", "2.13")]


def test_a_placeholder_stays_until_it_is_set(wheelgate, dispatched):
    def version(*arguments):
        result = plan(wheelgate, "nightly", "--json", "--ref=a", *arguments, policy=dispatched)
        return result.json["runs"][0]["inputs"]["rocm_version"]

    assert (version(), version("--set", "rocm_version=7.1")) == ("{rocm_version}", "7.1")


def test_a_fan_out_workflow_is_one_run_of_many_cells(wheelgate):
    runs = plan(wheelgate, "fanout", "--workflow=linux-fanout", "--json").json["runs"]

    assert [len(run["cells"]) for run in runs] == [5]


def test_an_empty_list_of_tested_families_is_written_as_none(wheelgate, tmp_path):
    (policy := tmp_path / "p.toml").write_text(changed('on = ["ref"]', "test = []"))
    [run] = plan(wheelgate, "nightly", "--ref=release/2.14", "--json", policy=policy).json["runs"]

    assert run["inputs"]["tested"] == "none"


def test_a_fork_gets_the_fork_inputs(wheelgate, shared):
    def caches(*arguments):
        result = plan(
            wheelgate, "presubmit", "--json", *arguments, policy=shared / "policy/therock.toml"
        )
        return [run["inputs"]["cache_type"] for run in result.json["runs"]]

    assert (caches(), caches("--fork")) == (["sccache"] * 3, ["none"] * 3)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["nighty"], 2, "Did you mean 'nightly'?"),
        (["nightly", "--workflow=linx"], 2, "Did you mean 'linux'?"),
        (["nightly", "--set=rocm_verson=1"], 2, "Did you mean 'rocm_version'?"),
        (["nightly", "--set=rocm_version"], 2, "NAME=VALUE"),
        (["nightly", "--set=rocm_version=$(id)"], 2, "is not a value"),
        (["nightly", "--ref=a;b"], 2, "is not a ref"),
        (["nightly", "--python=312"], 2, "is not a Python version"),
        (["nightly", "--policy=absent.toml"], 2, "Cannot read absent.toml"),
        (["nightly", "--jsn"], 2, "--json"),
        (["nightly", "--fork"], 1, "lacks allow_forks"),
    ],
)
def test_a_refusal_is_one_line(wheelgate, dispatched, arguments, status, words):
    result = plan(wheelgate, arguments[0], "--ref=a", *arguments[1:], policy=dispatched)

    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert words in result.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_saved_on_windows_plans_the_same(wheelgate, tmp_path, encoding):
    saved = tmp_path / "p.toml"
    saved.write_text(THEROCK.read_text(), encoding=encoding, newline="\r\n")

    assert plan(wheelgate, "fanout", policy=saved) == plan(wheelgate, "fanout")
