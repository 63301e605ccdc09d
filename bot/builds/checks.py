"""Writing GitHub checks idempotently: only on a change, and without duplicates."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple, Self

from bot.github import checks
from bot.github.checks import Check
from bot.github.model import CheckView
from bot.model import Record
from bot.work.context import Context


class CheckKind(StrEnum):
    BUILD = "build"
    ROLLUP = "rollup"
    FAMILY = "family"
    POLICY = "policy"
    BROKEN_POLICY = "policy-in-force"
    READINESS = "readiness"
    ANSWER = "answer"


class CheckId(NamedTuple):
    """Identifies a check by kind and subject. GitHub stores it as the check's `external_id`.

    A button press returns that id, which tells wheelgate what the button was for.
    """

    kind: CheckKind
    subject: str = ""
    """What the check is about: a build's id or a family's name, depending on `kind`."""

    def __str__(self) -> str:
        return ":".join(filter(None, self))

    @classmethod
    def parse(cls, external_id: str) -> Self | None:
        kind, _, subject = external_id.partition(":")
        return cls(CheckKind(kind), subject) if kind in list(CheckKind) else None


class WrittenCheck(Record):
    """A GitHub check as wheelgate last wrote it. With no `digest`, that write may have failed."""

    table = "app_check"
    repository: str
    sha: str
    external_id: str
    name: str
    check_id: int | None = None
    completed: bool = False
    digest: str | None = None
    provisional: bool = False
    """True if a concluded check was updated without asking GitHub for a newer, pending check."""


def id_in_checks(checks: Sequence[Check]) -> str | None:
    """Return the build id stored in the newest build check among `checks`, if there is one."""
    named = (CheckId.parse(check.external_id) for check in reversed(checks))
    return next((about.subject for about in named if about and about.kind == CheckKind.BUILD), None)


async def checks_of(context: Context, repository: str, sha: str) -> list[CheckId]:
    """List the ids of the checks that the database says wheelgate wrote on a commit."""
    written = await context.db.records(WrittenCheck).find(repository=repository, sha=sha)
    return [found for row in written if (found := CheckId.parse(row.external_id))]


async def read_checks(
    context: Context, repository: str, sha: str, name: str | None = None
) -> list[Check]:
    """Fetch the App's checks on a commit from GitHub, oldest first."""
    return await checks.list_checks(await context.github(repository), sha, context.app.id, name)


async def reconcile_checks(
    context: Context, repository: str, sha: str, found: Iterable[Check]
) -> None:
    """Mark checks for rewriting where the database lacks them or disagrees with GitHub."""
    records = context.db.records(WrittenCheck)
    rows = await records.find(repository=repository, sha=sha)
    known = {(row.check_id, row.completed) for row in rows}
    newest = {(check.external_id, check.name): check for check in found}
    for (external_id, name), check in newest.items():
        if (check.id, check.completed) not in known:
            await records.put(
                WrittenCheck(repository=repository, sha=sha, external_id=external_id, name=name)
            )


async def write_check(
    context: Context, repository: str, sha: str, about: CheckId, view: CheckView
) -> None:
    await write_checks(context, repository, sha, {about: view})


async def write_checks(
    context: Context,
    repository: str,
    sha: str,
    views: Mapping[CheckId, CheckView],
    *,
    in_flight: bool = False,
) -> None:
    """Create or update a commit's GitHub checks, skipping those whose content has not changed.

    Only one work-queue key may write a given CheckId. The database's row for a check may be missing
    or come from a backup, so it is relied on only for progress updates: to a pending check, or to a
    concluded check while a run is `in_flight`. Before any other write, GitHub is asked which checks
    exist.
    """
    if context.in_shadow(repository):
        return
    records, found = context.db.records(WrittenCheck), None
    for about, view in views.items():
        begun = WrittenCheck(repository=repository, sha=sha, external_id=str(about), name=view.name)
        digest = sha256(view.model_dump_json().encode()).hexdigest()
        completed = bool(view.conclusion)
        row = await records.first(**begun.model_dump(exclude_defaults=True)) or begun
        if row.digest == digest and (in_flight or not row.provisional):
            continue
        github = await context.github(repository)
        await records.put(begun)
        progress = row.completed == completed and (in_flight or not completed)
        check_id = row.check_id if progress else None
        if check_id is None or await checks.update(github, check_id, view) != completed:
            if found is None:
                only = view.name if len(views) == 1 else None
                found = await read_checks(context, repository, sha, only)
            outdated = _to_update(found, row, view)
            for check_id in outdated:
                await checks.update(github, check_id, view, str(about))
            if not outdated:
                check_id = await checks.create(github, sha, str(about), view)
        done = begun.replace(check_id=check_id, completed=completed, digest=digest)
        await records.put(done.replace(provisional=progress and completed))


def _to_update(found: Iterable[Check], row: WrittenCheck, view: CheckView) -> list[int]:
    """Return the ids of the checks to update: the newest match and any older pending ones.

    An empty list means that a new check must be created.
    """
    # GitHub's list may lack a check that was just created.
    completed = {row.check_id: row.completed} if row.check_id else {}
    for check in found:
        # After a lost database, a run's build may have another id than its check.
        same_run = view.details_url is not None and check.details_url == view.details_url
        if check.name == row.name and (check.external_id == row.external_id or same_run):
            completed[check.id] = check.completed
    newest = max(completed, default=None)
    # A completed check cannot be reopened. A new one of the same name takes its place.
    if newest is None or (completed[newest] and not view.conclusion):
        return []
    return [key for key in sorted(completed) if key == newest or not completed[key]]


async def fail_check(
    context: Context, repository: str, check: Check, title: str, summary: str
) -> None:
    """Fail a pending check directly on GitHub, for a build that is not in the database."""
    if not context.in_shadow(repository):
        view = CheckView(name=check.name, conclusion="failure", title=title, summary=summary)
        await checks.update(await context.github(repository), check.id, view)
