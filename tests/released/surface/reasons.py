"""A run for each reason that `wheelgate verdict` can give, with the codes that it gives."""

import json
import time

from bot.sandbox import GitHub
from tests.released import saved
from tests.released.calls import call_beside

BUILD, TEST = "Build | py 3.12 | release/2.14", "Test | gfx94X"
STEPS = {"Run tests": "success"}

RUNNER = 'runners = { linux = "linux-gfx942" }'
NO_RUNNER = {RUNNER: 'runners = { linux = "" }'}
NO_REFS = {'refs = ["release/2.14"]': 'sources = ["all"]'}
SOURCE = '\n[sources.all]\nrepository = "acme/pytorch"\nrefs = ["release/*"]\n'
FAN_OUT = {'"Test | {family}"': '"Test | {family} | {python} | {ref}"\nfan_out = true'}

# What differs from a run that passes. A job is None if it is absent, and otherwise has a
# conclusion or a status. An upload is a list of changes to the released commit's file.
CASES = {
    "all is well": {},
    "the build failed": {"build": "failure", "test": None},
    "the test failed": {"test": "failure"},
    "there is no job": {"build": None, "test": None},
    "there is no build job": {"build": None, "flags": "--ref release/2.14"},
    "there is no test job": {"test": None},
    "the run ended before the build": {"build": "in_progress", "test": None},
    "the run ended before the test": {"test": "in_progress"},
    "the test began before the build ended": {"test_at": 0},
    "a step failed": {"steps": {"Run tests": "failure"}},
    "a step was skipped": {"steps": {"Run tests": "skipped"}},
    "a step is absent": {"steps": {}},
    "a family has no runner": {"test": None, "policy": NO_RUNNER},
    "the only family is bypassed": {
        "test": None,
        "policy": {RUNNER: 'runners = { linux = "" }, bypass_tests_for_releases = true'},
    },
    "the manifest lacks a family": {
        "policy": {"[families]": f"[families]\ngfx950 = {{ {RUNNER} }}"}
    },
    "there is no manifest": {"manifests": []},
    "there are two manifests": {"manifests": [{}, {"commit": "b" * 40}]},
    "the manifest is unreadable": {"manifests": [{"files": 1}]},
    "the manifest is another run's": {"manifests": [{"run_id": 1}]},
    "there is no evidence": {"evidence": []},
    "there are two pieces of evidence": {"evidence": [{}, {"reports": []}]},
    "the evidence is unreadable": {"evidence": [{"reports": 1}]},
    "the evidence is another run's": {"evidence": [{"run_id": 1}]},
    "another wheel was tested": {"hash": "0" * 64},
    "nothing was installed": {"evidence": [{"installed": []}]},
    "there is no report": {"evidence": [{"reports": []}]},
    "a report has a failure": {"file": "evidence-failed.json"},
    "two jobs have one name": {"twin": True},
    "the job list is cut short": {"as_file": 3},
    "a fan-out channel lists no refs": {"test": None, "policy": NO_REFS | FAN_OUT},
    "nothing has started": {"build": None, "test": None, "over": False},
    "the build is queued": {"build": "queued", "test": None, "over": False},
    "the build is running": {"build": "in_progress", "test": None, "over": False},
    "the test has not started": {"test": None, "over": False},
    "the test is running": {"test": "in_progress", "over": False},
    "a new attempt has no jobs yet": {"over": False, "attempt": 2},
}


class _Sandbox:
    def __init__(self, github):
        self.environ = {"WHEELGATE_GITHUB_URL": github.url, "GITHUB_TOKEN": github.user_token()}


async def read_reasons(folder):
    """By case: the exit status, and whether each code blocks."""
    found = {}
    async with GitHub() as github:
        repo = github.add_repository("acme/wheels")
        for name, case in CASES.items():
            repo.runs.clear()
            run = _play(repo, case)
            policy = saved.read_text("uploads/policy.toml") + SOURCE
            changes = {"require_evidence": 'test_steps = ["Run tests"]\nrequire_evidence'}
            changes |= case.get("policy", {})
            (folder / "policy.toml").write_text(saved.replace_all(policy, changes))
            target = run.html_url
            if "as_file" in case:
                target = folder / "jobs.json"
                jobs = [{"id": job.id, "name": job.name, "status": "queued"} for job in run.jobs]
                target.write_text(json.dumps({"total_count": case["as_file"], "jobs": jobs}))
            line = f"verdict '{target}' --policy '{folder}/policy.toml' --channel nightly"
            line += f" --workflow linux --json {case.get('flags', '')}"
            result = await call_beside(_Sandbox(github), line)
            assert result.out, f"{name}: {result.err}"
            parts = [result.json, *result.json["cells"]]
            codes = {each["code"]: each["blocks"] for part in parts for each in part["reasons"]}
            found[name] = {"status": result.status, "codes": codes}
    return found


def _play(repo, case):
    start = int(time.time()) - 3600  # Long enough ago for GitHub to have written everything.
    run = repo.start_run("build.yml", run_id=4711, at=start)

    def job(name, state, at, file, uploads, steps=None):
        if state is None:
            return
        added = run.add_job(name, at=start)
        if state == "queued":
            return
        added.start(at=at)
        for changes in uploads:
            content = saved.read_json(f"uploads/{file}") | changes
            for each in content["installed"] if "hash" in case and name == TEST else ():
                each["sha256"] = case["hash"]
            artifact = saved.read_json("uploads/artifact-names.json")[file]
            run.upload_artifact(artifact, {file: json.dumps(content)}, at=at + 1)
        if state != "in_progress":
            added.finish(state, steps=steps, at=at + 2)

    job(BUILD, case.get("build", "success"), start, "manifest.json", case.get("manifests", [{}]))
    for _ in range(2 if case.get("twin") else 1):
        job(
            TEST,
            case.get("test", "success"),
            start + case.get("test_at", 10),
            case.get("file", "evidence-passed.json"),
            case.get("evidence", [{}]),
            case.get("steps", STEPS),
        )
    run.attempt = case.get("attempt", 1)
    if case.get("over", True):
        # Not `finish`, which would cancel the jobs that have not ended.
        run.status, run.conclusion = "completed", "success"
    return run
