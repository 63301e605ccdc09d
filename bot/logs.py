"""Logs as JSON lines on standard error: ours, and those of the libraries."""

import logging
import sys

import structlog

_SHARED: list[structlog.typing.Processor] = [
    structlog.contextvars.merge_contextvars,
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
    structlog.processors.format_exc_info,
]

log = structlog.get_logger()


def configure_logs(level: int = logging.INFO) -> None:
    structlog.configure(
        processors=[*_SHARED, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(level),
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
