"""Generates the files of `init` for the App: a policy, two workflows and IAM policies."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bot.examples import example
from bot.policy.load import DEFAULT_PATH
from bot.toml_text import toml_key, toml_value
from bot.words import version_placeholder
from handlers.cli.starter import (
    WORKFLOWS,
    Project,
    example_policy,
    example_workflow,
    replace_all,
    toml_lines,
)

IAM = ".github/wheelgate-iam"
IAM_FILES = ("bot", "bucket", "build", "build-trust", "pulls", "pulls-trust")
INSTALLERS = {"pip": "python -m pip", "uv": "uv pip"}
EXAMPLE_REPOSITORY, EXAMPLE_ACCOUNT = "acme/wheels", "111122223333"
_APPLE_GPU = "mps"
_CELL = "fromJSON(inputs.cell)"


@dataclass(frozen=True)
class Region:
    """An AWS region, with its partition and domain. The name is empty if it is not known."""

    name: str = ""
    partition: str = "aws"
    domain: str = "amazonaws.com"

    @property
    def s3_host(self) -> str:
        return ".".join(filter(None, ["s3", self.name, self.domain]))


@dataclass(frozen=True)
class AppStarter(Project):
    """All validated options of `init` for the GitHub App: those of `Project`, and its own."""

    repository: str
    branch: str
    account: str
    bucket: str
    region: Region
    url: str
    families: Sequence[str]
    refs: Sequence[str]
    """The refs that are built each night."""
    pull_requests: bool
    scope: str
    installer: str
    release_days: int | None
    """How many days nightly releases are kept. None keeps them forever."""

    @property
    def releases(self) -> list[str]:
        """The names of the channels that publish releases, each to a bucket folder of its name."""
        return [name for name, refs in (("nightly", self.refs), ("release", self.tags)) if refs]


def app_files(starter: AppStarter) -> dict[str, str]:
    """Return the policy, workflows and IAM policies that `init` writes, as text by file path."""
    iam = [*IAM_FILES, "retention"] if starter.release_days else IAM_FILES
    return {
        DEFAULT_PATH: _policy(starter),
        f"{WORKFLOWS}/wheels.yml": _run_workflow(starter),
        f"{WORKFLOWS}/wheels-cell.yml": _cell_workflow(starter),
        **{f"{IAM}/{name}.json": _iam(starter, name) for name in iam},
    }


def _policy(starter: AppStarter) -> str:
    head, workflow, _ = example_policy(starter, "minimal.toml").strip().split("\n\n")
    tables = [head]
    if starter.families:
        heading = "[families]  # Each with the label of its test runner."
        tables.append("\n".join([heading, *_family_lines(starter)]))
    if starter.tags:
        source = toml_lines({"repository": starter.repository, "refs": starter.tags})
        tables.append(f"[sources.tags]\n{source}")
    tables += [workflow, *_channel_tables(starter)]
    return "\n\n".join(tables) + "\n"


def _family_lines(starter: AppStarter) -> Iterator[str]:
    """Yield the policy's `[families]` lines, which name a test runner for each platform.

    NVIDIA and AMD families get no macOS runner. If that leaves macOS with no family, it gets `mps`.
    """
    platforms_of = {family: list(starter.platforms) for family in starter.families}
    if "macos" in starter.platforms:
        others = [platform for platform in starter.platforms if platform != "macos"]
        platforms_of |= {f: others for f in starter.families if re.match(r"sm_?\d|gfx|cu", f)}
        has_macos = any("macos" in platforms for platforms in platforms_of.values())
        if not has_macos or (_APPLE_GPU in platforms_of and len(platforms_of) > 1):
            platforms_of[_APPLE_GPU] = ["macos"]
    for family, platforms in platforms_of.items():
        if runners := {platform: f"{platform}-{family}" for platform in platforms}:
            yield f"{toml_key(family)}.runners = {toml_value(runners)}"


def _channel_tables(starter: AppStarter) -> Iterator[str]:
    matrix = {"matrix": starter.axes} if starter.axes else {}
    scope = {"scope": starter.scope} if starter.scope != "run" else {}
    shared = {"python": starter.python, **matrix, **scope}
    # Builds for two values of an axis may share a file name, so each value gets its own index.
    index = "-".join(f"{axis}{{{axis}}}" for axis in starter.axes) + "/" * bool(starter.axes)

    def table(name: str, trigger: Mapping[str, Any], staging: str = "staging") -> str:
        keys = {**trigger, **shared, "workflows": ["wheels"]}
        keys["staging"] = f"s3://{starter.bucket}/{staging}/"
        if name in starter.releases:
            keys["release"] = f"s3://{starter.bucket}/{name}/{index}"
            keys["release_url"] = f"{starter.url}/{name}/{index}"
        if name == "nightly" and starter.release_days:
            keys["release_days"] = starter.release_days
        return f"[channels.{name}]\n{toml_lines(keys)}"

    if starter.refs:
        yield table("nightly", {"on": ["schedule"], "schedule": "0 2 * * *", "refs": starter.refs})
    if starter.tags:
        yield table("release", {"on": ["ref"], "sources": ["tags"], "ship_tags": True})
    if starter.pull_requests:
        yield table("pulls", {"on": ["pull_request"], "refs": [starter.branch]}, "pulls")


def _run_workflow(starter: AppStarter) -> str:
    python = "py ${{ matrix.python }}"
    axes = "".join(f" | {axis} ${{{{ matrix.{axis} }}}}" for axis in starter.axes)
    return example("wheels.yml").replace(python, python + axes)


def _cell_workflow(starter: AppStarter) -> str:
    output = version_placeholder(starter.package)
    last, flag = f"  CELL_REF: ${{{{ {_CELL}.ref }}}}\n", '--ref "$CELL_REF"'
    variables = "".join(f"  CELL_{a.upper()}: ${{{{ {_CELL}.{a} }}}}\n" for a in starter.axes)
    flags = "".join(f' \\\n{" " * 12}--axis "{a}=$CELL_{a.upper()}"' for a in starter.axes)
    names = {
        # In an expression, a name after a dot cannot start with a digit.
        ".example_package_version": f"['{output}']" if output[0].isdigit() else f".{output}",
        'MODULE: "example_package"': f'MODULE: "{starter.package.replace("-", "_")}"',
        "example-package": starter.package,
        "https://example-wheels.s3.amazonaws.com": starter.url,
        "example-wheels": starter.bucket,
        last: last + variables,
        flag: flag + flags,
        'INSTALLER: "python -m pip"': f'INSTALLER: "{INSTALLERS[starter.installer]}"',
    }
    if starter.region.name:
        names["#   AWS_REGION            the bucket's region\n"] = ""
        names["${{ vars.AWS_REGION }}"] = starter.region.name
    return example_workflow(starter, "wheels-cell.yml", _CELL, names)


def _iam(starter: AppStarter, name: str) -> str:
    """Return the example IAM policy `name`, filled in for the project's bucket and channels.

    The `retention` policy covers only the nightly channel's folder.
    """
    folders = ["nightly"] if name == "retention" else starter.releases
    owner, _, project = starter.repository.partition("/")
    document = json.loads(example(f"iam/{name}.json"))
    for statement in document["Statement"]:
        if given := statement.get("Resource"):
            resources = [given] if isinstance(given, str) else given
            mine = (r.replace("/nightly/", f"/{to}/") for r in resources for to in folders)
            statement["Resource"] = list(dict.fromkeys(mine))
    names = {
        "example-wheels": starter.bucket,
        "arn:aws:": f"arn:{starter.region.partition}:",
        EXAMPLE_ACCOUNT: starter.account,
        f"/{EXAMPLE_REPOSITORY}/": f"/{starter.repository.lower()}/",
        f":{EXAMPLE_REPOSITORY}:": f":{starter.repository}:",
        ":acme@*/wheels@*:": f":{owner}@*/{project}@*:",
        "refs/heads/main": f"refs/heads/{starter.branch}",
    }
    return replace_all(json.dumps(document, indent=2), names) + "\n"
