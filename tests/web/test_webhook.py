"""Whatever is sent to /webhook, the answer says what is wrong, and is never a 500."""

import copy
import gzip
import hmac
import io
import json
import random
from urllib.parse import urlencode
from uuid import uuid4

import aiohttp
import pytest
import sqlalchemy as sa
from structlog.testing import capture_logs

from bot.db.schema import delivery
from bot.errors import BadInput
from handlers.web.webhook import MAX_BODY

PUSH = json.dumps({"ref": "refs/heads/x", "repository": {"full_name": "acme/wheels"}}).encode()


def sign(secret, body, digest="sha256"):
    return f"{digest}={hmac.digest(secret.encode(), body, digest).hex()}"


async def post(world, body, event="push", *, data=None, **changes):
    """The status for a delivery as GitHub would send it. A header of None is left out."""
    headers = {
        "Content_Type": "application/json",
        "X_GitHub_Event": event,
        "X_GitHub_Delivery": str(uuid4()),
        "X_Hub_Signature_256": sign(world.github.webhook_secret, body),
    } | changes
    async with aiohttp.request(
        "POST",
        f"{world.server.url}/webhook",
        data=io.BytesIO(body) if data is None else data,
        headers={name.replace("_", "-"): v for name, v in headers.items() if v is not None},
    ) as answer:
        return answer.status


async def stored(world):
    count = sa.select(sa.func.count()).select_from(delivery)
    return await world.db.connections.read(lambda db: db.scalar(count))


async def test_only_a_matching_sha256_signature_is_accepted(world):
    before, sha1 = await stored(world), sign(world.github.webhook_secret, PUSH, "sha1")
    for signature in (None, "", "sha256=", "sha256=é", sign("other", PUSH), sign("", PUSH), sha1):
        assert await post(world, PUSH, X_Hub_Signature_256=signature, X_Hub_Signature=sha1) == 401
    assert await stored(world) == before


async def test_a_delivery_is_stored_once_before_the_answer_as_json_or_as_a_form(world):
    before, form = await stored(world), urlencode({"payload": PUSH}).encode()
    for _ in range(2):
        assert await post(world, PUSH, X_GitHub_Delivery="same") == 202
        assert await stored(world) == before + 1
    assert await post(world, form, Content_Type="application/x-www-form-urlencoded") == 202


async def test_during_a_rotation_both_secrets_are_accepted(idle_world):
    idle_world.environ["WHEELGATE_WEBHOOK_SECRET_OLD"] = "old"
    world = await idle_world.start()

    assert await post(world, PUSH) == 202
    assert await post(world, PUSH, X_Hub_Signature_256=sign("old", PUSH)) == 202
    assert await post(world, PUSH, X_Hub_Signature_256=sign("older", PUSH)) == 401


async def test_a_malformed_body_or_header_gets_400(world):
    bodies = [b"", b"{", b"\xff\xfe", b"[]", b"null", b"[" * 100_000, b"9" * 5000]
    bodies += [b'{"repository": 1}', PUSH.replace(b'"refs/heads/x"', b"7")]
    assert [await post(world, body) for body in bodies] == [400] * len(bodies)
    for headers in (
        {"X_GitHub_Event": None},
        {"X_GitHub_Delivery": None},
        {"X_GitHub_Delivery": "x" * 101},
        {"Content_Type": "text/plain"},
        {"Content_Type": "application/x-www-form-urlencoded"},
        {"Content_Encoding": "gzip"},
    ):
        assert await post(world, PUSH, **headers) == 400, headers


async def test_a_body_past_the_limit_gets_413_however_it_is_sent(world):
    largest = PUSH.ljust(MAX_BODY)
    over = largest + b" "

    async def chunks():
        yield largest
        yield b" "

    assert await post(world, largest) == 202
    assert await post(world, over) == 413
    assert await post(world, over, data=chunks()) == 413
    assert await post(world, over, data=gzip.compress(over, 1), Content_Encoding="gzip") == 413


async def test_irrelevant_events_are_acknowledged_and_ignored(world):
    foreign = {"action": "completed", "workflow_run": {"id": 1}, "repository": {"full_name": "a/b"}}
    calls, before = len(world.github.calls), await stored(world)

    assert await post(world, json.dumps(foreign).encode(), "workflow_run") == 200
    assert await post(world, PUSH, "star") == 200
    assert await post(world, b'{"zen": "Hello."}', "ping") == 200
    assert await stored(world) == before
    assert await post(world, PUSH.replace(b"acme/wheels", b"a/b")) == 202
    await world.settle()
    assert len(world.github.calls) == calls


async def test_no_damage_to_a_real_payload_gets_a_500(world):
    await (await world.new_ref()).finish()
    world.tolerates_failures, dice, answers = True, random.Random(1), set()
    for each in {(each.event, each.action): each for each in world.github.webhooks.log}.values():
        for _ in range(15):
            node = payload = copy.deepcopy(each.payload)
            key = dice.choice(["action", "repository", each.event if each.event in node else "ref"])
            if isinstance(node.get(key), dict) and dice.random() < 0.8:
                node = node[key]
                key = dice.choice([k for k in node if not k.endswith("url")])
            node[key] = dice.choice([None, [], {}, -1, 2**70, 1.5, "", "\0", "\ud800", "x" * 9999])
            answers.add(await post(world, json.dumps(payload).encode(), each.event))

    assert answers == {200, 202, 400}


async def test_any_failure_of_the_database_gets_503_and_logs_no_payload(idle_world, postgres):
    idle_world.environ["DATABASE_URL"] = postgres.new_database()
    world = await idle_world.start()
    refuse = sa.text("ALTER TABLE app_delivery ADD CHECK (id = '') NOT VALID")
    await world.db.connections.write(lambda db: db.execute(refuse))

    with capture_logs() as logs:
        assert await post(world, PUSH.replace(b"heads/x", b"heads/private")) == 503

    assert "check constraint" in str(logs)
    assert "private" not in str(logs)


@pytest.mark.parametrize("secret", ["", "  "])
async def test_the_server_refuses_to_start_without_a_secret(idle_world, secret):
    idle_world.environ["WHEELGATE_WEBHOOK_SECRET"] = secret
    with pytest.raises(BadInput, match="WHEELGATE_WEBHOOK_SECRET is not set"):
        await idle_world.start()
