"""Writing a check: only when it has changed, and never twice."""

from hashlib import sha256

from bot.db.notes import Kind
from bot.github import checks
from bot.github.model import CheckView
from bot.model import Model
from bot.work.context import Context


class WrittenCheck(Model):
    """A check as GitHub has it. Without a digest, a write was begun whose end is not known."""

    check_id: int | None = None
    completed: bool = False
    digest: str | None = None


CHECKS = Kind("check", WrittenCheck, keep_days=120)


async def write_check(
    context: Context, repository: str, sha: str, external_id: str, view: CheckView
) -> None:
    """Only one key may write the checks of an `external_id`. Buttons bring that id back."""
    if context.in_shadow(repository):
        return
    notes, place = context.db.notes, (f"{repository}/{sha}", f"{external_id} {view.name}")
    digest = sha256(view.model_dump_json().encode()).hexdigest()
    written = await notes.get(CHECKS, *place)
    if written and written.digest == digest:
        return
    github = await context.github(repository)
    if written and written.digest is None:
        found = await checks.newest(github, sha, view.name, external_id, context.app.id)
        written = WrittenCheck(check_id=found[0], completed=found[1]) if found else None
    await notes.put(CHECKS, *place, WrittenCheck())
    # A completed check cannot be reopened. A new one of the same name takes its place.
    if written is None or written.check_id is None or (written.completed and not view.conclusion):
        check_id = await checks.create(github, sha, external_id, view)
    else:
        await checks.update(github, check_id := written.check_id, view)
    done = WrittenCheck(check_id=check_id, completed=view.conclusion is not None, digest=digest)
    await notes.put(CHECKS, *place, done)
