"""Writing the check of a run that is not for a pull request."""

from bot.builds import policies
from bot.builds.checks import CheckId, CheckKind, write_checks
from bot.builds.model import Build, Carrier
from bot.builds.recovery.copies import with_copies
from bot.releases.onward.suite import tested_by
from bot.tracking.check import build_check
from bot.work.context import Context
from bot.work.keys import CheckKey
from bot.work.queue import Messages


async def show_build(context: Context, key: CheckKey, _: Messages) -> None:
    repository, build_id = key.repository, key.build_id
    build = await context.db.runs.get(build_id)
    if isinstance(build, Carrier):
        # A carrier has no check. Its promotion is shown in the check of the run that tests it.
        carried = await context.db.promotions.find(build_id=build.id)
        suites = [promotion.suite_id for promotion in carried]
        build = await context.db.runs.first(id=suites) or build
    sha = build.run.head_sha if build.run else build.branch_sha
    if sha and build.state != "dropped":
        terms = await policies.frozen_terms(context.db, build)
        if isinstance(build, Build) and build.released:
            promotions = await tested_by(context.db, build)
        else:
            promotions = await context.db.promotions.find(build_id=build.id)
        view = with_copies(build_check(build, terms, promotions[::-1]), [build])
        views = {CheckId(CheckKind.BUILD, build.id): view}
        await write_checks(context, repository, sha, views, in_flight=build.state == "running")
