"""The command line and HTTP, called as a user calls them."""

import asyncio
import io
import logging
import os
import shlex
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import aiohttp
import structlog

from handlers.cli.main import run
from tests.support.cli import Result

_OURS = ("WHEELGATE_", "GITHUB_", "DATABASE_URL", "HOST", "PORT")


def call(line, environ=()):
    """Run a command line in this process, which is ten times as quick as starting another.

    No server may run in the process meanwhile, or its log would be taken for the output.
    """
    others = {name: value for name, value in os.environ.items() if not name.startswith(_OURS)}
    with (
        _logs_as_they_are(),
        patch.dict(os.environ, others | dict(environ), clear=True),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
    ):
        status = run(shlex.split(line))
    return Result(status, out.getvalue(), err.getvalue())


@contextmanager
def _logs_as_they_are():
    """A command that sets up logging must not leave its stream to the next server."""
    loggers = {each: each.handlers[:] for each in (logging.getLogger(), logging.getLogger("dbos"))}
    config = structlog.get_config()
    try:
        yield
    finally:
        structlog.configure(**config)
        for logger, handlers in loggers.items():
            logger.handlers = handlers


async def call_beside(world, line, **environ):
    """The same in a world's environment, while its GitHub goes on answering."""
    return await asyncio.to_thread(call, line, world.environ | environ)


@dataclass
class Answer:
    status: int
    content_type: str
    text: str


async def fetch(world, path, method="GET", **options):
    url = world.server.url + path
    async with aiohttp.request(method, url, allow_redirects=False, **options) as answer:
        return Answer(answer.status, answer.content_type, await answer.text())
