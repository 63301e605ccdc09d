"""The files that `init` writes: the examples of config/, with a project's own names and matrix."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bot.doctor.action import UNSET_ACTION
from bot.examples import example
from bot.policy.load import DEFAULT_PATH
from bot.policy.patterns import fill, placeholders
from bot.words import version_placeholder

WORKFLOWS, IAM = ".github/workflows", ".github/wheelgate-iam"
IAM_FILES = ("bot", "bucket", "build", "build-trust", "pulls", "pulls-trust")
PLATFORMS = ("linux", "linux-aarch64", "windows", "macos")
"""Those for which the example workflow knows a machine to build on."""
INSTALLERS = {"pip": "python -m pip", "uv": "uv pip"}
EXAMPLE_REPOSITORY, EXAMPLE_ACCOUNT = "acme/wheels", "111122223333"
_APPLE_GPU = "mps"


@dataclass(frozen=True)
class Region:
    """Where a bucket is in AWS. The name is empty if it is not known."""

    name: str = ""
    partition: str = "aws"
    domain: str = "amazonaws.com"

    @property
    def s3_host(self) -> str:
        return ".".join(filter(None, ["s3", self.name, self.domain]))


@dataclass(frozen=True)
class Starter:
    """The choices behind a starter. Each value is already checked."""

    package: str
    action: str
    """Where wheelgate's Action is, as OWNER/NAME@COMMIT."""
    repository: str
    branch: str
    account: str
    bucket: str
    region: Region
    url: str
    families: Sequence[str]
    platforms: Sequence[str]
    python: Sequence[str]
    axes: Mapping[str, Sequence[str]]
    refs: Sequence[str]
    """Built each night."""
    tags: Sequence[str]
    pull_requests: bool
    scope: str
    installer: str
    torch: str | None
    torch_indexes: Mapping[str, str]
    """By platform. The key "" stands for every other."""
    tests: str
    release_days: int | None = None
    """For how long nightlies are kept."""

    @property
    def releases(self) -> list[str]:
        """The channels that ship. Each has the bucket's folder of its name."""
        return [name for name, refs in (("nightly", self.refs), ("release", self.tags)) if refs]


def starter_files(starter: Starter) -> dict[str, str]:
    """Each file's text by its path in the checkout."""
    retention = {f"{IAM}/retention.json": _example(starter, "iam/retention.json")}
    return {
        DEFAULT_PATH: _policy(starter),
        f"{WORKFLOWS}/wheels.yml": _run_workflow(starter),
        f"{WORKFLOWS}/wheels-cell.yml": _cell_workflow(starter),
        **{f"{IAM}/{name}.json": _iam(starter, name) for name in IAM_FILES},
        **(retention if starter.release_days else {}),
    }


def _policy(starter: Starter) -> str:
    head, workflow, _ = _example(starter, "minimal.toml").strip().split("\n\n")
    tables = [head]
    if starter.families:
        heading = "[families]  # Each with the label of its test runner."
        tables.append("\n".join([heading, *_family_lines(starter)]))
    if starter.tags:
        source = f"repository = {_toml(starter.repository)}\nrefs = {_toml(starter.tags)}"
        tables.append(f"[sources.tags]\n{source}")
    tables += [_workflow_table(starter, workflow), *_channel_tables(starter)]
    return "\n\n".join(tables) + "\n"


def _family_lines(starter: Starter) -> Iterator[str]:
    """A Mac has no NVIDIA or AMD GPU. If no family is left for it, it gets Apple's."""
    platforms_of = {family: list(starter.platforms) for family in starter.families}
    if "macos" in starter.platforms:
        others = [each for each in starter.platforms if each != "macos"]
        platforms_of |= {f: others for f in starter.families if re.match(r"sm_?\d|gfx|cu", f)}
        if _APPLE_GPU in platforms_of and len(platforms_of) > 1:
            platforms_of[_APPLE_GPU] = ["macos"]
        if not any("macos" in each for each in platforms_of.values()):
            platforms_of[_APPLE_GPU] = ["macos"]
    for family, platforms in platforms_of.items():
        if runners := {platform: f"{platform}-{family}" for platform in platforms}:
            yield f"{_key(family)}.runners = {_toml(runners)}"


def _workflow_table(starter: Starter, table: str) -> str:
    table = _with_keys(table, "platforms", platforms=starter.platforms)
    if indexes := list(dict.fromkeys(starter.torch_indexes.values())):
        # A platform without an index of its own takes torch from the usual one.
        everywhere = all({"", each} & set(starter.torch_indexes) for each in starter.platforms)
        kept = {} if everywhere else {"external": ["torch"]}
        table = _with_keys(table, "external", **kept, pins_from=indexes)
    return table


