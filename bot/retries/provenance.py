"""The commits and variables that went into a build, and how they differ between two builds."""

import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from bot import words
from bot.builds.model import Build
from bot.gate.terms import Terms
from bot.model import Model
from bot.policy.patterns import placeholders
from bot.policy.refs import source_of
from bot.retries.model import Change
from bot.wheels.manifest import Manifest
from bot.wheels.metadata import parse_name

_SHA = re.compile("[0-9a-f]{7,64}")
_SHOWN = 10
"""How many digits of a commit's hash are shown."""


class Provenance(Model):
    """The commits and variables that went into one build. A field is None if it is unknown."""

    source: str | None = None
    """The repository that holds the ref that was built."""
    commit: str | None = None
    """The ref's commit: from `stage --commit`, or else from `--source` or a `{sha}` input."""
    scripts: str | None = None
    """The commit of the workflow's own repository, which holds the build scripts."""
    sources: dict[str, str] = {}
    """The commit of each other repository in the build, as given to `wheelgate stage --source`."""
    variables: dict[str, str] | None = None
    """Unknown for a run that wheelgate only observed."""
    version: str | None = None
    """The version of the workflow's first package."""


def provenance_of(build: Build, terms: Terms, ref: str, manifest: Manifest | None) -> Provenance:
    request, source = build.request, source_of(terms.policy, terms.channel, ref)
    sources = manifest.sources if manifest else {}
    repository = source.repository if source else None
    # A workflow that was given only the ref's name may have built a later commit than was planned.
    planned = request.source_sha or ""
    commits = (
        (manifest and manifest.commit) or "",
        *(sha for name, sha in sources.items() if name.lower() == (repository or "").lower()),
        planned if any(planned in value for value in build.dispatch.inputs.values()) else "",
    )
    dispatched = not (build.observed or build.is_stand_in)
    declared = terms.policy.variables_of(terms.channel)
    used = {name for text in (terms.workflow.inputs or {}).values() for name in placeholders(text)}
    constants = {k: v for k, v in declared.items() if isinstance(v, str) and k in used}
    return Provenance(
        source=repository,
        commit=next((sha.lower() for sha in commits if _SHA.fullmatch(sha.lower())), None),
        scripts=build.run.head_sha if build.run else None,
        sources=sources,
        variables=constants | request.variables if dispatched else None,
        version=_version(manifest, terms) if manifest else None,
    )


def _version(manifest: Manifest, terms: Terms) -> str | None:
    first = canonicalize_name((terms.workflow.packages or ("torch",))[0])
    names = filter(None, (parse_name(file.name) for file in manifest.files))
    return next((str(name.version) for name in names if name.project == first), None)


def changes(good: Provenance, bad: Provenance, repository: str, site: str) -> Iterator[Change]:
    """Yield the commits and variables that differ between two builds. `site` is GitHub's URL."""
    before = {name.lower(): sha for name, sha in good.sources.items()}
    pairs = [
        (bad.source if good.source == bad.source else None, "the ref", good.commit, bad.commit),
        (repository, "build scripts", good.scripts, bad.scripts),
        *((name, "", before.get(name.lower()), sha) for name, sha in sorted(bad.sources.items())),
    ]
    moved: dict[tuple[str, str, str], Change] = {}
    for name, role, old, new in pairs:
        if old and new and not (old.startswith(new) or new.startswith(old)):
            url = name and f"{site}/{name}/compare/{old}...{new}"
            change = Change(
                name=name or "", role=role, before=old[:_SHOWN], after=new[:_SHOWN], url=url
            )
            moved.setdefault((change.name.lower(), old[:7], new[:7]), change)
    # A ref without a source is in whichever repository moved between the same commits.
    named = {key[1:] for key, change in moved.items() if change.name}
    yield from (change for key, change in moved.items() if change.name or key[1:] not in named)
    if good.variables is not None and bad.variables is not None:
        for name in sorted(good.variables.keys() | bad.variables.keys()):
            was, now = good.variables.get(name), bad.variables.get(name)
            if was != now:
                yield Change(name=name, role="variable", before=was, after=now)


def unknowns(good: Provenance, bad: Provenance) -> Iterator[str]:
    """Yield a sentence for each input that cannot be compared between two builds."""
    if not (good.commit and bad.commit):
        which = _which(good.commit, bad.commit)
        yield f"The ref's commit is unknown for {which}: give it to wheelgate stage with --commit."
    elif good.source != bad.source:
        was, now = good.source or "unknown", bad.source or "unknown"
        yield f"The ref's repository was {was}, then {now}."
    if not (good.scripts and bad.scripts):
        yield f"The build scripts' commit is unknown for {_which(good.scripts, bad.scripts)}."
    for own, other, which in (good, bad, "last good"), (bad, good, "first bad"):
        known = {name.lower() for name in other.sources}
        if lone := [name for name in sorted(own.sources) if name.lower() not in known]:
            yield f"Only the {which} build names a commit of {words.some(lone)}."
    if good.variables is None or bad.variables is None:
        which = _which(good.variables, bad.variables)
        yield f"The variables are unknown for {which}: wheelgate knows only those that it sends."


def _which(good: object, bad: object) -> str:
    if good is None and bad is None:
        return "both builds"
    return "the last good build" if good is None else "the first bad build"
