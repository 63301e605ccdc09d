"""The slash commands for builds: status, plan, build, retry and cancel."""

from collections.abc import Awaitable, Callable, Sequence

from bot import markdown as md
from bot.builds.dispatch import cancel_build
from bot.builds.model import IN_FLIGHT, Build, RunRecord, verdict_of
from bot.builds.start import Trigger, plan_builds, queue_runs
from bot.db.notes import Kind
from bot.errors import BadInput, Refused
from bot.github.model import Proposal
from bot.model import Model
from bot.policy.plan import PlannedRun, Selection, building_channel, plan_runs
from bot.pulls import results
from bot.pulls.commits import refs_of
from bot.pulls.needs import pull_channels
from bot.pulls.rollup import closed_to_forks
from bot.pulls.rollup_checks import rollup_check
from bot.releases import holds
from bot.releases.model import WAITING
from bot.retries.retry import ask_retry
from bot.work.keys import CommitKey
from bot.work.queue import Wake
from handlers.commands import replies
from handlers.commands.arguments import Arguments
from handlers.commands.invocation import Invocation

MAX_RUNS = 200


class ChosenBuilds(Model):
    """The builds that a command acts on, stored so that a retried command acts on the same ones."""

    schema_version: int = 2
    ids: tuple[str, ...] = ()
    planned: tuple[Build, ...] = ()
    """The new builds that a `build` command is to queue."""
    subject: str = ""
    noted: frozenset[str] = frozenset()
    """The ids of the builds that get an extra remark in the reply.

    `build` remarks that the pull request does not require them. `retry` says why, if it cannot
    retry them.
    """


CHOSEN = Kind("command-builds", ChosenBuilds, keep_days=10)


async def _choose_once(
    cmd: Invocation,
    arguments: Arguments,
    choose: Callable[[Invocation, Arguments], Awaitable[ChosenBuilds]],
) -> ChosenBuilds:
    chosen = await cmd.context.db.notes.get(CHOSEN, cmd.repository, cmd.request_id)
    if chosen is None:
        chosen = await choose(cmd, arguments)
        await cmd.context.db.notes.put(CHOSEN, cmd.repository, cmd.request_id, chosen)
    return chosen


async def status(cmd: Invocation, arguments: Arguments) -> str:
    if pull := cmd.head(arguments):
        _, rollup = await cmd.commit(pull)
        view = rollup_check(rollup, cmd.current.info.policy_error)
        return md.paragraphs(f"**{md.text(view.title)}**", view.summary)
    db, named = cmd.context.db, arguments.one("channel") or cmd.tracked
    if not named and not arguments.one("run"):
        held = {n: await holds.hold_of(db, cmd.repository, n) for n in cmd.policy.channels}
        return replies.channels(held, cmd.current.info.policy_error)
    subject, builds = await cmd.builds(arguments)
    hold = await holds.hold_of(db, cmd.repository, named) if named else None
    promotions = await db.promotions.find(build_id=[build.id for build in builds])
    return replies.status(subject, builds, promotions, hold)


async def plan(cmd: Invocation, arguments: Arguments) -> str:
    pull = cmd.head(arguments)
    planned = await _plan_by_channel(cmd, arguments, pull)
    runs = [(channel, run) for channel, (_, found) in planned.items() for run in found]
    return replies.plan(runs, cmd.policy, pull.sha if pull else None)


async def build(cmd: Invocation, arguments: Arguments) -> str:
    context, repository = cmd.context, cmd.repository
    chosen = await _choose_once(cmd, arguments, _new_builds)
    await queue_runs(context, chosen.planned)
    if (first := chosen.planned[0]).commit:
        await context.wake(Wake(CommitKey(repository, first.commit), {"pull": first.pull}))
    return replies.started(chosen.planned, unrequired=chosen.noted)


