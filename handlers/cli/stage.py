"""wheelgate stage"""

from pathlib import Path
from typing import Annotated

import typer

from bot.index import staging
from bot.policy.automation import version_placeholder
from bot.wheels.manifest import ARTIFACT_PREFIX, build_label
from bot.wheels.metadata import parse_name
from handlers.cli.job import current_job, set_outputs, write_file
from handlers.cli.options import split_names


def stage(
    dist: Annotated[Path, typer.Argument(help="The directory that holds the wheels.")],
    to: Annotated[str, typer.Option(help="The channel's staging store: s3:// or file://.")],
    platform: Annotated[str, typer.Option(help="The cell's platform, such as linux.")],
    python: Annotated[str, typer.Option(help="The cell's Python, such as 3.12.")],
    ref: Annotated[str, typer.Option(help="The PyTorch ref that was built.")],
    families: Annotated[str, typer.Option(help='The families that were built, as "A;B".')],
    manifest: Annotated[Path, typer.Option(help="Where to write the manifest.")],
    commit: Annotated[str | None, typer.Option(help="The PyTorch commit that was built.")] = None,
    url: Annotated[str | None, typer.Option(help="Where test jobs can read the store.")] = None,
    dependency_index: Annotated[
        str | None, typer.Option(help="An index with the packages that the wheels require.")
    ] = None,
) -> None:
    """In a build job: upload the wheels, write an index for the tests, and write the manifest.

    It reads GITHUB_REPOSITORY, GITHUB_RUN_ID and GITHUB_RUN_ATTEMPT. It puts index_url,
    manifest_artifact and each PROJECT_version in GITHUB_OUTPUT. Upload the manifest as an
    artifact named by manifest_artifact.
    """
    job = current_job()
    staged = staging.stage(
        dist,
        to,
        **job,
        platform=platform,
        python=python,
        ref=ref,
        families=split_names(families),
        commit=commit or None,
        url=url or None,
        dependency_index=dependency_index or None,
    )
    write_file(manifest, staged.model_dump_json(indent=2) + "\n")
    build = build_label(platform, python, ref, staged.families)
    names = filter(None, (parse_name(file.name) for file in staged.files))
    set_outputs(
        {
            "index_url": str(staged.index_url),
            "manifest_artifact": f"{ARTIFACT_PREFIX}-{build}-{job['run_attempt']}",
            **{version_placeholder(name.project): str(name.version) for name in names},
        }
    )
    typer.echo(f"Staged {len(staged.files)} wheels. Install them from {staged.index_url}")
