"""wheelgate init and wheelgate schema"""

import json
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from bot.doctor.action import SET_ACTION, UNSET_ACTION
from bot.errors import BadInput, Refused
from bot.policy.load import DEFAULT_PATH, load_policy
from bot.policy.model import Policy
from bot.policy.patterns import placeholders
from bot.policy.plan import Selection, pick, plan_runs
from bot.policy.values import check_name, check_python, check_ref, check_repository
from handlers.cli import checkout, options
from handlers.cli.starter import (
    EXAMPLE_ACCOUNT,
    EXAMPLE_REPOSITORY,
    IAM,
    INSTALLERS,
    PLATFORMS,
    Region,
    Starter,
    starter_files,
)
from handlers.job.actions import write_file

_URL = r"https?://[\w.:-]+(/[\w.~%+/-]*)?"
_SHA = re.compile(r"[0-9a-f]{40}")


def init(
    directory: Annotated[Path, typer.Argument(help="The repository's checkout.")] = Path(),
    package: Annotated[str, typer.Option(help="The project that users install.")] = (
        "example-package"
    ),
    action: Annotated[
        str | None,
        typer.Option(
            metavar="OWNER/wheelgate@COMMIT",
            help="The copy of wheelgate on GitHub that jobs get their client from, and a full SHA.",
        ),
    ] = None,
    families: Annotated[
        str | None,
        typer.Option(
            metavar='"A;B"',
            help="The GPU targets, each with a test runner. Default: test where the build runs.",
        ),
    ] = None,
    bucket: Annotated[str, typer.Option(help="The S3 bucket's name.")] = "example-wheels",
    region: Annotated[
        str | None, typer.Option(help="The bucket's AWS region, such as eu-north-1.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="Where the bucket is served. Default: its address on AWS.")
    ] = None,
    platforms: Annotated[
        list[str] | None,
        typer.Option(
            "--platform",
            help=f"One of {', '.join(PLATFORMS)}. May be repeated. macos leaves out NVIDIA and AMD "
            "families, and gets mps if no other remains.",
        ),
    ] = None,
    python: options.Pythons = None,
    refs: options.Refs = None,
    axis: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B", help="A further axis, as cuda=126,130. May be repeated."),
    ] = None,
    tags: Annotated[
        list[str] | None,
        typer.Option(
            help='Release new tags that fit, such as "v{version}". May be repeated. '
            "There is then no nightly build, unless --ref is given."
        ),
    ] = None,
    pull_requests: Annotated[
        bool, typer.Option("--pull-requests", help="Build and test pull requests too.")
    ] = False,
    scope: Annotated[
        str, typer.Option(help="run: every cell ships or none does. cell: each on its own.")
    ] = "run",
    installer: Annotated[str, typer.Option(help="pip or uv, for the workflow.")] = "pip",
    torch: Annotated[
        str | None,
        typer.Option(
            help="The torch to build against, without isolation. For several, --axis torch=A,B. "
            "With neither it nor --torch-index, the build gets what pyproject.toml asks for."
        ),
    ] = None,
    torch_index: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[PLATFORM=]URL",
            help="Where torch comes from, and where a pin on it must be met. It may hold axes, "
            "such as {cuda}. May be repeated.",
        ),
    ] = None,
    repository: Annotated[
        str | None, typer.Option(help="Its owner/name. Default: that of the remote origin.")
    ] = None,
    branch: Annotated[
        str | None, typer.Option(help="Its default branch. Default: that of origin, or main.")
    ] = None,
    account: Annotated[str | None, typer.Option(help="The id of the bucket's AWS account.")] = None,
    release_days: Annotated[
        int | None,
        typer.Option(min=1, max=36_500, help="Delete old nightlies after this many days."),
    ] = None,
) -> None:
    """Write a starter policy, .github/wheelgate.toml, with its workflows and IAM policies. Unless
    told otherwise, it builds the default branch for Python 3.12 on Linux each night, in one run
    that ships whole. It overwrites nothing."""
    if not directory.is_dir():
        raise BadInput(f"{directory} is not a directory. Name the repository's checkout.")
    repository = repository or checkout.origin_repository(directory)
    if tags and not repository:
        raise BadInput("--tags needs the repository's name. Give --repository OWNER/NAME.")
    if account is not None and not re.fullmatch(r"[0-9]{12}", account):
        raise BadInput(f"--account takes the 12 digits of an AWS account, not {account[:80]!r}.")
    branch = check_ref(branch or checkout.origin_branch(directory) or "main")
    bucket, axes = _bucket(bucket), _axes(axis or [])
    location = Region() if region is None else _region(region)
    platforms = _distinct(_one_of("platform", each, PLATFORMS) for each in platforms or ["linux"])
    starter = Starter(
        package=_package(package),
        action=UNSET_ACTION if action is None else _action(action),
        repository=check_repository(repository or EXAMPLE_REPOSITORY),
        branch=branch,
        account=account or EXAMPLE_ACCOUNT,
        bucket=bucket,
        region=location,
        url=_url(url, bucket, location),
        families=[] if families is None else _families(families),
        platforms=platforms,
        python=_distinct(map(check_python, python or ["3.12"])),
        axes=axes,
        refs=_distinct(map(check_ref, refs or ([] if tags else [branch]))),
        tags=_distinct(map(_tag_pattern, tags or [])),
        pull_requests=pull_requests,
        scope=_one_of("scope", scope, ("run", "cell")),
        installer=_one_of("installer", installer, INSTALLERS),
        torch=_torch(torch, axes),
        torch_indexes=_torch_indexes(torch_index or [], platforms, axes),
        tests=checkout.tests_folder(directory),
        release_days=release_days,
    )
    if release_days and "nightly" not in starter.releases:
        raise BadInput("--release-days is for nightlies, and tags are kept. Give --ref too.")
    files = starter_files(starter)
    # Planning finds a matrix that is too large for GitHub.
    plan_runs(load_policy(files[DEFAULT_PATH]), starter.releases[0], Selection([branch]))
    _write({directory / name: text for name, text in files.items()})
    for given, gap in (
        (repository, f"In {IAM}, put your repository in place of {EXAMPLE_REPOSITORY}."),
        (account, f"In {IAM}, put your AWS account in place of {EXAMPLE_ACCOUNT}."),
        (action, f"wheels-cell.yml cannot run yet. {SET_ACTION}"),
        (
            region or url,
            f"{starter.url} does not work in regions opened since March 2019. For one of those, "
            "write the files again with --region.",
        ),
    ):
        if not given:
            typer.echo(gap)
    typer.echo(
        "Check the build and test commands in wheels-cell.yml, and set the repository variables "
        "that its first lines name.\n"
        f"Then run `wheelgate doctor --checkout {shlex.quote(str(directory))}`, push the files, "
        "and register the App with `wheelgate setup`."
    )