async def _new_builds(cmd: Invocation, arguments: Arguments) -> ChosenBuilds:
    context, repository, pull = cmd.context, cmd.repository, cmd.head(arguments)
    if cmd.pull and not pull:
        raise Refused(
            "On a pull request, only a pull_request channel is built. Ask for others on an issue."
        )
    if pull and pull.fork and not arguments.one("commit"):
        raise Refused(
            "This pull request is from a fork, so name the commit that you have read: "
            f"/wheelgate build {pull.sha}"
        )
    trigger = Trigger("command", cmd.call.actor, pull, nonce=cmd.request_id)
    builds = []
    for name, (request, _) in (await _plan_by_channel(cmd, arguments, pull)).items():
        builds += await plan_builds(context, cmd.current, name, request, trigger)
    active = await context.db.builds.find(repository=repository, state=("queued", *IN_FLIGHT))
    under_way = {_duplicate_key(build) for build in active if not build.cancellation}
    if new := [build for build in builds if _duplicate_key(build) not in under_way]:
        refs = (await cmd.commit(pull))[0].refs if pull else {}
        unrequired = (b.id for b in new if pull and b.cells[0].ref not in refs.get(b.channel, ()))
        return ChosenBuilds(planned=tuple(new), noted=frozenset(unrequired))
    raise Refused("These builds are under way already. Wait for them, or cancel them first.")


def _duplicate_key(build: Build) -> tuple[object, ...]:
    """Return a key that is equal for builds of the same cells, commits and variables."""
    asked = build.request
    where = (build.channel, build.workflow, build.cells, asked.families, asked.custom, build.commit)
    return (*where, asked.source_sha, *sorted(asked.variables.items()))


async def _plan_by_channel(
    cmd: Invocation, arguments: Arguments, pull: Proposal | None
) -> dict[str, tuple[Selection, list[PlannedRun]]]:
    """Plan a `build` or `plan` command. Map each channel to its matrix selection and its runs."""
    policy, planned = cmd.policy, {}
    for name in await _channels(cmd, arguments, pull):
        channel = building_channel(policy, name)
        request = Selection(
            refs=arguments.all("ref") or await refs_of(cmd.context, cmd.current, channel),
            python=arguments.all("python"),
            platforms=arguments.all("platform"),
            families=arguments.all("family"),
            axes=arguments.axes,
            settings=arguments.settings,
            fork=pull is not None and pull.fork,
        )
        runs = plan_runs(policy, name, request)
        runs = [run for run in runs if policy.workflows[run.name].inputs is not None]
        for run in runs:
            if request.fork and (closed := closed_to_forks(run.name, policy.workflows[run.name])):
                raise Refused(closed)
        planned[name] = request, runs
    total = sum(len(runs) for _, runs in planned.values())
    if total > MAX_RUNS:
        raise Refused(f"That is {total} runs, and one command starts at most {MAX_RUNS}.")
    if total == 0:
        raise Refused(f"Channel {', '.join(planned)} has no such run that wheelgate dispatches.")
    return planned


async def _channels(cmd: Invocation, arguments: Arguments, pull: Proposal | None) -> Sequence[str]:
    """Choose the channels that a `build` or `plan` command applies to.

    On a pull request, unless a channel is named, prefer the channels that have the requested refs
    and that the pull request requires.
    """
    if pull is None or arguments.one("channel"):
        return [cmd.channel(arguments)]
    commit, _ = await cmd.commit(pull)
    channels = {n: c for n, c in pull_channels(cmd.policy).items() if "pull_request" in c.on}
    if not channels:
        raise Refused("The workflows start their own runs for pull requests. Push, or use retry.")
    refs = set(arguments.all("ref"))
    fitting = [name for name in channels if refs <= set(channels[name].refs)] or list(channels)
    needed = [name for name in fitting if name in commit.needed]
    if not needed and len(fitting) > 1:
        raise BadInput(f"This pull request needs no build. Name a channel: {', '.join(fitting)}.")
    return (needed[:1] if refs else needed) or fitting


