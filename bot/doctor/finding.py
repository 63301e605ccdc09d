"""One thing that `wheelgate doctor` has to say."""

from typing import Literal

from bot.model import Model

Level = Literal["error", "warning", "skipped"]
"""An error stops or endangers a release. `skipped` says that a check could not be made."""


class Finding(Model):
    level: Level
    code: str
    subject: str
    message: str
    remedy: str


def finding(level: Level, code: str, subject: str, message: str, remedy: str) -> Finding:
    return Finding(level=level, code=code, subject=subject, message=message, remedy=remedy)