def _write(files: Mapping[Path, str]) -> None:
    for path in files:
        if path.exists() or path.is_symlink():
            raise Refused(f"{path} exists, so nothing was written. Move it away to start afresh.")
    for path, text in files.items():
        write_file(path, text, "x")
        typer.echo(f"Wrote {path}")


def _distinct(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))


def _one_of(kind: str, name: str, known: Iterable[str]) -> str:
    return pick(kind, name, {each: each for each in known})


def _package(package: str) -> str:
    try:
        return canonicalize_name(package, validate=True)
    except InvalidName:
        raise BadInput(f"--package takes a project's name, not {package[:80]!r}.") from None


def _action(action: str) -> str:
    repository, _, commit = action.partition("@")
    if not (re.fullmatch(r"[\w.-]+/[\w.-]+", repository, re.ASCII) and _SHA.fullmatch(commit)):
        raise BadInput(
            "--action takes OWNER/wheelgate@COMMIT with a full SHA, since a tag can be moved, "
            f"not {action[:120]!r}."
        )
    return action


def _bucket(bucket: str) -> str:
    bucket = bucket.removeprefix("s3://").rstrip("/")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", bucket):
        raise BadInput(f"--bucket takes a bucket's name such as acme-wheels, not {bucket[:80]!r}.")
    return bucket


