"""Running failed jobs again inside their run, when a person asks or the policy says so."""

from collections.abc import Sequence
from typing import Literal

from bot.db.work import Message, Wake
from bot.errors import Refused
from bot.flows import keys, policies
from bot.flows.context import Context
from bot.flows.reading import read_facts
from bot.gate.failures import failures, requested
from bot.gate.judge import judge
from bot.gate.runs import Build, RetryRequest
from bot.github import actions
from bot.policy.plan import pick

SETTLE_SECONDS = 5


async def ask_retry(
    context: Context, build: Build, *, actor: str, request_id: str, families: Sequence[str] = ()
) -> Literal["now", "when_run_ends"]:
    """Have all failures, or those of some families, run again, outside the automatic budgets."""
    build = await context.db.builds.get(build.id)
    key = keys.retry(build.repository, build.id)
    request = next((each for each in build.retry_requests if each.id == request_id), None)
    if request is None:
        request = new = await _request(context, build, actor, request_id, families)

        def add(now: Build) -> Build:
            others = (each for each in now.retry_requests if each.id != request_id)
            return now.replace(retry_requests=(*others, new), not_retried=None)

        await context.wake(Wake(key, delay=SETTLE_SECONDS))
        await context.db.builds.change(build.id, add)
    await context.wake(Wake(key))
    return "when_run_ends" if request.waits else "now"


async def _request(
    context: Context, build: Build, actor: str, request_id: str, families: Sequence[str]
) -> RetryRequest:
    if context.in_shadow(build.repository):
        raise Refused(f"{build.repository} is in shadow mode, so nothing is re-run.")
    if build.follows:
        raise Refused("A follow-up gates nothing, so wheelgate does not retry it. Use GitHub's UI.")
    if build.run_id is None:
        raise Refused("This build has no run, so there is nothing to retry.")
    terms = await policies.frozen_terms(context.db, build)
    for family in families:
        pick("family", family, terms.policy.families)
    run = await actions.get_run(await context.github(build.repository), build.run_id)
    if run is None:
        raise Refused(f"Run {build.run_id} was deleted. Start a new build.")
    if (context.now() - run.created_at).days >= 30:
        raise Refused(f"GitHub re-runs nothing older than 30 days, as run {run.id} is.")
    facts = await read_facts(context, build.repository, run)
    found = list(failures(judge(terms, facts)))
    request = RetryRequest(
        id=request_id,
        actor=actor,
        families=tuple(families),
        attempt=run.attempt,
        waits=not run.finished,
    )
    if requested(request, found, facts):
        return request
    if any(each.is_build and each.family is None for each in found):
        raise Refused(f"The build of run {run.id} failed. Retry without naming a family.")
    what = f"No test of {', '.join(families)}" if families else "No job"
    raise Refused(f"{what} has failed in run {run.id}, so there is nothing to retry.")


async def retry(context: Context, subject: str, messages: Sequence[Message]) -> float | None:
    return None
