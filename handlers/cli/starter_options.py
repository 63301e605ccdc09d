"""Validates the options of `init`. Each function returns the parsed value or raises BadInput."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from packaging.version import InvalidVersion, Version

from bot.errors import BadInput
from bot.policy.patterns import placeholders
from bot.policy.plan import pick
from bot.policy.values import check_name
from bot.words import split_names
from handlers.cli.options import chosen_axes
from handlers.cli.starter_app import Region

_URL = r"https?://[\w.:-]+(/[\w.~%+/-]*)?"
_SHAPES = {
    "--package": (r"[^\W_]([\w.-]*[^\W_])?", "a project's name"),
    "--action": (
        r"[\w.-]+/[\w.-]+@[0-9a-f]{40}",
        "OWNER/wheelgate@COMMIT with a full SHA, since a tag can be moved",
    ),
    "--account": (r"[0-9]{12}", "the 12 digits of an AWS account"),
    "--bucket": (r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", "a bucket's name such as acme-wheels"),
    "--url": (_URL, "an address like https://wheels.example.com"),
    "--tags": (r"([\w.+/*-]|\{version\})+", 'a pattern like "v{version}" or "v*"'),
}


def well_formed(flag: str, value: str) -> str:
    pattern, shape = _SHAPES[flag]
    if not re.fullmatch(pattern, value, re.ASCII):
        raise BadInput(f"{flag} takes {shape}, not {value[:120]!r}.")
    return value


def unique(check: Callable[[str], str], values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(check, values)))


def one_of(kind: str, name: str, known: Iterable[str]) -> str:
    return pick(kind, name, {choice: choice for choice in known})


def region(name: str) -> Region:
    from botocore.loaders import Loader  # Only here: it would slow every command's start.

    for partition in Loader().load_data("partitions")["partitions"]:
        if re.fullmatch(partition["regionRegex"], name, re.ASCII):
            return Region(name, partition["id"], partition["outputs"]["dnsSuffix"])
    raise BadInput(f"--region takes an AWS region such as eu-north-1, not {name[:80]!r}.")


def url(url: str | None, bucket: str, region: Region) -> str:
    if url is None and "." in bucket:
        raise BadInput(f"AWS's certificate covers no name with a dot, as {bucket}. Give --url.")
    return well_formed("--url", url or f"https://{bucket}.{region.s3_host}").rstrip("/")


def families(families: str) -> list[str]:
    if names := unique(check_name, split_names(families)):
        return names
    raise BadInput('--families names no family. Write it like "A;B".')


def axes(assignments: Iterable[str] | None) -> dict[str, list[str]]:
    axes = chosen_axes(assignments)
    for name in axes:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise BadInput(f"--axis takes a name in lower case, such as cuda, not {name[:80]!r}.")
        if name in ("platform", "python", "ref"):
            raise BadInput(f"Every matrix has the axis {name}. Give its values with --{name}.")
    return {name: unique(check_name, values) for name, values in axes.items()}


def torch(version: str | None, axes: Mapping[str, Sequence[str]]) -> str | None:
    if version is not None and "torch" in axes:
        raise BadInput("Give either --torch or --axis torch=A,B, not both.")
    for text in axes.get("torch", [] if version is None else [version]):
        try:
            Version(check_name(text))
        except (InvalidVersion, BadInput):
            raise BadInput(f"{text[:80]!r} is not a version of torch, such as 2.8.0.") from None
    return version


def torch_indexes(
    given: Iterable[str], platforms: Sequence[str], axes: Collection[str]
) -> dict[str, str]:
    indexes: dict[str, str] = {}
    for text in given:
        platform, _, url = text.rpartition("=")
        if not re.fullmatch(_URL, re.sub(r"\{\w+\}", "x", url), re.ASCII) or "/" in platform:
            raise BadInput(
                "--torch-index takes an address like https://wheels.example.com/cu{cuda}, "
                f"not {text[:80]!r}."
            )
        for name in placeholders(url):
            if name not in axes:
                raise BadInput(f"--torch-index holds {{{name}}}. Give --axis {name}=A,B too.")
        if platform:
            one_of("platform of this matrix", platform, platforms)
        if indexes.setdefault(platform, url) != url:
            raise BadInput(f"--torch-index names two indexes for {platform or 'every platform'}.")
    return indexes
