"""The environment."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bot.config import ServerConfig, load_config
from bot.errors import BadInput
from bot.files import read_text

GITHUB_URL = "https://api.github.com"


@dataclass(frozen=True)
class Settings:
    """Each part is read when it is asked for, so a command needs only what it uses."""

    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)

    def _get(self, name: str, default: str = "") -> str:
        return self.environ.get(name, "").strip() or default

    def _need(self, name: str, meaning: str) -> str:
        if value := self._get(name):
            return value
        raise BadInput(f"{name} is not set. Set it to {meaning}.")

    def _number(self, name: str, default: int, valid: range) -> int:
        text = self._get(name, str(default))
        if not (text.isascii() and text.isdigit() and int(text) in valid):
            raise BadInput(f"{name} must be a number from {valid[0]} to {valid[-1]}, not {text!r}.")
        return int(text)

    def config(self) -> ServerConfig:
        return load_config(Path(self._need("WHEELGATE_CONFIG", "the server config's path")))

    @property
    def app_id(self) -> str:
        return self._need("WHEELGATE_APP_ID", "the GitHub App's id")

    @property
    def private_key(self) -> str:
        if path := self._get("WHEELGATE_PRIVATE_KEY_FILE"):
            if "PRIVATE KEY" in path:
                raise BadInput(
                    "WHEELGATE_PRIVATE_KEY_FILE holds a key, not a path. "
                    "Put it in WHEELGATE_PRIVATE_KEY."
                )
            return read_text(Path(path))
        key = self._need("WHEELGATE_PRIVATE_KEY", "the App's PEM key, or set ..._KEY_FILE")
        return key.replace("\\n", "\n")

    @property
    def webhook_secrets(self) -> list[str]:
        """The secret, and during a rotation the one before it."""
        current = self._need("WHEELGATE_WEBHOOK_SECRET", "the App's webhook secret")
        return [each for each in (current, self._get("WHEELGATE_WEBHOOK_SECRET_OLD")) if each]

    @property
    def github_url(self) -> str:
        url = self._get("WHEELGATE_GITHUB_URL", GITHUB_URL).rstrip("/")
        # A password in it would be in every message that names it.
        if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w./-]*)?", url):
            raise BadInput(f"WHEELGATE_GITHUB_URL must be an API root such as {GITHUB_URL}.")
        return url

    @property
    def database_url(self) -> str:
        return self._get("DATABASE_URL", "sqlite:///wheelgate.sqlite")

    @property
    def dashboard_token(self) -> str | None:
        return self._get("WHEELGATE_DASHBOARD_TOKEN") or None

    @property
    def lease_seconds(self) -> int:
        """How long a replica may be silent before another takes over its work."""
        return self._number("WHEELGATE_LEASE_SECONDS", 30, range(2, 3601))

    @property
    def sweep_seconds(self) -> int:
        """How often to look for what webhooks did not tell."""
        return self._number("WHEELGATE_SWEEP_SECONDS", 300, range(1, 86401))

    @property
    def host(self) -> str:
        return self._get("HOST", "127.0.0.1")

    @property
    def port(self) -> int:
        return self._number("PORT", 8080, range(65536))
