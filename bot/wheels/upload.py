"""What a manifest and evidence both start with."""

from typing import Literal

from bot.model import Model


class Upload(Model):
    """An artifact tells nothing of its job, so its content names the run and the cell."""

    schema_version: Literal[1] = 1
    repository: str
    run_id: int
    run_attempt: int
    platform: str
    python: str
    ref: str
