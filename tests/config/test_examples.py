"""The files of config/, checked with the tools that will read them."""

import json
import subprocess
from collections import Counter

import pytest
import urllib3

from bot.config import load_config
from bot.errors import Unavailable
from bot.examples import example
from bot.policy.load import load_policy
from bot.policy.plan import Selection, plan_runs
from bot.store.urls import open_store
from tests.support.act import ACTION
from tests.support.examples import ROOT, assume, commands, iam, tool


@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline", "--no-config"]])
def test_the_workflow_passes_the_linters_as_it_is_and_as_init_writes_it(
    linter, wheelgate, tmp_path
):
    everything = [*commands("getting-started.md", "init")[2], "--package", "3d-kernels"]
    alone = ["init", "--no-server", "--platform=macos", "--torch-index=macos=https://t.example/"]
    for name, arguments in (("plain", ["init"]), ("full", everything), ("alone", alone)):
        (tmp_path / name / ".git").mkdir(parents=True)  # actionlint then reads a called workflow.
        assert wheelgate(*arguments, tmp_path / name).status == 0
    files = sorted(tmp_path.glob("*/.github/workflows/*"))
    assert len(files) == 5
    done = subprocess.run([tool(linter[0]), *linter[1:], *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["minimal.toml", "extension.toml"])
def test_the_server_config_allows_each_policy(name):
    repository = load_config(ROOT / "config" / "server.toml").repositories["acme/wheels"]
    channels = repository.checked_policy(example(name), name).channels
    assert any(channel.release for channel in channels.values())


@pytest.mark.parametrize(
    ("who", "allowed", "forbidden"),
    [
        ("build", "staging/acme/wheels/1/a", ["nightly/a.whl", "staging/acme/other/1/a"]),
        ("pulls", "pulls/acme/wheels/1/a", ["nightly/a.whl", "staging/acme/wheels/1/a"]),
        ("bot", "nightly/a.whl", ["staging/acme/wheels/1/a", "other/a"]),
    ],
)
def test_each_role_writes_only_its_own_part_and_cannot_delete_it(
    who, allowed, forbidden, minio, bucket, monkeypatch
):
    assume(monkeypatch, minio, iam(who, bucket))
    store = open_store(bucket.store)

    store.put(allowed, b"wheel")

    for key in forbidden:
        with pytest.raises(Unavailable, match="AccessDenied"):
            store.put(key, b"wheel")
    with pytest.raises(Unavailable, match="AccessDenied"):
        store.delete([allowed])


def test_the_bucket_answers_404_for_a_project_that_it_lacks(minio, bucket):
    policy = iam("bucket", bucket)
    minio.client.put_bucket_policy(Bucket=bucket.name, Policy=json.dumps(policy))

    assert urllib3.request("GET", f"{bucket.url}nightly/numpy/").status == 404
    # MinIO answers 404 even without this right. AWS does not.
    listing = {"Principal": "*", "Action": "s3:ListBucket"}
    assert [s for s in policy["Statement"] if listing.items() <= s.items() and "Condition" not in s]


def test_an_extensions_policy_of_40_lines_plans_56_builds_in_one_run():
    text = example("extension.toml")
    [run] = plan_runs(load_policy(text), "release", Selection(["v2.8.3"]))
    cells = json.loads(run.inputs["matrix"])["include"]

    assert len(text.splitlines()) <= 40
    assert len(run.cells) == len(cells) == 56
    by_torch = {"2.6.0": 8, "2.7.1": 8, "2.8.0": 8, "2.9.1": 16, "2.10.0": 16}
    assert Counter(cell["torch"] for cell in cells) == by_torch
    old_abi = {(c["platform"], c["torch"], c["cuda"]) for c in cells if c["cxx11abi"] == "FALSE"}
    assert old_abi == {("linux", "2.6.0", "126")}


def test_the_extensions_policy_fits_the_workflows_of_init(wheelgate, tmp_path):
    axes = ["--axis=cuda=126", "--axis=torch=2.8.0", "--axis=cxx11abi=TRUE"]
    assert wheelgate("init", tmp_path, *axes, "--action", ACTION).status == 0
    policy = ROOT / "config" / "extension.toml"
    doctor = wheelgate("doctor", "--checkout", tmp_path, "--policy", policy, "--json")
    assert doctor.json["findings"] == []