async def retry(cmd: Invocation, arguments: Arguments) -> str:
    chosen = await _choose_once(cmd, arguments, _retry_candidates)
    subject, families, lines, refusals = chosen.subject, arguments.all("family"), [], {}
    builds = [await cmd.context.db.runs.get(build_id) for build_id in chosen.ids]
    for run in builds:
        try:
            when = await ask_retry(
                cmd.context, run, actor=cmd.call.actor, request_id=cmd.request_id, families=families
            )
        except (Refused, BadInput) as refusal:
            if run.id in chosen.noted:
                refusals[run.id] = str(refusal)
        else:
            lines.append(replies.retrying(run, waits=when == "when_run_ends"))
    if not lines:
        why = " ".join(list(dict.fromkeys(refusals.values()))[:3])
        raise Refused(why or f"Nothing has failed in {subject}, so there is nothing to retry.")
    lines += [replies.not_retried(b, refusals[b.id]) for b in builds if b.id in refusals]
    what = f"the failed tests of {', '.join(families)}" if families else "what failed"
    return md.paragraphs(md.text(f"Retrying {what} in {subject}."), md.bullets(lines))


async def _retry_candidates(cmd: Invocation, arguments: Arguments) -> ChosenBuilds:
    """Choose the builds that a `retry` command applies to: those that have not passed.

    If only one build matches, it is chosen even if it passed, as its verdict may be out of date.
    """
    subject, builds = await cmd.builds(arguments)
    states = {run.id: verdict.state for run in builds if (verdict := verdict_of(run))}
    noted = builds
    if len(builds) > 1:
        builds = [run for run in builds if states.get(run.id) != "passed"]
        noted = [run for run in builds if run.error or states.get(run.id) == "blocked"]
    ids = tuple(run.id for run in builds)
    return ChosenBuilds(ids=ids, subject=subject, noted=frozenset(run.id for run in noted))


async def cancel(cmd: Invocation, arguments: Arguments) -> str:
    chosen = await _choose_once(cmd, arguments, _unfinished)
    builds = [await cmd.context.db.runs.get(build_id) for build_id in chosen.ids]
    reason, discarded = f"Cancelled by {cmd.call.actor}.", []
    for run in builds:
        if run.run_id and await _waits_to_ship(cmd, run):
            done = await holds.discard(
                cmd.context, cmd.repository, run.run_id, cmd.decision(reason), "cancel"
            )
            discarded.append(replies.discarded(done))
        await cancel_build(cmd.context, run, reason)
    names = md.bullets(map(results.name, builds))
    return md.paragraphs(md.text(f"Cancelled for {chosen.subject}:"), names, *discarded)


async def _waits_to_ship(cmd: Invocation, build: RunRecord) -> bool:
    waiting = (*WAITING, "unapproved")
    return bool(await cmd.context.db.promotions.count(build_id=build.id, state=waiting))


async def _unfinished(cmd: Invocation, arguments: Arguments) -> ChosenBuilds:
    subject, builds = await cmd.builds(arguments)
    # A run that has ended is cancelled only by name, since that discards its promotion.
    named = bool(arguments.one("run")) and bool(builds) and await _waits_to_ship(cmd, builds[0])
    if found := tuple(run.id for run in builds if named or _is_open(run)):
        return ChosenBuilds(ids=found, subject=subject)
    raise Refused(f"Nothing is queued or running for {subject}.")


def _is_open(build: RunRecord) -> bool:
    """Tell if a build has not ended, or if a retry of it may be about to start."""
    attempt = build.run.attempt if build.run else 0
    requests = build.retry_log.requests if isinstance(build, Build) else ()
    asked = any(ask.attempt == attempt and not ask.withdrawn for ask in requests)
    return build.state in ("queued", *IN_FLIGHT) or build.rerun_unseen or asked
