"""The command against the sandbox GitHub and real stores. No server needs to run."""

import asyncio

import pytest
from structlog.testing import capture_logs

from bot.sandbox.pipeline import Pipeline
from bot.store.directory import DirectoryStore
from tests.support.contract import violations
from tests.support.examples import assume, iam
from tests.support.policies import POLICY, changed

SOUND = POLICY.replace(
    'observe = ["schedule", "push", "workflow_dispatch"]', 'observe = ["workflow_dispatch"]'
)


@pytest.fixture
def doctor(idle_world, wheelgate, monkeypatch):
    # The command would send this whole process's logs to this test's captured stream.
    monkeypatch.setattr("handlers.cli.doctor.configure_logs", lambda level: None)

    async def call(*arguments, unanswered_webhooks=False):
        await idle_world.github.delivered()
        if not unanswered_webhooks:
            idle_world.github.webhooks.log.clear()
        for name, value in idle_world.environ.items():
            monkeypatch.setenv(name, value)
        with capture_logs():
            return await asyncio.to_thread(wheelgate, "doctor", *arguments)

    return call


@pytest.fixture
def world(idle_world):
    idle_world.push_policy(idle_world.localise(SOUND))
    return idle_world


async def found(doctor, *levels):
    findings = (await doctor("--json")).json["findings"]
    assert all(each["remedy"] for each in findings)
    return sorted(each["code"] for each in findings if each["level"] in (levels or ["error"]))


def play(world, channel, workflow):
    terms = world.terms(channel, workflow)
    run = world.repo.start_run(terms.workflow.file)
    Pipeline(run, terms, world.clock, "3.12", "release/2.14", list(world.policy.families)).play()
    run.finish()


async def test_a_correct_setup_has_no_findings_and_doctor_changes_nothing(world, doctor):
    play(world, "nightly", "linux")
    play(world, "fanout", "fanout")
    before = sorted(world.root.rglob("*"))

    result = await doctor()

    assert result.status == 0
    assert result.out.splitlines() == [
        "acme/wheels",
        "  note: channels.nightly: Workflow linux (linux) ships each ref's one cell by itself, "
        "whole or not at all.",
        "  note: channels.fanout: Workflow fanout (linux) ships the 2 cells of all its refs from "
        "one run, or none of them.",
        "0 errors, 0 warnings, 0 checks skipped.",
    ]
    assert sorted(world.root.rglob("*")) == before
    assert violations(world.github) == []


async def test_an_older_runs_red_job_and_the_newest_runs_lack_of_evidence_are_found(world, doctor):
    terms = world.terms("nightly", "linux")
    for red in (["sdist"], []):
        run = world.repo.start_run(terms.workflow.file)
        cell = Pipeline(run, terms, world.clock, "3.12", "release/2.14", ["gfx94X", "gfx1151"])
        cell.build()
        for family in cell.families:
            cell.job(family).start().finish("success", steps=cell.steps("success"))
        for name in red:
            run.add_job(name).start().finish("failure")
        run.finish()

    assert await found(doctor, "error", "warning") == ["artifact_missing", "job_not_ignored"]
    assert 'ignore_jobs = ["sdist"]' in (await doctor()).out


async def test_every_fault_is_found_in_one_pass(world, doctor):
    policy = (
        SOUND + '[variables.rocm]\nnewest = "rocm"\nindex = "https://wheels.example.com/none/"\n'
    )
    world.push_policy(world.localise(policy))
    world.repo.workflows["release.yml"].disabled = True
    world.repo.add_workflow("build.yml", ["families", "tested", "python", "torch_ref", "build_id"])
    play(world, "nightly", "linux")
    renamed = changed("Test PyTorch |", "Test torch |", world.localise(policy))
    world.repo.push(files={".github/wheelgate.toml": renamed})
    world.github.permissions["actions"] = "read"
    world.github.events.remove("workflow_run")
    del world.github.repositories["acme/pytorch"]
    (world.stores / "nightly").write_text("a file in the store's place")

    assert await found(doctor) == [
        "event_missing",
        "input_unknown",
        "job_unmatched",
        "permission_missing",
        "source_unreadable",
        "store_unusable",
        "variable_unresolved",
        "workflow_disabled",
    ]
    result = await doctor()
    assert result.status == 1
    assert "The nearest names: 'Test | gfx94X | linux-gfx942 / Test PyTorch" in result.out


