import asyncio
import html
import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager

import aiohttp
import pytest
from honcho.environ import parse
from yarl import URL

from bot.github.registration import form_url
from bot.sandbox import GitHub
from tests.support.examples import commands

[DOCUMENTED] = commands("getting-started.md", "setup")


@asynccontextmanager
async def setting_up(github, directory, *more):
    """The running command, the address that it printed, and a browser."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "handlers.cli", *DOCUMENTED, "--directory", directory, *more),
        env=os.environ | {"WHEELGATE_GITHUB_URL": github.url},
        stdout=asyncio.subprocess.PIPE,
        umask=0,
    )
    try:
        url = URL((await process.stdout.readline()).decode().split()[-1])
        async with aiohttp.ClientSession() as browser:
            yield process, url, browser
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def submit(browser, url):
    """Press the page's button. Returns the manifest, and where GitHub sends the browser."""
    page = await (await browser.get(url)).text()
    action, manifest = map(html.unescape, re.findall(r'(?:action|value)="([^"]*)"', page))
    assert "/organizations/acme/" in action
    answer = await browser.post(action, data={"manifest": manifest}, allow_redirects=False)
    return json.loads(manifest), URL(answer.headers["Location"])


@pytest.mark.parametrize("prefix", ["", "/api/v3"])
async def test_a_registered_app_is_one_that_doctor_accepts(tmp_path, prefix):
    directory = tmp_path / "it's #1 $HOME"
    async with GitHub(prefix=prefix) as github:
        github.permissions, github.events = {}, []
        github.webhook_secret = "s3cr3t $x #'"
        async with setting_up(github, directory, "--name", '<b>"Gate"') as (process, url, browser):
            manifest, back = await submit(browser, url)
            page = await (await browser.get(back)).text()
            printed = (await process.communicate())[0].decode()

            assert (process.returncode, url.host) == (0, "127.0.0.1")
            with pytest.raises(aiohttp.ClientError):
                await browser.get(url)
        assert (manifest["name"], manifest["public"]) == ('<b>"Gate"', False)
        assert manifest["hook_attributes"]["url"] == "https://gate.example.com/webhook"
        assert "/apps/wheelgate/installations/new" in page
        assert printed.endswith("set -a; . ./.env; set +a; wheelgate doctor\n")
        assert "s3cr3t" not in page + printed
        assert {p.name: p.stat().st_mode & 0o777 for p in directory.iterdir()} == {
            ".env": 0o600,
            "wheelgate.pem": 0o600,
        }
        script = 'set -a; . ./.env; printf %s "$WHEELGATE_WEBHOOK_SECRET"'
        by_shell = subprocess.check_output(["sh", "-c", script], cwd=directory, text=True)
        by_honcho = parse((directory / ".env").read_text())
        assert by_shell == by_honcho["WHEELGATE_WEBHOOK_SECRET"] == github.webhook_secret

        github.add_repository("acme/wheels")
        (directory / "server.toml").write_text('[repositories."acme/wheels"]')
        doctor = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "handlers.cli", "doctor", "--json"),
            env=os.environ | by_honcho,
            stdout=asyncio.subprocess.PIPE,
        )
        findings = json.loads((await doctor.communicate())[0])["findings"]
        assert [each["code"] for each in findings] == ["policy_unusable"]


async def test_setup_needs_the_right_state_and_code_and_overwrites_no_file(tmp_path):
    async with GitHub() as github, setting_up(github, tmp_path) as (process, url, browser):
        _, back = await submit(browser, url)
        for wrong in (url.with_query(None), back.update_query(state="é"), back % {"state": ""}):
            answer = await browser.get(wrong)
            assert answer.status == 403
            assert url.query["state"] not in await answer.text()
        assert (await browser.get(back.update_query(code=""))).status == 400
        assert (await browser.get(back.update_query(code="expired"))).status == 502
        assert list(tmp_path.iterdir()) == []

        (tmp_path / ".env").write_text("mine")
        assert (await browser.get(back)).status == 200

        assert await process.wait() == 0
        assert (tmp_path / ".env").read_text() == "mine"
        [key] = tmp_path.glob("app-*/wheelgate.pem")
        assert key.read_text() == github.private_key
        assert str(key) in key.with_name(".env").read_text()


@pytest.mark.parametrize("name", [".env", "wheelgate.pem"])
def test_existing_credentials_stop_setup_before_it_registers(wheelgate, tmp_path, name):
    (tmp_path / name).write_text("mine")
    result = wheelgate(*DOCUMENTED, "--directory", tmp_path, "--wait", 1)
    assert (result.status, result.out, (tmp_path / name).read_text()) == (1, "", "mine")


def test_setup_times_out_without_a_browser(wheelgate, tmp_path):
    result = wheelgate(*DOCUMENTED, "--directory", tmp_path, "--wait", 1)
    assert (result.status, list(tmp_path.iterdir())) == (3, [])


@pytest.mark.parametrize(
    "bad",
    [
        ("--url", "gate.example"),
        ("--url", "https://[HOST]"),
        ("--org", "a/b"),
        ("--name", "x" * 35),
    ],
)
def test_a_bad_option_is_named(wheelgate, tmp_path, bad):
    result = wheelgate(*DOCUMENTED, "--directory", tmp_path, "--wait", 1, *bad)
    assert (result.status, bad[0] in result.err) == (2, True)


@pytest.mark.parametrize(
    ("api", "site"),
    [
        ("https://api.github.com", "https://github.com"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com"),
        ("https://api.example.com/api/v3", "https://api.example.com"),
    ],
)
def test_the_form_goes_to_the_site_of_the_api(api, site):
    assert form_url(api, None) == f"{site}/settings/apps/new"
