"""Receivers in the server's config and environment."""

import json
import os
import traceback
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.errors import BadInput
from bot.notify import events
from bot.notify.endpoint import endpoint_of, send
from bot.notify.formats import slack_body, webhook_body
from bot.releases.model import Decision
from bot.settings import Settings
from handlers.web.server import running
from tests.support.examples import blocks
from tests.support.receivers import SECRET, TOKEN

[EXAMPLE] = blocks("announcements.md", "toml")
URL = f"{os.environ['AWS_ENDPOINT_URL']}/{TOKEN}"
"""A loopback port that refuses every connection."""


def settings_with(tmp_path, config=EXAMPLE, **changes):
    (path := tmp_path / "server.toml").write_text(f'[repositories."acme/wheels"]\n{config}')
    environ = {"DEPLOY_URL": URL, "DEPLOY_SECRET": SECRET, "TEAM_SLACK_URL": URL}
    server = {"WHEELGATE_CONFIG": str(path), "WHEELGATE_WEBHOOK_SECRET": "x"}
    return Settings(environ | server | changes)


async def refusal(bad):
    with pytest.raises(BadInput) as raised:
        await running(bad).__aenter__()
    shown = "".join(traceback.format_exception(raised.value))
    assert TOKEN not in shown
    assert SECRET[6:20] not in shown
    return str(raised.value)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"DEPLOY_URL"', f'"{URL}"', ":4: receivers.deploy.url_env: must be the name of an env"),
        ('"DEPLOY_SECRET"', f'"{SECRET}"', "secret_env: must be the name of an environment"),
        ('url_env = "DEPLOY_URL"', f'url = "{URL}"', "Did you mean 'url_env'?"),
        ("secret_env =", "#", "a webhook needs secret_env"),
        ('"webhook"', '"slack"', "Slack takes no secret"),
        ('"yanked"', '"yank"', "Did you mean 'yanked'?"),
        ("acme/wheels", "acme/wheel", "acme/wheel is not served. Did you mean 'acme/wheels'?"),
    ],
    ids=range(7),
)
async def test_a_mistake_in_the_config_stops_the_start(tmp_path, old, new, fault):
    assert fault in await refusal(settings_with(tmp_path, EXAMPLE.replace(old, new)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("DEPLOY_URL", bad) for bad in ("", TOKEN, f"ftp://{TOKEN}", f"http://[{TOKEN}")),
        *(("TEAM_SLACK_URL", bad) for bad in (f"{URL} x", f"http://127.0.0.1:{TOKEN}/")),
        *(("DEPLOY_SECRET", bad) for bad in ("", SECRET[:22], f"{SECRET}é", f'"{SECRET}"')),
    ],
    ids=range(10),
)
async def test_a_bad_url_or_secret_stops_the_start(tmp_path, name, value):
    assert (await refusal(settings_with(tmp_path, **{name: value}))).startswith(name)


def held(actor="me", reason="Because."):
    why = Decision(actor=actor, reason=reason, at=datetime.now(UTC))
    return events.held("acme/wheels", "nightly", why)


async def test_a_refused_connection_is_named_without_its_address(tmp_path):
    found = settings_with(tmp_path)
    endpoint = endpoint_of(found, "deploy", found.config().receivers["deploy"])

    assert (await send(endpoint, held())).cause == "ClientConnectorError"
    assert repr(endpoint) == "Endpoint()"


@settings(max_examples=40)
@given(st.text(), st.text(st.sampled_from('<>&!@|"\\\n\r\u2028é😀 a'), max_size=2000))
def test_user_text_is_one_escaped_line_in_slack_and_unchanged_in_a_webhook(actor, reason):
    event = held(actor, reason)
    text = json.loads(slack_body(event))["text"]

    assert not {"<", ">"} & set(text)
    assert len(text.splitlines()) == 1
    assert json.loads(webhook_body(event))["data"]["reason"] == reason
