"""A short story on a new server, and what its slash commands and routes answer."""

import hmac
import json
import re

from prometheus_client.parser import text_string_to_metric_families

from tests.released import saved
from tests.released.calls import fetch
from tests.released.surface.shapes import shape
from tests.support.pulls import Thread, open_pull
from tests.support.simulation import break_runner

TOKEN, OLD_SECRET = "dashboard-token", "old-webhook-secret"

# A comment each. Between them they name every argument of every command.
ON_BUILDS = [
    "help",
    "status channel=nightly run={blocked}",
    "retry channel=nightly run={retried} ref=release/2.10 python=3.12 family=gfx950 platform=linux",
    "cancel channel=nightly run={cancelled} ref=release/2.12 python=3.12 platform=linux",
]
ON_RELEASES = [
    "promote run={released} reason=Wanted",
    "yank receipt={released} reason=Crashes",
    "unyank receipt={released} reason=Fine",
    "resume channel=stable reason=Fine",
    "hold channel=stable reason=Waiting",
]
MATRIX = "commit={sha} channel=presubmit ref=main python=3.12 family=gfx94X platform=linux sdk=7.2"
ON_THE_PULL = [
    "status commit={sha}",
    f"plan {MATRIX}",
    f"build {MATRIX}",
    "retry commit={sha}",
    "cancel commit={sha}",
]
PAGES = [
    "/",
    "/healthz",
    "/metrics",
    "/status.json",
    "/sign-in",
    "/static/dashboard.css",
    "/static/icon.svg",
    "/r/acme/wheels/channels/nightly",
    "/r/acme/wheels/channels/nightly?until=2024-03-04",
    "/r/acme/wheels/channels/nightly?until=soon",
    "/r/acme/wheels/channels/nightly/families/gfx950",
    "/r/acme/wheels/channels/unknown",
    "/r/acme/wheels/runs/{released}",
    "/r/acme/wheels/runs/1",
    "/r/acme/wheels/receipts/{receipt}",
]


async def play(world):
    """Returns the story's runs and the like by name, and the slash commands that it gave."""
    world.environ.update(WHEELGATE_DASHBOARD_TOKEN=TOKEN, WHEELGATE_WEBHOOK_SECRET_OLD=OLD_SECRET)
    world.repo.add_workflow("full.yml", ["version"])
    release = 'release = "s3://released/nightly/"'
    served = f'{release}\nrelease_url = "https://wheels.example.com/nightly/"'
    await world.start(saved.read_text("policy.toml").replace(release, served))
    issue = Thread(world, world.repo.issues[1])

    world.source.push("preview/un$afe")
    refs = {"retried": "release/2.10", "blocked": "release/2.11", "cancelled": "release/2.12"}
    refs |= {"released": "v2.2", "held": "v2.3"}
    for ref in refs.values():
        world.source.push(ref)
    pull = await open_pull(world)
    by_ref = {run.inputs["ref"]: await world.story(run) for run in world.repo.runs}
    runs = {name: by_ref[ref] for name, ref in refs.items()}
    runs["blocked"].cell.build()
    break_runner(runs["blocked"].cell.job("gfx950"), "lost")
    for run in (runs["retried"], runs["released"], by_ref["main"]):
        run.cell.play(failing=["gfx950"])
        run.run.finish()
    await world.settle()

    names = {name: story.run.id for name, story in runs.items()} | {"sha": pull.sha}
    slash = {"answers": {}}
    for thread, lines in ((issue, ON_BUILDS), (issue, ON_RELEASES), (pull, ON_THE_PULL)):
        comment = "\n".join(f"/wheelgate {line.format(**names)}" for line in lines)
        await thread.say(comment, "acme")
        reply = thread.replies[-1]
        answers = re.split(r"(?m)^> `/wheelgate ", reply)[1:]
        for line, answer in zip(lines, answers, strict=False):
            slash["answers"][line] = answer if "**Refused.**" in answer else "accepted"
        slash.setdefault("help", _help_table(reply))

    runs["retried"].cell.test("gfx950", evidence=runs["retried"].cell.evidence("gfx950"))
    runs["held"].cell.play()
    runs["held"].run.finish()
    await runs["retried"].finish()
    await _park_work(world, names["blocked"])
    [receipt] = (world.stores / "stable/_wheelgate/receipts").iterdir()
    return names | {"receipt": receipt.stem}, slash


async def _park_work(world, run_id):
    fault = world.github.faults.fail("GET", f"*/actions/runs/{run_id}", 403, times=8)
    [run] = [run for run in world.repo.runs if run.id == run_id]
    while fault.hits < 8:
        before = fault.hits
        run.announce("completed")
        await world.settle()
        assert fault.hits > before, "The end of a run no longer has it read."


def _help_table(reply):
    rows = re.findall(r"(?m)^\| `/wheelgate (\w+)` \|(.*?)\|.*\| (\w+) \|$", reply)
    return {
        name: {"role": role, "arguments": dict.fromkeys(re.findall(r"\w+", arguments), True)}
        for name, arguments, role in rows
    }


async def read_routes(world, names):
    """The status and the content type of each answer."""
    answers = {f"GET {path}": await fetch(world, path.format(**names)) for path in PAGES}
    for name, token in {"the token": TOKEN, "a wrong token": "wrong"}.items():
        headers = {"Authorization": f"Bearer {token}"}
        answers[f"GET /sign-in with {name}"] = await fetch(world, "/sign-in", headers=headers)

    secret = world.github.webhook_secret
    push = {"ref": "refs/heads/other", "repository": {"full_name": "acme/wheels"}}
    for name, (event, payload, key) in {
        "a push": ("push", push, secret),
        "the old secret": ("push", push, OLD_SECRET),
        "a wrong secret": ("push", push, "wrong"),
        "another event": ("star", push, secret),
        "a malformed body": ("push", [], secret),
    }.items():
        body = json.dumps(payload).encode()
        headers = {
            "Content-Type": "application/json",
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": name.replace(" ", "-"),
            "X-Hub-Signature-256": f"sha256={hmac.digest(key.encode(), body, 'sha256').hex()}",
        }
        answer = await fetch(world, "/webhook", "POST", data=body, headers=headers)
        answers[f"POST /webhook with {name}"] = answer
    return {name: f"{each.status} {each.content_type}" for name, each in answers.items()}


async def read_json_routes(world):
    status = json.loads((await fetch(world, "/status.json")).text)
    # As one, since each channel has only some of the fields filled.
    repository = status["repositories"]["acme/wheels"]
    repository["channels"] = list(repository["channels"].values())
    health = json.loads((await fetch(world, "/healthz")).text)
    return {"/status.json": shape(status), "/healthz": shape(health)}


async def read_metrics(world):
    """Each one's type and labels."""
    return {
        family.name: {"type": family.type}
        | {"labels": {label: True for each in family.samples for label in sorted(each.labels)}}
        for family in text_string_to_metric_families((await fetch(world, "/metrics")).text)
        if family.name.startswith("wheelgate_") and not family.name.endswith("_created")
    }
