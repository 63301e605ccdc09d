"""How a benchmark reports: each figure beside its target, and a miss in the exit status."""

import asyncio
import inspect
import logging
import os
import sys
import tempfile
from pathlib import Path

from bot.logs import configure_logs

_missed = []


def report(figure, target, holds):
    print(f"{'ok    ' if holds else 'MISSED'} {figure} (target: {target})", flush=True)
    if not holds:
        _missed.append(figure)


def note(figure):
    print(f"       {figure}", flush=True)


def keep_bytecode(folder):
    """Let new processes use compiled modules, as they do after an install."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder)


def run(benchmark):
    """Call a function, plain or async, with a scratch folder, and exit."""
    configure_logs(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        result = benchmark(Path(scratch))
        if inspect.iscoroutine(result):
            asyncio.run(result)
    sys.exit(bool(_missed))
