"""wheelgate stage"""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from bot import words
from bot.errors import BadInput
from bot.index import staging
from bot.policy.automation import version_placeholder
from bot.policy.model import Policy
from bot.wheels.manifest import ARTIFACT_PREFIX, SOURCE
from bot.wheels.metadata import parse_name
from bot.wheels.sdists import is_sdist
from handlers.cli.job import current_job, parse_axes, set_outputs, write_file
from handlers.cli.options import read_policy, split_names
from handlers.cli.progress import PrintedReport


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
    axis: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="An axis of the channel's matrix. May be repeated."
        ),
    ] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OWNER/NAME@SHA", help="A further commit that was built. May be repeated."
        ),
    ] = None,
    sdists: Annotated[
        bool, typer.Option("--sdists", help="Stage source distributions too.")
    ] = False,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The policy, to learn now if the build would wait."),
    ] = None,
) -> None:
    """In a build job: upload the wheels, write an index for the tests, and write the manifest.

    It reads GITHUB_REPOSITORY, GITHUB_RUN_ID and GITHUB_RUN_ATTEMPT. It puts index_url,
    manifest_artifact and each PROJECT_version in GITHUB_OUTPUT. Upload the manifest as an
    artifact named by manifest_artifact.
    """
    job, axes, sources = current_job(), parse_axes(axis or ()), _parse_sources(source or ())
    if own := sorted(axes.keys() & {"platform", "python", "ref", "family"}):
        raise BadInput(f"--axis cannot give {own[0]}, which has a flag of its own.")
    with closing(PrintedReport()) as report:
        if commit is not None and not commit.strip():
            report.warn(
                "--commit is empty, so the receipt names no commit. Check the step that sets it."
            )
        staged = staging.stage(
            dist,
            to,
            **job,
            platform=platform,
            python=python,
            ref=ref,
            axes=axes,
            families=split_names(families),
            commit=(commit or "").strip() or None,
            sources=sources,
            url=url or None,
            dependency_index=dependency_index or None,
            sdists=sdists,
            policy=_policy(policy, report),
            report=report,
        )
    write_file(manifest, staged.model_dump_json(indent=2) + "\n")
    names = filter(None, (parse_name(file.name) for file in staged.testable))
    set_outputs(
        {
            "index_url": str(staged.index_url),
            "manifest_artifact": f"{ARTIFACT_PREFIX}-{staged.build_label}-{job['run_attempt']}",
            **{version_placeholder(name.project): str(name.version) for name in names},
        }
    )
    kinds = ["sdist" if is_sdist(file.name) else "wheel" for file in staged.files]
    counts = (words.count(kinds.count(kind), kind) for kind in ("wheel", "sdist") if kind in kinds)
    them = "it" if len(kinds) == 1 else "them"
    typer.echo(f"Staged {' and '.join(counts)}. Install {them} from {staged.index_url}")


def _parse_sources(given: Iterable[str]) -> dict[str, str]:
    sources: dict[str, str] = {}
    for text in given:
        repository, _, sha = text.strip().partition("@")
        if not SOURCE.fullmatch(f"{repository}@{sha.lower()}"):
            raise BadInput(f"--source takes OWNER/NAME@SHA with a full SHA, not {text[:120]!r}.")
        repository = next((x for x in sources if x.lower() == repository.lower()), repository)
        if sources.setdefault(repository, sha.lower()) != sha.lower():
            raise BadInput(f"--source gives {repository} two commits. Give one.")
    return sources


def _policy(path: Path | None, report: PrintedReport) -> Policy | None:
    """It serves only warnings, so a fault in it must not cost the build."""
    try:
        return read_policy(path) if path else None
    except BadInput as error:
        report.warn(f"--policy is not used. {error}")
        return None
