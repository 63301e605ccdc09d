import asyncio
import os
import shlex
import signal
import socket
import sys
from pathlib import Path

import aiohttp
import pytest

from tests.support.examples import ROOT


@pytest.mark.slow
async def test_honcho_starts_the_server_from_an_env_file_and_stops_it(idle_world, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = idle_world.environ | {"HOST": "127.0.0.1", "PORT": str(port)}
    settings["WHEELGATE_PRIVATE_KEY"] = settings["WHEELGATE_PRIVATE_KEY"].replace("\n", "\\n")
    (tmp_path / ".env").write_text("".join(f"{k}={shlex.quote(v)}\n" for k, v in settings.items()))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    honcho = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "honcho", "-d", tmp_path, "-f", ROOT / "Procfile", "start"),
        env=os.environ | {"PATH": path, "HOST": "127.0.0.1"},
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
