"""One thing that `wheelgate doctor` has to say."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["error", "warning", "skipped", "note"]
"""An error stops or endangers a release. `skipped` says that a check could not be made, and a
note says what the policy does."""


@dataclass(frozen=True)
class Finding:
    level: Level
    code: str
    subject: str
    message: str
    remedy: str
