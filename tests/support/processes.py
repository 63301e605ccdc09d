"""Spares pip and wheelgate their imports, which take far longer than their work in a test.

A `python -m` of one of them, with its output piped, is started from a fork server. It is still a
process of its own. `pytest --no-fork-server` starts a new interpreter each time.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("fork_server.py")
SERVER_FOR = {"pip": "pip", "handlers.cli": "wheelgate", "bot.pulls.trial": "wheelgate"}
SOCKETS = "WHEELGATE_TEST_FORK_SERVERS"
"""The variable that tells pytest's workers where the servers listen."""

_scripts_may_fork = False


@pytest.fixture
def preloaded_scripts(monkeypatch):
    """Fork this test's `python -c` too. Not for a script that looks at what is imported."""
    monkeypatch.setitem(globals(), "_scripts_may_fork", True)


def pytest_addoption(parser):
    parser.addoption(
        "--no-fork-server", action="store_true", help="Start each Python process afresh."
    )


def pytest_configure(config):
    if config.option.no_fork_server:
        return
    stack = ExitStack()
    config.add_cleanup(stack.close)
    patch = stack.enter_context(pytest.MonkeyPatch.context())
    if not hasattr(config, "workerinput"):
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="fork-"))
        patch.setenv(SOCKETS, folder)
        for name in set(SERVER_FOR.values()):
            stack.enter_context(_serving(Path(folder, name), config.rootpath))
    patch.setattr(subprocess.Popen, "__init__", _forking(Path(os.environ[SOCKETS])))


@contextmanager
def _serving(address, root):
    with socket.socket(socket.AF_UNIX) as door:
        door.bind(str(address))
        door.listen(128)
        command = [sys.executable, SCRIPT, "serve", str(door.fileno()), address.name]
        server = subprocess.Popen(
            command,
            cwd=root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,  # So that a fork buffers its output as it would for a pipe.
            pass_fds=[door.fileno()],
            start_new_session=True,
        )
    with server:
        yield


def _forking(sockets):
    start, settings = subprocess.Popen.__init__, _python_settings(os.environ)

    def init(process, args, *more, **options):
        if (
            (server := _server_for(args))
            and options.get("stdout") == subprocess.PIPE
            and _python_settings(options.get("env") or os.environ) == settings
        ):
            args = [sys.executable, "-IS", SCRIPT, "run", sockets / server, *args[1:]]
        start(process, args, *more, **options)

    return init


def _server_for(command):
    match command:
        case [sys.executable, "-m", module, *_]:
            return SERVER_FOR.get(module)
        case [sys.executable, "-c", _, *_] if _scripts_may_fork:
            return "wheelgate"
    return None


def _python_settings(environ):
    """An interpreter reads these as it starts, so a fork cannot have others."""
    read_once = ("PYTHON", "LANG", "LC_", "TZ")
    return {name: value for name, value in environ.items() if name.startswith(read_once)}
