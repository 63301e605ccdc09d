"""Logging never raises, and background loops outlast any error."""

import asyncio
import subprocess
import sys

import pytest

from bot.work.engine import _every

SCRIPT = """
import logging, os, sys, warnings
from bot.logs import configure_logs, log
configure_logs()
{}
log.bind(a=1).warning("ours")
log.exception("ours", keys={{(1, 2): "cannot be JSON"}})
logging.getLogger("botocore").error("a library's")
logging.getLogger("dbos").error("DBOS's %d", "bad argument")
warnings.warn("a warning")
os._exit(0)
"""


@pytest.mark.parametrize(
    "fault",
    ["read, write = os.pipe(); os.close(read); os.dup2(write, 2)", "sys.stderr.close()"],
    ids=["a broken pipe", "a closed stream"],
)
def test_logging_does_not_raise(fault):
    assert subprocess.run([sys.executable, "-c", SCRIPT.format(fault)], check=False).returncode == 0


@pytest.mark.parametrize("error", [OSError, asyncio.CancelledError])
async def test_a_periodic_task_repeats_after_any_error_until_it_is_cancelled(error):
    calls = asyncio.Queue()

    async def chore():
        calls.put_nowait(None)
        raise error

    loop = asyncio.create_task(_every(0, chore))
    for _ in range(3):
        await asyncio.wait_for(calls.get(), 5)
    loop.cancel()

    assert (await asyncio.wait([loop], timeout=5))[0] == {loop}
