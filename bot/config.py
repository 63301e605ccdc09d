"""The server's config file: its repositories, their stores, and notification receivers."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, StrictBool, model_validator

from bot import document
from bot.document import KeyPath, Table
from bot.errors import BadInput, suggest
from bot.files import read_text
from bot.policy.load import load_frozen, load_policy
from bot.policy.model import Policy
from bot.policy.values import Name, RepositorySlug, StoreUrl

EventType = Literal["released", "yanked", "held", "blocked", "stale"]
MAX_RECEIVERS = 8
"""The limit on receivers. It is half of a server's workers, so hung receivers leave some free."""


class RepositoryConfig(Table):
    policy: str | None = None
    """A policy file, relative to the config. Default: the repository's .github/wheelgate.toml."""
    stores: tuple[StoreUrl, ...] = ()
    """The URL prefixes of the stores that the repository's policy may use."""
    shadow: StrictBool = False
    """Shadow mode: judge runs and show the results, but write nothing to GitHub or a store."""

    def allows(self, store: str) -> bool:
        return store.startswith(self.stores)

    def checked_policy(self, text: str, name: str, *, frozen: bool = False) -> Policy:
        """Load a policy, and refuse it if it names a store outside this repository's `stores`."""
        policy = (load_frozen if frozen else load_policy)(text, name)
        document.refuse(text, name, self._store_faults(policy))
        return policy

    def _store_faults(self, policy: Policy) -> Iterator[tuple[KeyPath, str]]:
        for name, channel in policy.channels.items():
            for key in ("staging", "release", "known_good"):
                if (store := getattr(channel, key)) and not self.allows(store):
                    fault = f"{store} is not under this repository's `stores` in the server config."
                    yield ("channels", name, key), fault


def _check_variable(name: str) -> str:
    # The value is not quoted, since the likely mistake is the URL or the secret itself.
    if not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
        raise ValueError("must be the name of an environment variable, such as OPS_URL.")
    return name


VariableName = Annotated[str, AfterValidator(_check_variable)]


class ReceiverConfig(Table):
    kind: Literal["webhook", "slack"]
    url_env: VariableName
    """The environment variable that holds the receiver's URL."""
    secret_env: VariableName | None = None
    """The environment variable that holds a webhook's secret."""
    events: tuple[EventType, ...] = get_args(EventType)
    repositories: tuple[RepositorySlug, ...] | None = None
    """The repositories whose events the receiver gets. Default: all."""
    channels: tuple[Name, ...] | None = None
    """The channels whose events the receiver gets. Default: all."""

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        if self.kind == "webhook" and not self.secret_env:
            raise ValueError("a webhook needs secret_env, since each request is signed.")
        if self.kind == "slack" and self.secret_env:
            raise ValueError("Slack takes no secret. Delete secret_env.")
        return self

    def wants(self, event: EventType, repository: str, channel: str) -> bool:
        return (
            event in self.events
            and (self.repositories is None or repository in map(str.lower, self.repositories))
            and (self.channels is None or channel in self.channels)
        )


class ServerConfig(Table):
    version: Literal[1] = 1
    repositories: dict[RepositorySlug, RepositoryConfig] = Field(min_length=1)
    receivers: dict[Name, ReceiverConfig] = Field(default={}, max_length=MAX_RECEIVERS)

    def served(self, name: str) -> str | None:
        """Return a served repository's name in lower case, or None if it is not served."""
        return name.lower() if name.lower() in self.repositories else None

    def choose(self, name: str | None) -> str:
        """Return the repository that `--repository` names, or by default the only one served."""
        if name is None and len(self.repositories) == 1:
            return next(iter(self.repositories))
        if served := self.served(name or ""):
            return served
        fault = f"Repository {name!r} is not served." if name else "Name a --repository."
        raise BadInput(f"{fault} {suggest(name or '', self.repositories)}")


def load_config(path: Path) -> ServerConfig:
    config = document.parse(ServerConfig, text := read_text(path), str(path))
    repositories = {
        name.lower(): entry.replace(policy=entry.policy and str(path.parent / entry.policy))
        for name, entry in config.repositories.items()
    }
    if len(repositories) < len(config.repositories):
        raise BadInput(f"{path}: two repositories differ only in letter case.")
    faults = (
        (("receivers", key, "repositories"), f"{slug} is not served. {suggest(slug, repositories)}")
        for key, receiver in config.receivers.items()
        for slug in receiver.repositories or ()
        if slug.lower() not in repositories
    )
    document.refuse(text, str(path), faults)
    return config.replace(repositories=repositories)
