"""The aiohttp application keys for the objects that all routes share."""

from aiohttp import web

from bot.work.context import Context
from bot.work.engine import Engine
from bot.work.inbox import Inbox

CONTEXT = web.AppKey("context", Context)
ENGINE = web.AppKey("engine", Engine)
INBOX = web.AppKey("inbox", Inbox)
