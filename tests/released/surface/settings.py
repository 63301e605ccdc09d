"""What the commands make of each environment variable, and of each key of the server's config."""

import signal
import socket
from contextlib import chdir

from bot.sandbox import GitHub
from tests.released import saved
from tests.released.calls import call

CONFIG = 'version = 1\n[repositories."acme/wheels"]\n'


def answer(folder, case):
    """The exit status and the error of one case of surface/settings.json.

    Its `environ` changes a valid environment, in which null unsets a variable. Its `config` is
    added to the one repository of the server's config. {port} is a port that is taken.
    """
    key = GitHub().private_key
    files = {
        "server.toml": CONFIG + case.get("config", ""),
        "policy.toml": saved.read_text("uploads/policy.toml"),
        "key.pem": key,
        "notes.txt": "This is no database. " * 100,
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with socket.create_server(("127.0.0.1", 0)) as taken, chdir(folder):
        port = str(taken.getsockname()[1])
        environ = {
            "WHEELGATE_CONFIG": "server.toml",
            "WHEELGATE_APP_ID": "4242",
            "WHEELGATE_PRIVATE_KEY": key,
            "WHEELGATE_WEBHOOK_SECRET": "secret",
            "WHEELGATE_GITHUB_URL": "http://127.0.0.1:{port}",
            "DATABASE_URL": "sqlite:///notes.txt",
            "PORT": "0",
            "GITHUB_REPOSITORY": "acme/wheels",
            "GITHUB_RUN_ID": "4711",
            "GITHUB_RUN_ATTEMPT": "1",
        } | case.get("environ", {})
        values = {"{port}": port, "{key on one line}": key.replace("\n", "\\n")}
        environ = {k: saved.replace_all(v, values) for k, v in environ.items() if v is not None}
        try:
            result = call(case.get("call", "serve"), environ)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return result.status, result.err.replace(port, "{port}")
