"""What a manifest and evidence both start with."""

from typing import Literal

from bot.model import ByName, Model


class Upload(Model):
    """The run and cell that an artifact is from. GitHub does not say which job uploaded it."""

    schema_version: Literal[1] = 1
    repository: str
    run_id: int
    run_attempt: int
    platform: str
    python: str
    ref: str
    axes: ByName[str] = {}
    """The values of `--axis`: the cell's further axes and, in evidence, the keys of its leg."""