def _channel_tables(starter: Starter) -> Iterator[str]:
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
        return f"[channels.{name}]\n{_lines(keys)}"

    if starter.refs:
        yield table("nightly", {"on": ["schedule"], "schedule": "0 2 * * *", "refs": starter.refs})
    if starter.tags:
        yield table("release", {"on": ["ref"], "sources": ["tags"], "ship_tags": True})
    if starter.pull_requests:
        yield table("pulls", {"on": ["pull_request"], "refs": [starter.branch]}, "pulls")


def _with_keys(table: str, replaced: str, /, **keys: Any) -> str:
    """A table with some keys in place of the line of another."""
    return re.sub(rf"(?m)^{replaced} = .*", lambda _: _lines(keys), table)


def _lines(keys: Mapping[str, Any]) -> str:
    return "\n".join(f"{key} = {_toml(value)}" for key, value in keys.items())


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_key(key)} = {_toml(each)}' for key, each in value.items())} }}"
    return json.dumps(value)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name) else f'"{name}"'


def _run_workflow(starter: Starter) -> str:
    python = "py ${{ matrix.python }}"
    axes = "".join(f" | {axis} ${{{{ matrix.{axis} }}}}" for axis in starter.axes)
    return example("wheels.yml").replace(python, python + axes)


def _cell_workflow(starter: Starter) -> str:
    output = version_placeholder(starter.package)
    last, flag = f"  CELL_REF: ${{{{ {_of_cell('ref')} }}}}\n", '--ref "$CELL_REF"'
    variables = "".join(f"  CELL_{a.upper()}: ${{{{ {_of_cell(a)} }}}}\n" for a in starter.axes)
    flags = "".join(f' \\\n{" " * 12}--axis "{a}=$CELL_{a.upper()}"' for a in starter.axes)
    names = {
        # In an expression, a name after a dot cannot start with a digit.
        ".example_package_version": f"['{output}']" if output[0].isdigit() else f".{output}",
        'MODULE: "example_package"': f'MODULE: "{starter.package.replace("-", "_")}"',
        **dict(zip(UNSET_ACTION.split("@"), starter.action.split("@"), strict=True)),
        last: last + variables,
        flag: flag + flags,
        'INSTALLER: "python -m pip"': f'INSTALLER: "{INSTALLERS[starter.installer]}"',
        'TORCH: ""': f'TORCH: "{_torch(starter)}"',
        'TORCH_INDEX: ""': f'TORCH_INDEX: "{_torch_index(starter.torch_indexes)}"',
        'TESTS: "tests"': f'TESTS: "{starter.tests}"',
    }
    if starter.region.name:
        names["#   AWS_REGION            the bucket's region\n"] = ""
        names["${{ vars.AWS_REGION }}"] = starter.region.name
    return _example(starter, "wheels-cell.yml", names)


def _of_cell(axis: str) -> str:
    return f"fromJSON(inputs.cell).{axis}"


def _torch(starter: Starter) -> str:
    """The requirement that the workflow installs before anything else."""
    if "torch" in starter.axes:
        return f"torch==${{{{ {_of_cell('torch')} }}}}"
    if starter.torch:
        return f"torch=={starter.torch}"
    return "torch" if starter.torch_indexes else ""


def _torch_index(indexes: Mapping[str, str]) -> str:
    """Text for a workflow's `env` that gives each cell its index."""

    def expression(url: str) -> str:
        axes = list(dict.fromkeys(placeholders(url)))
        text = fill(url, {axis: f"{{{number}}}" for number, axis in enumerate(axes)})
        return f"format('{text}', {', '.join(map(_of_cell, axes))})" if axes else f"'{url}'"

    usual = indexes.get("", "")
    cases = [
        f"{_of_cell('platform')} == '{platform}' && {expression(url)} || "
        for platform, url in indexes.items()
        if platform
    ]
    return f"${{{{ {''.join(cases)}{expression(usual)} }}}}" if cases or "{" in usual else usual


def _iam(starter: Starter, name: str) -> str:
    """A resource under the example's release folder becomes one for each of the starter's."""
    owner, _, project = starter.repository.partition("/")
    document = json.loads(example(f"iam/{name}.json"))
    for statement in document["Statement"]:
        if given := statement.get("Resource"):
            resources = [given] if isinstance(given, str) else given
            mine = (r.replace("/nightly/", f"/{to}/") for r in resources for to in starter.releases)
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
    return _renamed(json.dumps(document, indent=2), names) + "\n"


def _example(starter: Starter, name: str, more: Mapping[str, str] | None = None) -> str:
    names = {
        "https://example-wheels.s3.amazonaws.com": starter.url,
        "example-wheels": starter.bucket,
        "arn:aws:": f"arn:{starter.region.partition}:",
        "example-package": starter.package,
    }
    return _renamed(example(name), {**names, **(more or {})})


def _renamed(text: str, names: Mapping[str, str]) -> str:
    return re.sub("|".join(map(re.escape, names)), lambda found: names[found[0]], text)
