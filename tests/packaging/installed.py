"""What .ci/check-wheel runs with each installed copy's Python: installed.py SOURCE PART..."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import aiohttp

import bot
from bot.sandbox import GitHub
from bot.sandbox.clients import pip_install
from bot.sandbox.wheels import make_wheel

SOURCE = Path(sys.argv[1])
SITE = Path(bot.__file__).parents[1]
WHEELGATE = str(Path(sys.executable).with_name("wheelgate"))
ENVIRON = {
    "PATH": os.defpath,
    "HOME": str(Path.cwd()),
    "AWS_EC2_METADATA_DISABLED": "true",
    "GITHUB_REPOSITORY": "acme/wheels",
    "GITHUB_RUN_ID": "4711",
    "GITHUB_RUN_ATTEMPT": "1",
}


def wheelgate(*arguments):
    return subprocess.check_output([WHEELGATE, *arguments], env=ENVIRON, text=True, timeout=300)


def files():
    """Every committed file of the product is installed: templates and migrations too."""
    listed = ["git", "-C", SOURCE, "ls-files", "bot", "handlers", "config"]
    for name in subprocess.check_output(listed, text=True).splitlines():
        installed = SITE / (f"bot/_{name}" if name.startswith("config/") else name)
        assert installed.read_bytes() == (SOURCE / name).read_bytes(), name


def job():
    """The steps that run inside build and test jobs."""
    make_wheel(Path("dist"), "example", "1.0")
    cell = ["--platform", "linux", "--python", "3.12", "--ref", "main"]
    store = Path("the staging").absolute().as_uri()
    wheelgate("stage", "dist", "--to", store, *cell, "--families", "a;b", "--manifest", "m.json")
    manifest = json.loads(Path("m.json").read_text())
    Path("pip.json").write_text(json.dumps(pip_install(manifest["index_url"], ["example"])))
    Path("tests.xml").write_text("<testsuite><testcase name='a'/></testsuite>")
    reports = ["--install-report", "pip.json", "--junit", "*.xml"]
    wheelgate("evidence", *reports, *cell, "--family", "a", "--out", "e.json")
    evidence = json.loads(Path("e.json").read_text())
    assert evidence["installed"][0]["sha256"] == manifest["files"][0]["sha256"]
    assert evidence["reports"][0]["tests"] == 1


def init():
    wheelgate("init", "--action", f"acme/wheelgate@{'1' * 40}")
    assert json.loads(wheelgate("doctor", "--checkout", ".", "--json"))["findings"] == []


def demo():
    assert json.loads(wheelgate("demo", "--once", "--json"))["promoted"]


def serve():
    asyncio.run(_serve())


async def _serve():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    Path("server.toml").write_text('[repositories."acme/wheels"]\n')
    async with GitHub() as github, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http:
        github.add_repository("acme/wheels")
        settings = {
            "WHEELGATE_CONFIG": "server.toml",
            "WHEELGATE_APP_ID": str(github.app_id),
            "WHEELGATE_PRIVATE_KEY": github.private_key,
            "WHEELGATE_WEBHOOK_SECRET": github.webhook_secret,
            "WHEELGATE_GITHUB_URL": github.url,
            "HOST": "127.0.0.1",
            "PORT": str(port),
        }
        server = await asyncio.create_subprocess_exec(WHEELGATE, "serve", env=ENVIRON | settings)
        try:
            async with asyncio.timeout(120):
                for path in ("/healthz", "/", "/status.json", "/metrics"):
                    assert await _status(http, path, server) == 200, path
        finally:
            if server.returncode is None:
                server.send_signal(signal.SIGTERM)
            await server.wait()
        assert server.returncode == 0


async def _status(http, path, server):
    while server.returncode is None:
        try:
            async with http.get(path) as answer:
                return answer.status
        except aiohttp.ClientConnectorError:
            await asyncio.sleep(0.1)
    return None


if __name__ == "__main__":
    assert SITE.is_relative_to(sys.prefix), f"{SITE} is not the installed copy"
    for part in sys.argv[2:]:
        {each.__name__: each for each in (files, job, init, demo, serve)}[part]()
        print(f"   {part}: ok", flush=True)
