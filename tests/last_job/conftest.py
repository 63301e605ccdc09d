import asyncio
import time

import pytest

from bot.sandbox import GitHub
from bot.sandbox.clock import Clock
from tests.support.last_job import GatedRun


@pytest.fixture
async def new_run(tmp_path):
    async with GitHub(Clock(time.time() - 300)) as github:
        yield lambda *files, **run: GatedRun(github, tmp_path, *files, **run)


@pytest.fixture
def gate(wheelgate, monkeypatch):
    """Runs the gate's job. It waits for `patience` seconds, and `environ` changes its variables."""

    async def call(run, *flags, patience=0, **environ):
        monkeypatch.setattr("handlers.cli.gate.PATIENCE", patience)
        monkeypatch.setattr("handlers.cli.gate.FIRST_PAUSE", 0.02)
        for name, value in (run.start_gate() | environ).items():
            monkeypatch.setenv(name, value)
        done = await asyncio.to_thread(wheelgate, *run.command, *flags)
        assert not list(run.root.glob(".wheelgate-*"))
        assert (done.status == 0) == (run.root / "dist.receipt.json").exists(), done
        return done

    return call
