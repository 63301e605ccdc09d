"""Nobody without credentials learns who held a channel or discarded a run, or why."""

import json
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import aiohttp
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from bot.builds.announce import announcements
from bot.index import decisions
from bot.releases import holds
from bot.releases.model import Decision
from bot.sandbox import access
from tests.released.calls import fetch
from tests.support.examples import iam
from tests.support.onward import STABLE, go_on, nightly
from tests.support.policies import POLICY, adding
from tests.support.pulls import open_issue, started
from tests.support.recovery import REPOSITORY, hold, restart

slow = pytest.mark.slow
ACTOR, REASON = "secteam", "Overflow in the loader"
TOKEN = {"Authorization": "Bearer dummy"}


def secret(world):
    return Decision(actor=ACTOR, reason=REASON, at=world.context.now())


def tells(text):
    return ACTOR in text or "Overflow" in text


async def hold_and_discard(world):
    """Hold the channel, let two runs pass, and discard the second."""
    await holds.hold(world.context, REPOSITORY, "nightly", secret(world))
    runs = [await world.new_ref(ref) for ref in ("release/2.15", "release/2.16")]
    for run in runs:
        await run.finish()
    await holds.discard(world.context, REPOSITORY, runs[1].run.id, secret(world))
    await world.skip(301)
    return runs


async def told_by_pages(world, runs, **options):
    paths = ["/", "/status.json", f"/r/{REPOSITORY}/channels/nightly"]
    paths += [f"/r/{REPOSITORY}/runs/{run.run.id}" for run in runs]
    answers = [await fetch(world, path, **options) for path in paths]
    assert {each.status for each in answers} == {200}
    return [tells(each.text) for each in answers]


async def test_github_and_the_dashboard_show_a_hold_but_only_the_token_shows_why(idle_world):
    idle_world.environ["WHEELGATE_DASHBOARD_TOKEN"] = "dummy"
    world = await started(idle_world, adding("channels.nightly", "tracking_issue = true", POLICY))
    runs = await hold_and_discard(world)
    for command in ("status", "status nightly", "hold nightly Again"):
        assert "on hold" in await open_issue(world).say(f"/wheelgate {command}", "boss")

    issues = list(world.repo.issues.values())
    on_github = [str(check.output) for check in world.repo.checks]
    on_github += [each.body or "" for issue in issues for each in (issue, *issue.comments)]
    assert "Channel nightly is on hold" in runs[0].summary
    assert any("On hold" in each for each in on_github)
    assert list(filter(tells, on_github)) == []
    assert await told_by_pages(world, runs) == [False] * 5
    assert await told_by_pages(world, runs, headers=TOKEN) == [True, True, True, False, True]


async def test_a_reply_repeats_neither_the_reason_nor_the_actor(idle_world):
    world = await started(idle_world, POLICY)
    run_id = (await nightly(world)).run_id

    for command, subject in (
        ("hold nightly", "`nightly` is on hold"),
        ("Resume: nightly", "`nightly` ships again"),
        (f"discard {run_id}", f"Run {run_id} is discarded"),
        ("hold", "Refused"),
        ("hodl nightly", "Refused"),
    ):
        reply = await open_issue(world).say(f"/wheelgate {command} {REASON}", "boss")
        assert (subject in reply, tells(reply), "boss" in reply) == (True, False, False), reply


async def read_anonymously(bucket):
    """Every object that a stranger can list and read, by key."""
    async with aiohttp.ClientSession() as session:
        async with session.get(bucket.url, params={"list-type": 2}) as answer:
            listing = ElementTree.fromstring(await answer.text())
        assert listing.findtext("{*}IsTruncated") == "false"
        found = {}
        for key in (each.text for each in listing.findall("{*}Contents/{*}Key")):
            async with session.get(bucket.url + key.replace("+", "%2B")) as answer:
                if answer.ok:
                    found[key] = (await answer.read()).decode(errors="replace")
    return found


async def test_the_example_bucket_policy_exposes_a_hold_to_fetch_but_not_its_reason(
    idle_world, minio, bucket
):
    world, public = idle_world, iam("bucket", bucket)
    public["Statement"][0]["Resource"].append(f"arn:aws:s3:::{bucket.name}/stable/*")
    minio.client.put_bucket_policy(Bucket=bucket.name, Policy=json.dumps(public))
    policy = STABLE.replace("s3://wheels/", bucket.store)
    world.configure(store=bucket.store)
    world.push_policy(policy.replace("https://wheels.example.com/", bucket.url))
    await world.start_server()
    stable = await go_on(world, await nightly(world))

    runs = await hold_and_discard(world)
    objects = await read_anonymously(bucket)
    nobody = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "WHEELGATE_PRIVATE_KEY": ""}
    fetching = ["fetch", stable.id, "--from", f"{bucket.url}stable/", "--to", world.root / "dist"]
    status, said = await world.wheelgate(*fetching, **nobody)

    assert '"discard"' in objects["nightly/_wheelgate/decisions.json"]
    assert [key for key, text in objects.items() if tells(text)] == []
    assert (status, "Channel nightly is on hold" in said, tells(said)) == (1, True, False)

    await restart(world, restored=False)
    standing = await holds.hold_of(world.db, REPOSITORY, "nightly")
    assert (standing.actor, standing.reason, standing.later) == (ACTOR, REASON, ())
    await hold(world, on=False)
    assert [each.run_id for each in world.receipts()[1:]] == [runs[0].run.id]
    assert (await world.wheelgate(*fetching, **nobody))[0] == 0