def _region(name: str) -> Region:
    from botocore.loaders import Loader  # Only here: it would slow every command's start.

    for partition in Loader().load_data("partitions")["partitions"]:
        if re.fullmatch(partition["regionRegex"], name, re.ASCII):
            return Region(name, partition["id"], partition["outputs"]["dnsSuffix"])
    raise BadInput(f"--region takes an AWS region such as eu-north-1, not {name[:80]!r}.")


def _url(url: str | None, bucket: str, region: Region) -> str:
    if url is None and "." in bucket:
        raise BadInput(f"AWS's certificate covers no name with a dot, as {bucket}. Give --url.")
    url = url or f"https://{bucket}.{region.s3_host}"
    if not re.fullmatch(_URL, url, re.ASCII):
        raise BadInput(f"--url takes an address like https://wheels.example.com, not {url[:80]!r}.")
    return url.rstrip("/")


def _families(families: str) -> list[str]:
    if names := _distinct(map(check_name, options.split_names(families))):
        return names
    raise BadInput('--families names no family. Write it like "A;B".')


def _axes(assignments: Iterable[str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        values = options.split_names(text)
        if not (re.fullmatch(r"[a-z][a-z0-9_]*", name) and values):
            raise BadInput(
                "--axis takes a name in lower case and its values, such as cuda=126,130, "
                f"not {assignment[:80]!r}."
            )
        if name in ("platform", "python", "ref"):
            raise BadInput(f"Every matrix has the axis {name}. Give its values with --{name}.")
        axes[name] = _distinct([*axes.get(name, []), *map(check_name, values)])
    return axes


def _tag_pattern(pattern: str) -> str:
    if not re.fullmatch(r"([\w.+/*-]|\{version\})+", pattern, re.ASCII):
        raise BadInput(f'--tags takes a pattern like "v{{version}}" or "v*", not {pattern[:80]!r}.')
    return pattern


def _torch(version: str | None, axes: Mapping[str, Sequence[str]]) -> str | None:
    if version is not None and "torch" in axes:
        raise BadInput("Give either --torch or --axis torch=A,B, not both.")
    for each in axes.get("torch", [] if version is None else [version]):
        try:
            Version(check_name(each))
        except (InvalidVersion, BadInput):
            raise BadInput(f"{each[:80]!r} is not a version of torch, such as 2.8.0.") from None
    return version


def _torch_indexes(
    given: Iterable[str], platforms: Sequence[str], axes: Collection[str]
) -> dict[str, str]:
    indexes: dict[str, str] = {}
    for each in given:
        platform, _, url = each.rpartition("=")
        if not re.fullmatch(_URL, re.sub(r"\{\w+\}", "x", url), re.ASCII) or "/" in platform:
            raise BadInput(
                "--torch-index takes an address like https://wheels.example.com/cu{cuda}, "
                f"not {each[:80]!r}."
            )
        for name in placeholders(url):
            if name not in axes:
                raise BadInput(f"--torch-index holds {{{name}}}. Give --axis {name}=A,B too.")
        if platform:
            _one_of("platform of this matrix", platform, platforms)
        if indexes.setdefault(platform, url) != url:
            raise BadInput(f"--torch-index names two indexes for {platform or 'every platform'}.")
    return indexes


def schema() -> None:
    """Print the policy's JSON Schema, for an editor's completion."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    typer.echo(json.dumps(dialect | Policy.model_json_schema(), indent=2))
