"""Writing a check: only when it has changed, and never twice."""

from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple, Self

from bot.github import checks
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
    """What a check is about. GitHub keeps it as the `external_id`, and buttons bring it back."""

    kind: CheckKind
    subject: str = ""
    """A build's id, or a family."""

    def __str__(self) -> str:
        return ":".join(filter(None, self))

    @classmethod
    def parse(cls, external_id: str) -> Self | None:
        kind, _, subject = external_id.partition(":")
        return cls(CheckKind(kind), subject) if kind in list(CheckKind) else None


class WrittenCheck(Record):
    """A check as it was last written. Without a digest, the outcome of that write is unknown."""

    table = "app_check"
    repository: str
    sha: str
    external_id: str
    name: str
    check_id: int | None = None
    completed: bool = False
    digest: str | None = None


async def checks_of(context: Context, repository: str, sha: str) -> list[CheckId]:
    """The checks that wheelgate has written on a commit."""
    written = await context.db.records(WrittenCheck).find(repository=repository, sha=sha)
    return [found for each in written if (found := CheckId.parse(each.external_id))]


async def write_check(
    context: Context, repository: str, sha: str, about: CheckId, view: CheckView
) -> None:
    """Create or update a check if it has changed. Only one key may write a given `about`."""
    if context.in_shadow(repository):
        return
    records, external_id = context.db.records(WrittenCheck), str(about)
    begun = WrittenCheck(repository=repository, sha=sha, external_id=external_id, name=view.name)
    digest = sha256(view.model_dump_json().encode()).hexdigest()
    written = await records.first(**begun.model_dump(exclude_defaults=True))
    if written and written.digest == digest:
        return
    github = await context.github(repository)
    if written and written.digest is None:
        found = await checks.newest(github, sha, view.name, external_id, context.app.id)
        written = begun.replace(check_id=found[0], completed=found[1]) if found else None
    await records.put(begun)
    # A completed check cannot be reopened. A new one of the same name takes its place.
    if written is None or written.check_id is None or (written.completed and not view.conclusion):
        check_id = await checks.create(github, sha, external_id, view)
    else:
        await checks.update(github, check_id := written.check_id, view)
    await records.put(
        begun.replace(check_id=check_id, completed=bool(view.conclusion), digest=digest)
    )