async def test_a_plain_text_decision_log_is_encrypted_at_startup_without_loss(idle_world):
    common = {"repository": REPOSITORY, "actor": ACTOR, "run_id": None, "build_id": None}
    changes = [
        {"channel": "nightly", "action": "hold"},
        {"channel": "nightly", "action": "resume"},
        {"channel": "nightly", "action": "discard", "run_id": 7, "build_id": "b7"},
        {"channel": "nightly", "action": "hold"},
        {"channel": "fanout", "action": "hold"},
    ]
    records = [
        common | change | {"reason": f"{REASON} «{day}»", "at": f"2026-08-0{day}T05:00:00Z"}
        for day, change in enumerate(changes, 1)
    ]
    log = idle_world.stores / "nightly" / decisions.DECISIONS
    log.parent.mkdir(parents=True)
    log.write_text(json.dumps({"schema_version": 1, "records": records}))

    world = await idle_world.start()

    assert not tells(log.read_text())
    assert (await holds.hold_of(world.db, REPOSITORY, "nightly")).reason == f"{REASON} «4»"
    cipher = decisions.cipher_of(world.github.private_key.replace("\n", "\r\n"))
    opened = decisions.read_decisions(world.policy.channels["nightly"].destination, cipher)
    assert [each.model_dump(mode="json", exclude={"encrypted"}) for each in opened] == records


@slow
async def test_the_migration_removes_private_reasons_from_stored_promotion_details(idle_world):
    world = await idle_world.start()
    runs = await hold_and_discard(world)
    for each in await world.db.promotions.find(state="discarded"):
        shown = announcements(await world.db.builds.get(each.build_id))
        await world.db.promotions.set(each.id, *shown, details=(REASON,))
    await world.settle()
    assert tells(runs[1].summary)
    await world.stop()
    with closing(sqlite3.connect(world.root / "wheelgate.sqlite")) as db, db:
        db.execute("UPDATE app_version SET version_num = '0005'")
        db.execute("DROP TABLE app_search")
        db.execute("DELETE FROM app_note WHERE kind = 'discard'")
        for state, after, details in (
            ("held", "expired", ["It waited.", f"{ACTOR} holds channel nightly: {REASON}"]),
            ("discarded", "discarded", [f"Discarded by {ACTOR}: {REASON}"]),
        ):
            body = "json_set(body, '$.state', ?1, '$.details', json(?2))"
            change = f"UPDATE app_promotion SET state = ?1, body = {body} WHERE state = ?3"
            db.execute(change, (after, json.dumps(details), state))
        db.execute("DELETE FROM app_work WHERE key LIKE 'check:%'")
    (log := world.stores / "nightly" / decisions.DECISIONS).unlink()

    await world.start_server()

    assert await told_by_pages(world, runs) == [False] * 5
    assert not any(tells(str(check.output)) for check in world.repo.checks)
    discarded, expired = await world.db.promotions.find()
    assert expired.details == ("It waited.", "Channel nightly is on hold.")
    assert (discarded.discarded.actor, discarded.discarded.reason) == (ACTOR, REASON)
    saved = json.loads(log.read_text())["records"]
    assert [each["run_id"] for each in saved if each["action"] == "discard"] == [runs[1].run.id]


@slow
@pytest.mark.parametrize("database", ["kept", "lost", "lost later"])
async def test_holds_and_discards_survive_rotating_the_apps_key(idle_world, monkeypatch, database):
    world = await idle_world.start()
    runs = await hold_and_discard(world)
    await world.stop()
    key = rsa.generate_private_key(65537, 2048)
    monkeypatch.setattr(access, "_key", lambda: key)
    world.environ["WHEELGATE_PRIVATE_KEY"] = access.private_key()

    if database != "lost":
        await world.start_server()
    if database != "kept":
        await restart(world, restored=False)
    await world.skip(301)

    standing = await holds.hold_of(world.db, REPOSITORY, "nightly")
    reason = decisions.UNKNOWN_REASON if database == "lost" else REASON
    assert (standing.reason, standing.later, world.released()) == (reason, (), [])
    await hold(world, on=False)
    assert [each.run_id for each in world.receipts()] == [runs[0].run.id]


@slow
async def test_yank_says_that_its_reason_is_public(idle_world):
    world = await started(idle_world, POLICY)
    first, second = await nightly(world), await nightly(world, "release/2.15")

    _, said = await world.wheelgate("yank", first.id, "--reason=Wrong.")
    reply = await open_issue(world).say(f"/wheelgate yank {second.id} Wrong.", "boss")

    for text in (said, reply, (await world.wheelgate("yank", "--help"))[1]):
        assert "reason is public" in " ".join(text.split())
