"""Settings from environment variables."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bot.config import ServerConfig, load_config
from bot.errors import BadInput
from bot.files import read_text

GITHUB_URL = "https://api.github.com"


@dataclass(frozen=True)
class Settings:
    """Settings from the environment. Each is read on use, so a command needs only those it uses."""

    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)

    def _get(self, name: str, default: str = "") -> str:
        return self.environ.get(name, "").strip() or default

    def need(self, name: str, meaning: str) -> str:
        if value := self._get(name):
            return value
        raise BadInput(f"{name} is not set. Set it to {meaning}.")

    def _number(self, name: str, default: int, valid: range) -> int:
        text = self._get(name, str(default))
        if not (text.isascii() and text.isdigit() and int(text) in valid):
            raise BadInput(f"{name} must be a number from {valid[0]} to {valid[-1]}, not {text!r}.")
        return int(text)

    def config(self) -> ServerConfig:
        return load_config(Path(self.need("WHEELGATE_CONFIG", "the server config's path")))

    @property
    def app_id(self) -> str:
        return self.need("WHEELGATE_APP_ID", "the GitHub App's id")

    @property
    def private_key(self) -> str:
        name = "WHEELGATE_PRIVATE_KEY"
        return self._pem(name) or self.need(name, "the App's PEM key, or set ..._KEY_FILE")

    @property
    def has_signing_key(self) -> bool:
        return bool(self._get("WHEELGATE_SIGNING_KEY") or self._get("WHEELGATE_SIGNING_KEY_FILE"))

    @property
    def signing_key(self) -> str | None:
        return self._pem("WHEELGATE_SIGNING_KEY") if self.has_signing_key else None

    def _pem(self, name: str) -> str:
        """Read a PEM key from the file that NAME_FILE names, or else from the variable NAME."""
        if not (path := self._get(f"{name}_FILE")):
            return self._get(name).replace("\\n", "\n")
        # An error names the path, so that must not be a key, with or without its first line.
        is_base64 = re.fullmatch(r"(M[A-Za-z0-9+/]{63}|LS0t)[A-Za-z0-9+/=\s\\]*", path)
        if "PRIVATE KEY" in path or is_base64:
            raise BadInput(f"{name}_FILE holds a key, not a path. Put it in {name}.")
        return read_text(Path(path))

    @cached_property
    def webhook_secrets(self) -> list[str]:
        """The webhook secret and, during a rotation, the previous one."""
        current = self.need("WHEELGATE_WEBHOOK_SECRET", "the App's webhook secret")
        return [secret for secret in (current, self._get("WHEELGATE_WEBHOOK_SECRET_OLD")) if secret]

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
        """The interval of the sweep, which polls for changes whose webhooks were missed."""
        return self._number("WHEELGATE_SWEEP_SECONDS", 300, range(1, 86401))

    @property
    def host(self) -> str:
        return self._get("HOST", "127.0.0.1")

    @property
    def port(self) -> int:
        return self._number("PORT", 8080, range(65536))
