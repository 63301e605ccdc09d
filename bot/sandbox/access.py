"""Authentication of API calls: the App's JWT, installation tokens and user tokens."""

import functools
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from bot.sandbox.refusal import Refusal

TOKEN_SECONDS = 3600
JWT_SECONDS = 600
LEVELS = {"none": 0, "read": 1, "write": 2, "admin": 3}


@functools.cache
def _key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def private_key() -> str:
    pem = _key().private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    return pem.decode()


def grants(permissions: dict[str, str], need: str) -> bool:
    """Tell if `permissions` grant `need`, such as "checks:write" or "issues|pull_requests:read"."""
    names, level = need.split(":")
    return any(LEVELS[permissions.get(name, "none")] >= LEVELS[level] for name in names.split("|"))


@dataclass
class Caller:
    """The sender of an API request, as identified by its Authorization header."""

    kind: Literal["anonymous", "app", "installation", "user"]
    login: str = ""
    token: str = ""
    installation_id: int | None = None
    permissions: dict[str, str] = field(default_factory=dict)
    expires_at: float = float("inf")


class Tokens:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._callers: dict[str, Caller] = {}

    def issue(self, caller: Caller, prefix: str) -> str:
        caller.token = prefix + secrets.token_urlsafe(48)
        self._callers[caller.token] = caller
        return caller.token

    def expire(self) -> None:
        """Expire all installation tokens issued so far, so that calls with them get a 401."""
        self._callers = {
            token: caller for token, caller in self._callers.items() if caller.kind == "user"
        }

    def identify(self, authorization: str | None, app_id: int) -> Caller:
        if authorization is None:
            return Caller("anonymous")
        scheme, _, token = authorization.partition(" ")
        caller = self._callers.get(token)
        if scheme.lower() in ("bearer", "token") and caller and self._clock() < caller.expires_at:
            return caller
        if scheme.lower() == "bearer" and token.count(".") == 2:
            _check_jwt(token, app_id)
            return Caller("app", token=token)
        raise Refusal(401, "Bad credentials")


def _check_jwt(token: str, app_id: int) -> None:
    """Refuse an invalid App JWT. Expiry goes by real time, not by the sandbox's clock."""
    try:
        claims = jwt.decode(
            token,
            _key().public_key(),
            algorithms=["RS256"],
            options={"require": ["iat", "exp", "iss"]},
        )
    except jwt.InvalidTokenError as error:
        raise Refusal(401, "A JSON web token could not be decoded") from error
    if str(claims["iss"]) != str(app_id):
        raise Refusal(401, "'Issuer' claim ('iss') does not name this App")
    if claims["exp"] > time.time() + JWT_SECONDS:
        raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")
