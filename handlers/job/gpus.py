"""Detects a runner's GPUs with `nvidia-smi` and `rocminfo`."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from handlers.job.actions import warn

TIMEOUT_SECONDS = 10
MAX_GPUS = 64


def parse_nvidia_smi(text: str) -> Iterator[str]:
    for name, major, minor in re.findall(r"(?m)^(.+), ([0-9]+)\.([0-9]+) *$", text):
        yield f"{name} (sm{major}{minor})"


def parse_rocminfo(text: str) -> Iterator[str]:
    for agent in re.split(r"(?m)^Agent [0-9]+ *$", text)[1:]:
        # An agent's own name comes before those of its instruction sets.
        fields = dict(reversed(re.findall(r"(?m)^ +([\w ]+): *(.*?) *$", agent)))
        if fields.get("Device Type") == "GPU":
            yield f"{fields.get('Marketing Name') or 'AMD GPU'} ({fields.get('Name')})"


_TOOLS = {
    "nvidia-smi": (["--query-gpu=name,compute_cap", "--format=csv,noheader"], parse_nvidia_smi),
    "rocminfo": ([], parse_rocminfo),
}


class GpuQuery:
    """Runs `nvidia-smi` and `rocminfo` in the background, since they can take seconds."""

    def __init__(self, python: str, scratch: Path) -> None:
        self._scratch, self._deadline = scratch, time.monotonic() + TIMEOUT_SECONDS
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        # ROCm's wheels put rocminfo beside the environment's Python.
        path = os.pathsep.join([*os.get_exec_path(), str(Path(python).parent)])
        for tool, (arguments, _) in _TOOLS.items():
            if program := shutil.which(tool, path=path):
                with suppress(OSError), (scratch / tool).open("wb") as output:
                    self._running[tool] = subprocess.Popen(
                        [program, *arguments],
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=subprocess.DEVNULL,
                    )

    def result(self, *, wait: bool) -> tuple[str, ...]:
        """Return the name of each GPU found. Kill a query that has not finished in time."""
        gpus: list[str] = []
        for tool, process in self._running.items():
            try:
                process.wait(self._deadline - time.monotonic() if wait else 0)
            except subprocess.TimeoutExpired:
                process.kill()  # One that hangs in the driver may never end, so do not wait.
                warn(f"{tool} did not answer, so its GPUs are not on record.")
                continue
            with suppress(OSError):  # The tests may have cleared the scratch folder.
                text = (self._scratch / tool).read_text(encoding="utf-8", errors="replace")
                gpus += _TOOLS[tool][1](text)
        return tuple(gpu[:200] for gpu in gpus[:MAX_GPUS])
