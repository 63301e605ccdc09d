"""Real server processes beside a rig's sandbox. Run as a module, it is one on a shared clock."""

import asyncio
import json
import mmap
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class SharedClock:
    """A clock that several processes read from one file. It runs fast, and can be put forward."""

    def __init__(self, path, speed=None):
        self.path = Path(path)
        if speed:
            self.path.write_bytes(bytes(24))
        with self.path.open("r+b") as file:
            self._state = memoryview(mmap.mmap(file.fileno(), 24)).cast("d")
        if speed:
            self._state[0], self._state[1] = time.time(), speed

    def __call__(self):
        start, speed, offset = self._state
        return start + (time.time() - start) * speed + offset

    def advance(self, seconds):
        self._state[2] += seconds


class ServerProcess:
    """`wheelgate serve` on a port that stays its own across restarts."""

    def __init__(self, rig, *, command=None, **environ):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = rig.root / f"server-{self.port}.log"
        self._environ = os.environ | rig.environ | environ | {"PORT": str(self.port)}
        self._command = command or ["-m", "handlers.cli", "serve"]
        if isinstance(rig.clock, SharedClock):
            self._command = ["-m", "tests.support.servers", rig.clock.path]
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self._log.open("a") as log:
            command = [sys.executable, *self._command]
            self.process = subprocess.Popen(
                command, env=self._environ, cwd=ROOT, stdout=log, stderr=log
            )

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def listening(self):
        async def answers():
            assert self.process.poll() is None, f"The server exited: {self.output[-2000:]}"
            try:
                _, writer = await asyncio.open_connection("127.0.0.1", self.port)
            except OSError:
                return False
            writer.close()
            return True

        await until(answers, 120)
        return self

    async def exited(self, patience=30):
        await until(lambda: self.process.poll() is not None, patience)
        return self.process.returncode

    @property
    def output(self):
        return self._log.read_text()

    @property
    def logs(self):
        return [json.loads(line) for line in self.output.splitlines()]

    @property
    def memory_mb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024 / 1e6

    @property
    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def until(condition, patience=60, pause=0.05):
    """Wait for a function, plain or async, to give something true, and return that."""
    deadline = time.monotonic() + patience
    while True:
        result = condition()
        if result := await result if asyncio.iscoroutine(result) else result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} did not hold within {patience} s")
        await asyncio.sleep(pause)


if __name__ == "__main__":
    from bot.settings import Settings
    from handlers.cli.serve import serve_until_stopped

    serve_until_stopped(Settings(), SharedClock(sys.argv[1]))
