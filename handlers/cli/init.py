"""wheelgate init and wheelgate schema"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer
from packaging.utils import InvalidName, canonicalize_name

from bot.errors import BadInput, Refused
from bot.examples import example
from bot.policy.automation import version_placeholder
from bot.policy.load import DEFAULT_PATH, load_policy
from bot.policy.model import Policy
from bot.policy.plan import pick
from bot.policy.values import check_name, check_python, check_ref
from handlers.cli import options
from handlers.cli.job import write_file

WORKFLOW_PATH = ".github/workflows/wheels.yml"
PLATFORMS = ("linux", "windows")
"""Those that the example workflow offers."""


def init(
    directory: Annotated[Path, typer.Argument(help="The repository's checkout.")] = Path(),
    package: Annotated[str, typer.Option(help="The project that users install.")] = (
        "example-package"
    ),
    families: Annotated[str, typer.Option(metavar='"A;B"', help="The GPU targets.")] = "sm80;sm90",
    bucket: Annotated[str, typer.Option(help="The S3 bucket's name.")] = "example-wheels",
    url: Annotated[
        str | None, typer.Option(help="Where the bucket is served. Default: its address on AWS.")
    ] = None,
    platforms: Annotated[
        list[str] | None, typer.Option("--platform", help="linux or windows. May be repeated.")
    ] = None,
    python: options.Pythons = None,
    refs: options.Refs = None,
) -> None:
    """Write a starter policy, .github/wheelgate.toml, and the workflow that goes with it. Unless
    told otherwise, it builds main for Python 3.12 on Linux each night. It overwrites nothing."""
    if not directory.is_dir():
        raise BadInput(f"{directory} is not a directory. Name the repository's checkout.")
    names = _names(package, bucket, url)
    policy = _with_matrix(
        _renamed(example("minimal.toml"), names),
        families=list(dict.fromkeys(map(check_name, options.split_names(families)))),
        platforms=list(dict.fromkeys(platforms or ["linux"])),
        python=list(map(check_python, python or ["3.12"])),
        refs=list(map(check_ref, refs or ["main"])),
    )
    load_policy(policy)
    files = {
        directory / DEFAULT_PATH: policy,
        directory / WORKFLOW_PATH: _renamed(example("wheels.yml"), names),
    }
    for path in files:
        if path.exists() or path.is_symlink():
            raise Refused(f"{path} exists, so nothing was written. Move it away to start afresh.")
    for path, text in files.items():
        write_file(path, text, "x")
        typer.echo(f"Wrote {path}")
    typer.echo(
        "Put your build and test commands in the workflow, and set the repository variables "
        "that its first lines name. Then push both files and run `wheelgate doctor`."
    )


def _names(package: str, bucket: str, url: str | None) -> dict[str, str]:
    """What takes the place of each name in the examples."""
    try:
        project = canonicalize_name(package, validate=True)
    except InvalidName:
        raise BadInput(f"--package takes a project's name, not {package[:80]!r}.") from None
    bucket = bucket.removeprefix("s3://").rstrip("/")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", bucket):
        raise BadInput(f"--bucket takes a bucket's name such as acme-wheels, not {bucket[:80]!r}.")
    if url is None and "." in bucket:
        raise BadInput(f"AWS's certificate covers no name with a dot, as {bucket}. Give --url.")
    url = url or f"https://{bucket}.s3.amazonaws.com"
    if not re.fullmatch(r"https?://[\w.:-]+(/[\w.~%+/-]*)?", url, re.ASCII):
        raise BadInput(f"--url takes an address like https://wheels.example.com, not {url[:80]!r}.")
    output = version_placeholder(project)
    return {
        "https://example-wheels.s3.amazonaws.com": url.rstrip("/"),
        "example-wheels": bucket,
        "example-package": project,
        # In an expression, a name after a dot cannot start with a digit.
        ".example_package_version": f"['{output}']" if output[0].isdigit() else f".{output}",
    }


def _renamed(text: str, names: Mapping[str, str]) -> str:
    return re.sub("|".join(map(re.escape, names)), lambda found: names[found[0]], text)


def _with_matrix(
    policy: str,
    *,
    families: Sequence[str],
    platforms: Sequence[str],
    python: Sequence[str],
    refs: Sequence[str],
) -> str:
    """The example's paragraphs, with a line for each family and a table for each platform."""
    if not families:
        raise BadInput('--families names no family. Write it like "A;B".')
    for platform in platforms:
        pick("platform", platform, dict.fromkeys(PLATFORMS))
    head, targets, workflow, channel = policy.split("\n\n")
    lines = targets.split("\n")[:1]
    for family in families:
        key = family if re.fullmatch(r"[\w-]+", family) else f'"{family}"'
        runners = ", ".join(f'{platform} = "{platform}-{family}"' for platform in platforms)
        lines.append(f"{key}.runners = {{ {runners} }}")
    tables = [
        _renamed(workflow, {".linux]": f".{each}]", 'platform = "linux"': f'platform = "{each}"'})
        for each in platforms
    ]
    for key, values in (("refs", refs), ("python", python), ("workflows", platforms)):
        channel = re.sub(rf"(?m)^{key} = .*", f"{key} = {json.dumps(values)}", channel)
    return "\n\n".join([head, "\n".join(lines), *tables, channel])


def schema() -> None:
    """Print the policy's JSON Schema, for an editor's completion."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    typer.echo(json.dumps(dialect | Policy.model_json_schema(), indent=2))
