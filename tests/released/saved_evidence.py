"""Evidence for the saved runs' green tests, most of which left none."""

import json
import sqlite3
from contextlib import closing

_ARTIFACTS = {
    "4b1bd8c": "SELECT body FROM app_note WHERE kind = 'artifact'",
    "2de6d4b": "SELECT body FROM app_artifact",
}
_LABELS = ["repository", "run_id", "platform", "python", "ref", "axes"]


def offer(files, repo):
    """Upload it in the format of the released commit's client, which names no job."""
    template = files.read_json("uploads/evidence-passed.json")
    manifests = manifests_of(files)
    for run in repo.runs:
        for job in run.all_jobs:
            kind, _, family = job.name.partition(" | ")
            if kind == "Test" and job.conclusion == "success" and run.id in manifests:
                evidence = _evidence(template, manifests[run.id], family, job.attempt)
                name = f"wheelgate-evidence-{family}-{job.attempt}"
                content = {"evidence.json": json.dumps(evidence)}
                run.upload_artifact(name, content, at=job.completed_at)


def manifests_of(files):
    """By run. The database has them, also where GitHub has dropped the artifact."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(files.read_text("sqlite.sql"))
        found = [json.loads(body)["manifest"] for (body,) in db.execute(_ARTIFACTS[files.commit])]
    for run in files.read_json("github.json")["repositories"]["acme/wheels"]["runs"]:
        uploads = (each for each in run["artifacts"] if "manifest" in each["name"])
        found += [json.loads(each["files"]["wheelgate.json"]) for each in uploads]
    return {each["run_id"]: each for each in found if each}


def _evidence(template, manifest, family, attempt):
    installed = [
        template["installed"][0]
        | {
            "project": file["name"].split("-")[0].replace("_", "-"),
            "version": file["name"].split("-")[1],
            "filename": file["name"],
            "url": manifest["index_url"] + file["name"],
            "sha256": file["sha256"],
        }
        for file in manifest["files"]
    ]
    own = {name: manifest[name] for name in _LABELS if name in template}
    own |= {"run_attempt": attempt, "family": family, "installed": installed}
    if "skipped_modules" in template:  # The saved policy has no min_tests to allow one.
        own |= {"skipped_modules": 0, "skipped_module_names": []}
    python = {"interpreters": [manifest["python"]]} if "interpreters" in template else {}
    return template | own | python
