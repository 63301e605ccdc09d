"""Every outgoing call honours HTTPS_PROXY and NO_PROXY."""

import asyncio
import re
from base64 import b64encode
from pathlib import Path

import pytest

from bot.builds.variables import _newest
from bot.errors import Unavailable
from bot.github.client import Client
from bot.github.registration import convert
from bot.index.fetch import fetch, stream
from bot.index.pins import project_page
from bot.policy.model import Newest
from bot.sandbox import GitHub
from handlers.cli.remote import fetch_facts
from tests.support.http_stub import serving
from tests.support.proxy import named, proxying
from tests.support.receivers import receiving
from tests.support.recovery import hold

LOGIN = b64encode(b"me:pa@ss").decode()
PAGE = b'<a href="rocm-7.1-py3-none-any.whl">rocm-7.1-py3-none-any.whl</a>'


@pytest.fixture
async def proxy(tmp_path, monkeypatch):
    (netrc := tmp_path / "netrc").write_text("default login netrc password leak\n")
    monkeypatch.setenv("NETRC", str(netrc))
    async with proxying(tmp_path, monkeypatch) as proxy:
        yield proxy
    assert not re.search(rb"(?i)\nauthorization: basic", proxy.sent)


@pytest.mark.slow
async def test_the_server_reaches_github_and_receivers_through_the_proxy(proxy, idle_world):
    async with receiving() as receivers:
        receivers.add_to(idle_world)
        idle_world.environ["HOOK_URL"] = named(receivers.url("hook"), "hooks.test")
        idle_world.environ["WHEELGATE_GITHUB_URL"] = named(idle_world.github.url, "github.test")
        world = await idle_world.start()
        await (await world.new_ref()).finish()
        await hold(world)

    assert receivers.types() == ["released", "held"]
    assert (set(proxy.hosts), proxy.logins) == ({"github.test", "hooks.test"}, {LOGIN})


async def test_a_command_reads_a_run_through_the_proxy(proxy, monkeypatch):
    async with GitHub() as github:
        run = github.add_repository("acme/wheels").start_run("build.yml")
        monkeypatch.setenv("WHEELGATE_GITHUB_URL", named(github.url, "github.test"))
        monkeypatch.delenv("GITHUB_TOKEN", raising=False)
        facts = await asyncio.to_thread(fetch_facts, run.html_url, "build.yml")

    assert (facts.run_id, set(proxy.hosts)) == (run.id, {"github.test"})


async def test_app_registration_goes_through_the_proxy(proxy):
    async with GitHub() as github:
        with pytest.raises(Exception, match="GitHub answered 404 to POST /app-manifests/used/"):
            await convert(named(github.url, "github.test"), "used")

    assert proxy.hosts == ["github.test"]


async def test_a_redirected_download_uses_the_proxy_without_the_token(proxy):
    from bot.sessions import open_session

    async def token(_refused):
        return "token secret"

    with serving({"/zip": (302, b""), "/blob": (200, b"bytes")}) as server:
        server.locations["/zip"] = named(f"{server.url}/blob", "blobs.test")
        async with open_session() as session:
            chunks = [each async for each in Client(session, server.url, token).download("/zip")]

    assert (chunks, proxy.hosts) == ([b"bytes"], ["blobs.test"])
    assert b"GET /blob" in proxy.sent
    assert b"secret" not in proxy.sent


@pytest.mark.parametrize("scheme", ["https", "http"])
async def test_indexes_are_read_through_the_proxy(proxy, scheme):
    with serving({"/rocm/": (200, PAGE)}) as server:
        index = named(server.url, "index.test", scheme)

        assert await asyncio.to_thread(_newest, Newest(newest="rocm", index=index)) == "7.1"
        assert len((await asyncio.to_thread(project_page, index, "rocm")).links()) == 1
        assert await asyncio.to_thread(b"".join, stream(f"{index}/rocm/")) == PAGE

    assert (proxy.hosts, proxy.logins) == (["index.test"] * 3, {LOGIN})


async def test_loopback_is_direct_and_each_redirect_is_routed_afresh(proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    with serving({"/a": (302, b""), "/b": (302, b""), "/c": (200, PAGE)}) as server:
        server.locations = {"/a": named(f"{server.url}/b", "index.test"), "/b": f"{server.url}/c"}
        found = await asyncio.to_thread(fetch, f"{server.url}/a", 1000)

    assert (found.data, proxy.hosts) == (PAGE, ["index.test"])


async def errors_of_both_clients():
    with serving({}) as server:
        with pytest.raises(Unavailable) as api:
            await convert(named(server.url, "github.test"), "code")
        with pytest.raises(Unavailable) as index:
            await asyncio.to_thread(fetch, named(server.url, "index.test"), 1000)
    return str(api.value), str(index.value)


@pytest.mark.parametrize("value", ["*", ".test", "other.test, github.test,index.test"])
async def test_a_host_in_no_proxy_is_asked_directly(proxy, monkeypatch, value):
    monkeypatch.setenv("NO_PROXY", value)

    for error in await errors_of_both_clients():
        assert "was not asked through the proxy" in error
    assert not proxy.hosts


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("http://me:hunter2@{}", "407"),
        ("socks5://me:hunter2@{}", "HTTPS_PROXY must be like"),
        ("http://me:hunter2/#@{}", "HTTPS_PROXY must be like"),
    ],
)
async def test_a_proxy_that_cannot_be_used_is_named_without_its_password(
    proxy, monkeypatch, value, cause
):
    proxy.refuses = True
    monkeypatch.setenv("HTTPS_PROXY", value.format(proxy.address))

    for error in await errors_of_both_clients():
        assert cause in error
        assert "hunter2" not in error


def test_http_sessions_are_created_only_in_the_allowed_modules():
    root = Path(__file__).parents[1]
    files = [file for folder in ("bot", "handlers") for file in (root / folder).rglob("*.py")]
    makers = {f.relative_to(root).as_posix() for f in files if b"ClientSession(" in f.read_bytes()}

    assert makers == {"bot/sessions.py", "bot/sandbox/webhooks.py"}
