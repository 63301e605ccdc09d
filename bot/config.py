"""The server's config file: which repositories it serves, and what each may touch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field, StrictBool

from bot import document
from bot.document import Place, Table
from bot.errors import BadInput, suggest
from bot.files import read_text
from bot.policy.load import load_policy
from bot.policy.model import Policy
from bot.policy.values import RepositorySlug, StoreUrl


class RepositoryConfig(Table):
    policy: str | None = None
    """A file relative to the config. Default: .github/wheelgate.toml in the repository."""
    stores: tuple[StoreUrl, ...] = ()
    """Prefixes that its policy may use."""
    shadow: StrictBool = False
    """Judge and show, but write nothing to GitHub or a store."""

    def allows(self, store: str) -> bool:
        return store.startswith(self.stores)

    def checked_policy(self, text: str, name: str) -> Policy:
        """A policy that is valid and keeps to this repository's stores."""
        policy = load_policy(text, name)
        if faults := list(self._store_faults(policy)):
            raise document.located(text, name, faults)
        return policy

    def _store_faults(self, policy: Policy) -> Iterator[tuple[Place, str]]:
        for name, channel in policy.channels.items():
            for key in ("staging", "release", "known_good"):
                if (store := getattr(channel, key)) and not self.allows(store):
                    message = (
                        f"{store} is not under this repository's `stores` in the server config."
                    )
                    yield ("channels", name, key), message


class ServerConfig(Table):
    version: Literal[1] = 1
    repositories: dict[RepositorySlug, RepositoryConfig] = Field(min_length=1)

    def served(self, name: str) -> str | None:
        """A repository's name as wheelgate keeps it, if it is served. GitHub ignores case."""
        return name.lower() if name.lower() in self.repositories else None

    def choose(self, name: str | None) -> str:
        """The repository that a user means. It may go unsaid if there is only one."""
        if name is None and len(self.repositories) == 1:
            return next(iter(self.repositories))
        if served := self.served(name or ""):
            return served
        fault = f"Repository {name!r} is not served." if name else "Name a --repository."
        raise BadInput(f"{fault} {suggest(name or '', self.repositories)}")


def load_config(path: Path) -> ServerConfig:
    config = document.parse(ServerConfig, read_text(path), str(path))
    repositories = {
        name.lower(): entry.replace(policy=entry.policy and str(path.parent / entry.policy))
        for name, entry in config.repositories.items()
    }
    if len(repositories) < len(config.repositories):
        raise BadInput(f"{path}: two repositories differ only in letter case.")
    return config.replace(repositories=repositories)
