"""GitHub's own example payloads, through the webhook and the flows behind it."""

import json
import re

import pytest

from bot.sandbox.github import EVENT_PERMISSIONS
from tests.support.contract import OCTOKIT
from tests.support.pulls import open_pull, started

EXAMPLES = OCTOKIT / "webhooks-examples/api.github.com/index.json"


async def test_real_payloads_of_every_subscribed_event_are_accepted(idle_world):
    if not EXAMPLES.exists():
        pytest.skip("@octokit/webhooks-examples is not installed in .tools")
    examples = {each["name"]: each["examples"] for each in json.loads(EXAMPLES.read_bytes())}
    world = await started(idle_world)
    pulls = [await open_pull(world), await open_pull(world)]
    log = world.github.webhooks.log
    before = len(log)

    for event in EVENT_PERMISSIONS:
        for payload in examples[event]:
            payload["repository"]["full_name"] = "acme/wheels"
            if check := payload.get("check_run") or payload.get("check_suite"):
                check["app"]["id"] = world.github.app_id
                check["external_id"] = check.get("external_id") or "rollup"
            if text := payload.get("comment") or payload.get("review"):
                text["body"] = f"/wheelgate help\n{text['body'] or ''}"
            world.github.webhooks.send(event, payload)
    sent = log[before:]
    await world.skip(15)

    assert [(each.event, each.action) for each in sent if each.status not in (200, 202)] == []
    assert {each.event for each in sent if each.status == 202} == set(EVENT_PERMISSIONS)
    helped = "".join(reply for pull in pulls for reply in pull.replies if "Least role" in reply)
    # The examples of each kind share an id, so each is answered once.
    assert sorted(re.findall(r"wheelgate:reply (\w+)-", helped)) == [
        "comment",
        "review",
        "review_comment",
    ]
