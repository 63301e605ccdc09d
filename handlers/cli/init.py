"""The commands `wheelgate init`, which writes starter files, and `wheelgate schema`."""

import json
import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from packaging.utils import canonicalize_name

from bot.doctor.action import SET_ACTION, UNSET_ACTION
from bot.errors import BadInput, Refused
from bot.policy.load import DEFAULT_PATH, load_policy
from bot.policy.model import Policy
from bot.policy.plan import Selection, plan_runs
from bot.policy.values import check_python, check_ref, check_repository
from handlers.cli import checkout, options
from handlers.cli import starter_options as check
from handlers.cli.starter import PLATFORMS, Project, no_server_files
from handlers.cli.starter_app import (
    EXAMPLE_ACCOUNT,
    EXAMPLE_REPOSITORY,
    IAM,
    INSTALLERS,
    AppStarter,
    Region,
    app_files,
)
from handlers.job.actions import write_file

_WITHOUT_SERVER = {"no_server", "directory", "package", "action", "platforms", "python", "tags"}
_WITHOUT_SERVER |= {"torch", "torch_index"}


def init(
    context: typer.Context,
    directory: Annotated[Path, typer.Argument(help="The repository's checkout.")] = Path(),
    no_server: Annotated[
        bool, typer.Option("--no-server", help="Gate in the run's own last job, and ship to PyPI.")
    ] = False,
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
    """Write a starter policy, .github/wheelgate.toml, and its workflows. It overwrites nothing.
    By default it builds for Python 3.12 on Linux: with --no-server each tag v*, and otherwise the
    default branch each night. --no-server takes only --package, --action, --platform, --python,
    --tags, --torch and --torch-index."""
    if not directory.is_dir():
        raise BadInput(f"{directory} is not a directory. Name the repository's checkout.")
    axes = check.axes(axis)
    platforms = check.unique(
        partial(check.one_of, "platform", known=PLATFORMS), platforms or ["linux"]
    )
    project = Project(
        package=canonicalize_name(check.well_formed("--package", package)),
        action=UNSET_ACTION if action is None else check.well_formed("--action", action),
        platforms=platforms,
        python=check.unique(check_python, python or ["3.12"]),
        axes=axes,
        tags=check.unique(partial(check.well_formed, "--tags"), tags or []),
        torch=check.torch(torch, axes),
        torch_indexes=check.torch_indexes(torch_index or [], platforms, axes),
        tests=checkout.tests_folder(directory),
    )
    doctor = f"wheelgate doctor --checkout {shlex.quote(str(directory))}"
    if no_server:
        _refuse_options_of_the_app(context)
        _write(directory, no_server_files(project))
        if not action:
            typer.echo(f"release.yml cannot run yet. {SET_ACTION}")
        typer.echo(
            f"Check the build and test commands in release.yml, and run `{doctor}`.\n"
            "On PyPI, add a trusted publisher for release.yml and the environment pypi. "
            "Then push the files, and a tag."
        )
        return

    repository = repository or checkout.origin_repository(directory)
    if tags and not repository:
        raise BadInput("--tags needs the repository's name. Give --repository OWNER/NAME.")
    branch = check_ref(branch or checkout.origin_branch(directory) or "main")
    bucket = check.well_formed("--bucket", bucket.removeprefix("s3://").rstrip("/"))
    location = Region() if region is None else check.region(region)
    starter = AppStarter(
        **vars(project),
        repository=check_repository(repository or EXAMPLE_REPOSITORY),
        branch=branch,
        account=EXAMPLE_ACCOUNT if account is None else check.well_formed("--account", account),
        bucket=bucket,
        region=location,
        url=check.url(url, bucket, location),
        families=[] if families is None else check.families(families),
        refs=check.unique(check_ref, refs or ([] if tags else [branch])),
        pull_requests=pull_requests,
        scope=check.one_of("scope", scope, ("run", "cell")),
        installer=check.one_of("installer", installer, INSTALLERS),
        release_days=release_days,
    )
    if release_days and "nightly" not in starter.releases:
        raise BadInput("--release-days is for nightlies, and tags are kept. Give --ref too.")
    files = app_files(starter)
    # Planning finds a matrix that is too large for GitHub.
    plan_runs(load_policy(files[DEFAULT_PATH]), starter.releases[0], Selection([branch]))
    _write(directory, files)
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
        f"Then run `{doctor}`, push the files, and register the App with `wheelgate setup`."
    )


def _refuse_options_of_the_app(context: typer.Context) -> None:
    for option in context.command.params:
        name = str(option.name)
        if name not in _WITHOUT_SERVER and context.params[name] not in (option.default, ()):
            raise BadInput(
                f"{option.opts[0]} is for the App's starter. That of --no-server sends PyPI one "
                "wheel for each platform and Python. For more, edit its files afterwards."
            )


def _write(directory: Path, texts: Mapping[str, str]) -> None:
    files = {directory / name: text for name, text in texts.items()}
    for path in files:
        if path.exists() or path.is_symlink():
            raise Refused(f"{path} exists, so nothing was written. Move it away to start afresh.")
    for path, text in files.items():
        write_file(path, text, "x")
        typer.echo(f"Wrote {path}")


def schema() -> None:
    """Print the policy's JSON Schema, for an editor's completion."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    typer.echo(json.dumps(dialect | Policy.model_json_schema(), indent=2))
