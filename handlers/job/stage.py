"""The `wheelgate stage` command, which uploads a build and writes its manifests."""

import os
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from bot import words
from bot.errors import BadInput
from bot.index import staging
from bot.index.dist import hash_originals
from bot.index.stage_checks import StageChecks
from bot.wheels.manifest import ARTIFACT_PREFIX, EVERY, SOURCE, Manifest
from bot.wheels.metadata import parse_name
from bot.wheels.sdists import is_sdist
from bot.wheels.upload import ONLY_FAMILY
from handlers.job.actions import RecordPlace, current_job, parse_axes, set_outputs, write_file
from handlers.job.main import add_repeatable
from handlers.job.progress import PrintedReport


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("dist", type=Path, metavar="DIST", help="The directory that holds the wheels.")
    add("--to", help="The channel's staging store: s3:// or file://. Omit it for `gate`.")
    cells = parser.add_mutually_exclusive_group(required=True).add_argument
    cells("--platform", help="The cell's platform, such as linux.")
    cells("--shared", action="store_true", help="They are pure wheels or sdists for every cell.")
    add(
        "--python", help="The cells' Pythons, as 3.12 or \"3.12;3.13\". By default the wheels' own."
    )
    own = os.environ.get("GITHUB_REF_NAME")
    add(
        "--ref", default=own, required=not own, help="The ref that was built. By default the run's."
    )
    add("--families", default=ONLY_FAMILY, help='The built families, if the policy has any: "A;B".')
    add("--manifest", help="The manifest's file, or a folder/. By default the Action's folder.")
    add("--commit", help="The commit that was built.")
    add("--url", help="Where test jobs can read the store. It may hold no password.")
    add("--dependency-index", help="An index with the packages that the wheels require.")
    add_repeatable(parser, "--axis NAME=VALUE", "An axis of the channel's matrix.")
    add_repeatable(parser, "--source OWNER/NAME@SHA", "A further commit that was built.")
    add("--rewrites", type=Path, metavar="DIR", help="The fetched release that DIST was made from.")
    add(
        "--sdists",
        action="store_true",
        help="Stage source distributions too. Tests must install one that has no wheel with pip: "
        "by its path or URL, or recorded by --install-report.",
    )
    add(
        "--policy",
        type=Path,
        metavar="FILE",
        help="The policy, to learn now if the build would wait. It needs the whole package.",
    )


def _cannot_read_policy(path: Path) -> StageChecks:
    raise BadInput(
        f"The job client cannot read {path}. For its warnings, install the whole wheelgate "
        "package. The server makes the same checks before the release."
    )


def stage(
    *,
    dist: Path,
    to: str | None,
    platform: str | None,
    shared: bool,
    python: str | None,
    ref: str,
    families: str,
    manifest: str | None,
    commit: str | None,
    url: str | None,
    dependency_index: str | None,
    axis: list[str],
    source: list[str],
    rewrites: Path | None,
    sdists: bool,
    policy: Path | None,
    read_policy: Callable[[Path], StageChecks] = _cannot_read_policy,
) -> None:
    """In a build job: write a manifest for each Python and, with --to, upload the wheels.

    It reads GITHUB_REPOSITORY, GITHUB_RUN_ID and GITHUB_RUN_ATTEMPT. It puts index_url,
    manifest_artifact and each PROJECT_version in GITHUB_OUTPUT. Upload the manifests with the
    Action's upload step, or as an artifact named by manifest_artifact.
    """
    job, axes, sources = current_job(), parse_axes(axis), _parse_sources(source)
    if own := sorted(axes.keys() & {"platform", "python", "ref", "family"}):
        raise BadInput(f"--axis cannot give {own[0]}, which has a flag of its own.")
    pythons, place = words.split_names(python or ""), RecordPlace(manifest, "--manifest")
    if python is not None and not pythons:
        raise BadInput("--python is empty. Check the step that sets it.")
    if to is None and (url or dependency_index or policy):
        raise BadInput("--url, --dependency-index and --policy need --to.")
    if shared and (pythons or axes or dependency_index or policy):
        raise BadInput("--shared takes no --python, --axis, --dependency-index or --policy.")
    pythons = [EVERY] if shared else pythons
    if len(pythons) != 1 and not place.is_folder:
        raise BadInput(
            f"Each Python gets a manifest, and {place.path} holds only one. Name one with "
            "--python, or give --manifest a folder, as in records/."
        )
    with closing(PrintedReport()) as report:
        if commit is not None and not commit.strip():
            report.warn(
                "--commit is empty, so the receipt names no commit. Check the step that sets it."
            )
        checks = None
        try:
            checks = read_policy(policy) if policy else None
        except BadInput as error:  # The policy is only for warnings, so the build must not fail.
            report.warn(f"--policy is not used. {error}")
        manifests = staging.stage(
            dist,
            to,
            **job,
            platform=EVERY if platform is None else platform,
            pythons=pythons,
            ref=ref,
            axes=axes,
            families=words.split_names(families),
            commit=(commit or "").strip() or None,
            sources=sources,
            rewrites=hash_originals(rewrites, dist) if rewrites else {},
            url=url or None,
            dependency_index=dependency_index or None,
            sdists=sdists or shared,
            checks=checks,
            report=report,
        )
    for written in manifests:
        write_file(place.file(f"{ARTIFACT_PREFIX}-{written.build_label}"), written.to_json())
    set_outputs(_outputs(manifests))
    print(_summary(manifests))


def _outputs(manifests: Sequence[Manifest]) -> dict[str, str]:
    first = manifests[0]
    names = filter(None, (parse_name(file.name) for own in manifests for file in own.testable))
    return {
        **({"index_url": first.index_url} if first.index_url else {}),
        "manifest_artifact": f"{ARTIFACT_PREFIX}-{first.build_label}-{first.run_attempt}",
        **{words.version_placeholder(name.project): str(name.version) for name in names},
    }


def _summary(manifests: Sequence[Manifest]) -> str:
    names = {file.name for manifest in manifests for file in manifest.files}
    kinds = ["sdist" if is_sdist(name) else "wheel" for name in names]
    counts = (words.count(kinds.count(kind), kind) for kind in ("wheel", "sdist") if kind in kinds)
    pythons = ", ".join(manifest.python for manifest in manifests)
    them = "it" if len(kinds) == 1 else "them"
    url = manifests[0].index_url
    then = f"Install {them} from {url}" if url else f"Upload {them} as an artifact, for the gate."
    cells = "every cell" if pythons == EVERY else f"Python {pythons}"
    return f"Staged {' and '.join(counts)} for {cells}. {then}"


def _parse_sources(given: Iterable[str]) -> dict[str, str]:
    sources: dict[str, str] = {}
    for text in given:
        repository, _, sha = text.strip().partition("@")
        if not SOURCE.fullmatch(f"{repository}@{sha.lower()}"):
            raise BadInput(f"--source takes OWNER/NAME@SHA with a full SHA, not {text[:120]!r}.")
        repository = next((old for old in sources if old.lower() == repository.lower()), repository)
        if sources.setdefault(repository, sha.lower()) != sha.lower():
            raise BadInput(f"--source gives {repository} two commits. Give one.")
    return sources
