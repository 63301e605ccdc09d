"""Valid runs for the pure gate. A test takes one and changes one thing.

`recorded(green())` ships. `facts(green())` is a bare job list, which passes and releases nothing.
"""

import re
from datetime import UTC, datetime, timedelta
from itertools import count

from bot.gate.facts import Artifact, Job, RunFacts, Step
from bot.gate.roster import Roster
from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.policy.load import load_policy
from bot.wheels.evidence import Evidence, Installed, JUnitReport
from bot.wheels.manifest import Manifest, StagedFile
from tests.support.policies import POLICY

REF = "release/2.14"
WHEEL = "torch-2.14.0-cp312-cp312-linux_x86_64.whl"
STEPS = {"Run smoke tests": "success", "Run PyTorch tests": "success"}
PLAIN = f"""
version = 1
[workflows.linux]
file = "wheels.yml"
platforms = ["linux"]
fan_out = true
[channels.nightly]
observe = ["push"]
workflows = ["linux"]
python = ["3.10", "3.11", "3.12", "3.13"]
refs = ["{REF}"]
staging = "s3://wheels/staging/"
release = "s3://wheels/nightly/"
"""
"""A policy with no name patterns and no families."""
_CELL = {"repository": "acme/wheels", "run_id": 7, "run_attempt": 1, "platform": "linux"}
_ids = count(1)


def at(minute):
    return datetime(2026, 8, 21, tzinfo=UTC) + timedelta(minutes=minute)


def terms(policy=POLICY, channel="nightly", workflow="linux", cells=()):
    loaded = load_policy(policy)
    asked = tuple(Cell("linux", python, ref) for python, ref in cells)
    return Terms(loaded, loaded.channels[channel], loaded.workflows[workflow], asked)


def unnamed(policy=POLICY):
    """A policy without its name patterns."""
    return re.sub(r"(?m)^(build_job|test_job|test_steps) = .*\n", "", policy)


def job(name, conclusion="success", *, start=0, attempt=1, steps=None, **fields):
    """It runs for ten minutes. A conclusion of `queued` or `in_progress` is its status."""
    done = conclusion not in ("queued", "in_progress")
    defaults = {
        "id": next(_ids),
        "name": name,
        "run_id": 7,
        "run_attempt": attempt,
        "status": "completed" if done else conclusion,
        "conclusion": conclusion if done else None,
        "started_at": at(start),
        "completed_at": at(start + 10) if done else None,
        "steps": [Step(name=name, conclusion=end) for name, end in (steps or {}).items()],
    }
    return Job(**defaults | fields)


def build(conclusion="success", **fields):
    return job(f"Build | py 3.12 | torch {REF}", conclusion, **fields)


def gpu(family, conclusion="success", *, runner="runner", **fields):
    name = f"Test | {family} | {runner} / Test PyTorch | {family}"
    return job(name, conclusion, **{"start": 20, "steps": STEPS} | fields)


def green():
    return [build(), gpu("gfx94X"), gpu("gfx1151")]


def fanned(python, ref=REF, built="success"):
    """One cell of a fan-out run."""
    tests = [job(f"py {python} | {ref} / Test | {f}", start=20) for f in ("gfx94X", "gfx1151")]
    return [job(f"py {python} | {ref} / Build", built), *(tests if built == "success" else [])]


def manifest(minute=5, **changes):
    content = Manifest(
        **_CELL,
        python="3.12",
        ref=REF,
        families=("gfx94X", "gfx1151", "gfx906"),
        location="s3://wheels/staging/acme/wheels/7/attempt-1/cell/",
        files=(StagedFile(name=WHEEL, size=1, sha256="a" * 64, etag="e"),),
    ).replace(**changes)
    return Artifact(
        id=next(_ids), name="wheelgate-manifest", created_at=at(minute), manifest=content
    )


def installed(**changes):
    url = f"https://wheels.example.com/staging/{WHEEL}"
    entry = Installed(project="torch", version="2.14.0", filename=WHEEL, url=url, sha256="a" * 64)
    return entry.replace(**changes)


def junit(tests=10, failed=0, skipped=0):
    return JUnitReport(name="pytest.xml", tests=tests, failed=failed, skipped=skipped)


def evidence(family, minute=25, **changes):
    content = Evidence(
        **_CELL, python="3.12", ref=REF, family=family, installed=(installed(),), reports=(junit(),)
    ).replace(**changes)
    return Artifact(
        id=next(_ids), name="wheelgate-evidence", created_at=at(minute), evidence=content
    )


def unreadable(name="wheelgate-evidence-x"):
    return Artifact(id=next(_ids), name=name, error="It is not JSON.")


def of_job(job):
    """The fields by which a record names its job: `evidence("gfx94X", **of_job(job))`."""
    return {"check_run_id": job.id, "run_attempt": job.run_attempt}


def records(jobs, held=None, but=()):
    """A sound record for each green build and test that the patterns name, naming its job.

    `but` lists families that leave no evidence, so that a test can add its own.
    """
    held, found = held or terms(), []
    for (cell, family, leg), histories in Roster(held, facts(jobs)).named.items():
        for ran in (each for x in histories for each in x.executions if each.succeeded):
            labels = cell.fields | of_job(ran) | {"axes": dict(cell.axes + (leg or ()))}
            if leg is None:
                families = (family,) if family else held.expect(cell).families
                found.append(manifest(families=families, **labels))
            elif family not in but:
                found.append(evidence(family, **labels))
    return found


def recorded(jobs, held=None, *more, but=(), **fields):
    """The facts of a run whose green jobs left their records. `more` are further artifacts."""
    attempt = max((each.run_attempt for each in jobs), default=1)
    return facts(jobs, [*records(jobs, held, but), *more], **{"attempt": attempt} | fields)


def facts(jobs, artifacts=None, *, finished=True, **fields):
    artifacts = None if artifacts is None else tuple(artifacts)
    return RunFacts(tuple(jobs), finished, "acme/wheels", 7, artifacts=artifacts, **fields)


def outcomes(verdict):
    [cell] = verdict.cells
    return {target.family: target.outcome for target in cell.targets}


def codes(verdict):
    return sorted({r.code for holder in (verdict, *verdict.cells) for r in holder.reasons})
