"""From a policy's text to a checked policy."""

from functools import lru_cache
from hashlib import sha256

from bot import document
from bot.policy import onward, references
from bot.policy.model import Policy

DEFAULT_PATH = ".github/wheelgate.toml"


@lru_cache(maxsize=256)
def load_policy(text: str, name: str = DEFAULT_PATH) -> Policy:
    """Parse and check a policy. Raises DocumentError, which holds every problem with its line."""
    policy = document.parse(Policy, text, name)
    if not (faults := list(onward.path_faults(policy))):
        policy = onward.with_inherited(policy)
        faults = list(references.faults(policy))
    if faults:
        raise document.located(text, name, faults)
    return policy


def policy_hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()
