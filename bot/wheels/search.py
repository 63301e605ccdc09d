"""Search keys of released files, shared by `wheelgate why` and the dashboard's search.

A key is a file's name, its SHA-256, `==VERSION` or `PROJECT==VERSION`, each in one spelling.
The database stores their hashes, so a new spelling needs a migration.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version

from bot.errors import BadInput
from bot.wheels.metadata import parse_name
from bot.wheels.pages import Link
from bot.wheels.receipt import ReleasedFile

MAX_QUERY = 2000
_PIN = re.compile(r"(?:([a-z0-9._-]+)(?:\[.*\])? ?== ?|([a-z][a-z0-9._-]*)[ -])?(\S+)")
"""A version, alone or after a project as pip prints it: `torch==2.1`, `torch 2.1`, `torch-2.1`."""


def keys_of(name: str, sha256: str) -> set[str]:
    """Return a file's search keys: its name, hash and version, with and without the local part."""
    keys = {name.lower(), sha256}
    if parsed := parse_name(name):
        for version in (parsed.version, parsed.version.public):
            keys |= {version_key(version), version_key(version, parsed.project)}
    return keys


def version_key(version: Version | str, project: str = "") -> str:
    return f"{project}=={canonicalize_version(version)}"


def matching(key: str, files: Iterable[ReleasedFile]) -> list[ReleasedFile]:
    """Return the files that a search key finds."""
    return [file for file in files if key in keys_of(file.name, file.sha256)]


def key_of(query: str) -> str:
    """Return the key for what a user typed, or pasted from pip's output."""
    words = [word.strip("\"'") for word in query.lower().split()]
    if len(query) > MAX_QUERY:
        raise BadInput(f"A search can have at most {MAX_QUERY} characters.")
    for word in words:
        name = Link(word.replace("\\", "/")).name.removesuffix(".metadata")
        if name.isprintable() and parse_name(name):
            return name
    text = " ".join(words)
    if digest := re.search(r"(?:^|[ :=])([0-9a-f]{64})(?: |$)", text):
        return digest[1]
    if pin := _PIN.fullmatch(Link(text).path):
        project = canonicalize_name(pin[1] or pin[2] or "")
        with suppress(ValueError):
            return version_key(Version(pin[3]), project)
    raise BadInput(
        f"“{query[:80]}” is not a wheel's file name or URL, a version, name==version, "
        "or a SHA-256 of 64 digits."
    )
