"""Writing a check: only when it has changed, and never twice."""

from collections.abc import Sequence
from hashlib import sha256

from bot.db.notes import Kind
from bot.db.work import Message
from bot.flows import policies
from bot.flows.context import Context
from bot.github import checks
from bot.model import Model
from bot.report.build import build_check
from bot.report.check import CheckView


class Written(Model):
    """A check as GitHub has it. Without a digest, a write was begun whose end is not known."""

    check_id: int | None = None
    completed: bool = False
    digest: str | None = None


WRITTEN = Kind("check", Written, keep_days=120)


async def write_check(
    context: Context, repository: str, sha: str, external_id: str, view: CheckView
) -> None:
    """Only one key may write the checks of an `external_id`. Buttons bring that id back."""
    if context.in_shadow(repository):
        return
    notes, place = context.db.notes, (f"{repository}/{sha}", f"{external_id} {view.name}")
    digest = sha256(view.model_dump_json().encode()).hexdigest()
    written = await notes.get(WRITTEN, *place)
    if written and written.digest == digest:
        return
    github = await context.github(repository)
    if written and written.digest is None:
        found = await checks.newest(github, sha, view.name, external_id, context.app.id)
        written = Written(check_id=found[0], completed=found[1]) if found else None
    await notes.put(WRITTEN, *place, Written())
    # A completed check cannot be reopened. A new one of the same name takes its place.
    if written is None or written.check_id is None or (written.completed and not view.conclusion):
        check_id = await checks.create(github, sha, external_id, view)
    else:
        await checks.update(github, check_id := written.check_id, view)
    done = Written(check_id=check_id, completed=view.conclusion is not None, digest=digest)
    await notes.put(WRITTEN, *place, done)


async def show_build(context: Context, subject: str, _: Sequence[Message]) -> None:
    repository, _colon, build_id = subject.partition(":")
    build = await context.db.builds.get(build_id)
    sha = build.run.head_sha if build.run else build.branch_sha
    if sha and build.state != "dropped":
        terms = await policies.frozen_terms(context.db, build)
        promotions = await context.db.promotions.find(build_id=build.id)
        view = build_check(build, terms, promotions[::-1])
        await write_check(context, repository, sha, f"build:{build.id}", view)
