"""What the routes share."""

from aiohttp import web

from bot.db.inbox import Inbox
from bot.flows.context import Context
from bot.flows.engine import Engine

CONTEXT = web.AppKey("context", Context)
ENGINE = web.AppKey("engine", Engine)
INBOX = web.AppKey("inbox", Inbox)
