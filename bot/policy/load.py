"""Loading and checking a policy."""

from functools import lru_cache
from hashlib import sha256

from bot import document
from bot.policy import limits, onward, references
from bot.policy.model import Policy

DEFAULT_PATH = ".github/wheelgate.toml"


def load_policy(text: str, name: str = DEFAULT_PATH) -> Policy:
    """Parse and check a policy. Raises DocumentError, which holds its problems with their lines."""
    found = _policy_or_problems(text, name)
    if isinstance(found, list):
        raise document.DocumentError(name, found)
    return found


@lru_cache(maxsize=256)
def _policy_or_problems(text: str, name: str) -> Policy | list[document.LineProblem]:
    """Return the policy, or the list of its problems.

    Problems are returned and not raised so that they are cached: the server rereads broken files.
    """
    try:
        document.check_size(text, name)
        values = document.read_toml(text, name)
        document.refuse(text, name, limits.value_faults(values))
        policy = document.validated(Policy, values, text, name)
        document.refuse(text, name, onward.chain_faults(policy))
        policy = onward.with_inherited(policy)
        document.refuse(text, name, limits.size_faults(policy))
        document.refuse(text, name, references.faults(policy))
    except document.DocumentError as error:
        return error.found
    return policy


@lru_cache(maxsize=256)
def load_frozen(text: str, name: str = DEFAULT_PATH) -> Policy:
    """Parse a stored policy that was valid when it was saved.

    Size limits and cross-table checks are skipped, since they may have become stricter.
    """
    values = limits.clamped(document.read_toml(text, name))
    return onward.with_inherited(document.validated(Policy, values, text, name))


def policy_hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()
