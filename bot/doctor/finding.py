"""The type of the errors, warnings and notes that `wheelgate doctor` reports."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["error", "warning", "skipped", "note"]
"""The severity of a finding.

An `error` stops or endangers a release, `skipped` means that a check could not be made, and a
`note` describes what the policy does.
"""


@dataclass(frozen=True)
class Finding:
    level: Level
    code: str
    subject: str
    message: str
    remedy: str
