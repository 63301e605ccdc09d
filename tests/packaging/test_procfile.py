import asyncio
import os
import shlex
import signal
import socket
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

import aiohttp
import pytest
from packaging.utils import canonicalize_name

from tests.support.examples import ROOT
from tests.support.installs import Venv


def with_only_the_requirements(root):
    """An environment with the projects of requirements.txt, linked from this one."""
    env, site = Venv.create(root), Path(sysconfig.get_path("purelib"))
    pins = (ROOT / "requirements.txt").read_text().splitlines()
    wanted = {pin.partition("==")[0] for pin in pins}
    installed = (d for d in distributions(path=[str(site)]) if canonicalize_name(d.name) in wanted)
    for name in {file.parts[0] for each in installed for file in each.files} - {".."}:
        (env.site / name).symlink_to(site / name)
    return env


@pytest.mark.slow
async def test_honcho_starts_and_stops_the_server_with_only_the_requirements(idle_world, tmp_path):
    env = with_only_the_requirements(tmp_path / "env")
    for name in ("bot", "handlers", "config"):
        (tmp_path / name).symlink_to(ROOT / name)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = idle_world.environ | {"HOST": "127.0.0.1", "PORT": str(port)}
    settings["WHEELGATE_PRIVATE_KEY"] = settings["WHEELGATE_PRIVATE_KEY"].replace("\n", "\\n")
    (tmp_path / ".env").write_text("".join(f"{k}={shlex.quote(v)}\n" for k, v in settings.items()))
    path = f"{env.root / 'bin'}{os.pathsep}{os.defpath}"
    honcho = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "honcho", "-d", tmp_path, "-f", ROOT / "Procfile", "start"),
        env=os.environ | {"PATH": path, "PYTHONPATH": "", "HOST": "127.0.0.1"},
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(60), aiohttp.ClientSession() as http:
            async for line in honcho.stdout:
                if b"listening" in line:
                    break
            assert (await http.get(f"http://127.0.0.1:{port}/healthz")).status == 200
    finally:
        if honcho.returncode is None:
            honcho.send_signal(signal.SIGTERM)
        printed, _ = await honcho.communicate()

    assert b"web.1 stopped (rc=0)" in printed