CALLER = "  test: { uses: ./.github/workflows/test.yml }\n"
CALLED = {
    "test.yml": "on: workflow_call\njobs:\n  gpu: { uses: ./.github/workflows/gpu.yml }",
    "gpu.yml": "on: workflow_call\njobs:\n"
    "  shard: { concurrency: gpu, strategy: { matrix: { shard: [1, 2] } } }",
}


async def test_called_workflows_and_the_events_of_reviews_give_warnings(world, doctor, tmp_path):
    caller = world.repo.workflows["build.yml"].source().partition("jobs:")[0] + "jobs:\n" + CALLER
    files = {f".github/workflows/{k}": v for k, v in (CALLED | {"build.yml": caller}).items()}
    world.repo.head().files.update({path: text.encode() for path, text in files.items()})
    world.github.events = [each for each in world.github.events if "review" not in each]
    for path, data in world.repo.head().files.items():
        (tmp_path / "checkout" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "checkout" / path).write_bytes(data)

    served, local = (
        await doctor("--json"),
        await doctor("--json", "--checkout", tmp_path / "checkout"),
    )

    def warnings(result):
        findings = result.json["findings"]
        return [(each["subject"], each["code"]) for each in findings if each["level"] == "warning"]

    assert served.status == 0  # The checkout also has errors, since these jobs leave no records.
    assert warnings(local) == [("gpu.yml", "fail_fast"), ("gpu.yml", "concurrency_across_runs")]
    assert warnings(served) == [("App", "event_missing")] * 2 + warnings(local)


async def test_a_policy_outside_its_stores_is_named_and_no_store_is_tried(world, doctor):
    world.configure(store=(world.root / "elsewhere").as_uri())
    assert await found(doctor, "error", "warning", "skipped") == ["policy_unusable"]


async def test_webhooks_that_reach_no_server_are_a_warning(world, doctor):
    result = await doctor(unanswered_webhooks=True)
    assert (result.status, "latest webhook got no answer" in result.out) == (0, True)


async def test_an_app_that_is_not_installed_is_told_so(world, doctor):
    world.repo.installed = False
    result = await doctor()
    assert (result.status, "Install the App on acme/wheels" in result.out) == (1, True)


async def test_a_store_that_ignores_conditions_is_an_error(world, doctor, monkeypatch):
    monkeypatch.setattr(DirectoryStore, "swap", lambda store, key, data, _: store.put(key, data))
    assert await found(doctor) == ["store_unguarded"] * 4
    assert list(world.stores.iterdir()) == []


@pytest.fixture
def on_s3(world, bucket):
    world.configure(store=bucket.store)
    policy = SOUND.replace("/fanout/", "/nightly/").replace("https://wheels.example.com/", "URL")
    world.push_policy(policy.replace("s3://wheels/", bucket.store).replace("URL", bucket.url))
    return iam("bot", bucket)


@pytest.mark.parametrize(
    ("without", "findings"),
    [
        ("", []),
        ("RemoveTheProbesOfDoctor", ["store_undeletable"]),
        ("Release", ["store_unusable"]),
        ("ReadAndCleanStaging", ["store_unusable"]),
        ("ListAndTellMissingFromForbidden", ["store_unusable"] * 2),
    ],
)
async def test_each_statement_of_the_iam_policy_is_needed_and_nothing_is_left_on_s3(
    doctor, on_s3, minio, bucket, monkeypatch, without, findings
):
    on_s3["Statement"] = [each for each in on_s3["Statement"] if each["Sid"] != without]
    assume(monkeypatch, minio, on_s3)

    assert await found(doctor, "error", "warning") == findings
    assert minio.client.list_objects_v2(Bucket=bucket.name)["KeyCount"] == 0
    assert minio.open_uploads(bucket) == []


async def test_doctor_only_reads_in_shadow_mode(world, doctor, on_s3, minio, bucket, monkeypatch):
    world.configure(store=bucket.store, shadow=True)
    # Any write or delete would be refused, and so be a finding.
    for statement in on_s3["Statement"][1:]:
        statement["Action"] = "s3:GetObject"
    assume(monkeypatch, minio, on_s3)

    findings = await found(doctor, "error", "warning", "skipped")

    assert findings == ["no_recent_run"] * 2 + ["store_unwritten"] * 2
    writes = [call.path for call in world.github.calls if call.method != "GET"]
    assert all(path.endswith("/access_tokens") for path in writes)


def test_a_checkout_is_checked_without_an_app(wheelgate, tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    result = wheelgate("doctor", "--checkout", tmp_path, "--policy", tmp_path / "policy.toml")
    assert result.status == 1
    assert "error: build.yml: The policy names it, but .github/workflows has no" in result.out
