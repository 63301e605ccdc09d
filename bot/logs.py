"""Logs as JSON lines on standard error: ours, and those of the libraries.

Logging never raises. A line that cannot be written, as on a full disk, is lost, and work goes on.
"""

import logging
import sys
from contextlib import suppress
from typing import Any

import structlog

_SHARED: list[structlog.typing.Processor] = [
    structlog.contextvars.merge_contextvars,
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
    structlog.processors.format_exc_info,
]

log = structlog.get_logger()


def configure_logs(level: int = logging.INFO) -> None:
    class Logger(structlog.make_filtering_bound_logger(level)):  # type: ignore[misc]
        def _proxy_to_logger(self, *args: Any, **fields: Any) -> None:
            with suppress(Exception):
                super()._proxy_to_logger(*args, **fields)

    logging.raiseExceptions = False
    structlog.configure(
        processors=[*_SHARED, structlog.processors.JSONRenderer()],
        wrapper_class=Logger,
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(),
            foreign_pre_chain=[*_SHARED, structlog.stdlib.add_logger_name],
        )
    )
    # Below warnings, libraries log whole requests, credentials included.
    handler.setLevel(max(level, logging.WARNING))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    # DBOS would add a handler of its own, for plain text, unless it finds one.
    dbos = logging.getLogger("dbos")
    dbos.handlers, dbos.propagate = [handler], False
