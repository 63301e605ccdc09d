"""The slash commands for releases: promote, hold, resume, discard, yank and unyank."""

from bot import markdown as md
from bot import words
from bot.builds import verdicts
from bot.errors import BadInput, Refused
from bot.known_good.discard import discard as discard_run
from bot.releases import approval, holds, yanks
from bot.releases.onward.queueing import promote_onward
from handlers.commands import replies
from handlers.commands.arguments import Arguments
from handlers.commands.invocation import Invocation


async def promote(cmd: Invocation, arguments: Arguments) -> str:
    decision = cmd.decision(arguments.reason)
    if to := arguments.one("to"):
        name = _receipts(arguments)
        promotions = await promote_onward(cmd.context, cmd.repository, name, to, decision)
        return replies.promoted_onward(promotions)
    run_id = await _run_to_promote(cmd, arguments)
    asked = await approval.promote(cmd.context, cmd.repository, run_id, decision)
    if not asked.promotions:
        raise Refused(
            f"Run {run_id} has not passed, and nothing forces the gate. "
            f"{verdicts.headline(asked.verdict)}."
        )
    return replies.promoted(run_id, asked.promotions)


async def _run_to_promote(cmd: Invocation, arguments: Arguments) -> int:
    if named := arguments.one("run"):
        return int(named)
    if cmd.pull:
        raise Refused("A run for a pull request or merge group is never promoted.")
    runs = [build.run_id for build in cmd.pressed or () if build.run_id]
    if cmd.tracked:
        waiting = await cmd.context.db.promotions.find(
            repository=cmd.repository, channel=cmd.tracked, state="unapproved"
        )
        runs = list(dict.fromkeys(promotion.run_id for promotion in waiting))
    # A number in the reason may be the run that was meant.
    if len(runs) != 1 or any(map(str.isdigit, arguments.reason)):
        hint = f" These wait for approval: {words.some(map(str, runs), 10)}." if runs else ""
        raise BadInput(f"Name the run to promote first, by its id or URL.{hint}")
    return runs[0]


def _release_channel(cmd: Invocation, arguments: Arguments) -> str:
    name = cmd.channel(arguments)
    if not cmd.policy.channels[name].release:
        raise Refused(f"Channel {name} has no release store, so it ships nothing.")
    return name


async def hold(cmd: Invocation, arguments: Arguments) -> str:
    channel = _release_channel(cmd, arguments)
    decision = cmd.decision(arguments.reason)
    held = await holds.hold(cmd.context, cmd.repository, channel, decision)
    resume_line = md.code(f"/wheelgate resume {channel}")
    return md.paragraphs(
        f"Channel {md.code(channel)} is on hold.",
        f"Builds go on, and nothing ships until {resume_line}.",
        *replies.warnings(held.warnings),
    )


async def resume(cmd: Invocation, arguments: Arguments) -> str:
    channel = _release_channel(cmd, arguments)
    decision = cmd.decision(arguments.reason)
    if await holds.resume(cmd.context, cmd.repository, channel, decision):
        return f"Channel {md.code(channel)} ships again. What waited is judged again first."
    return f"Channel {md.code(channel)} is not on hold."


async def discard(cmd: Invocation, arguments: Arguments) -> str:
    if not (run := arguments.one("run")) or not arguments.reason:
        raise BadInput("Name the run by its id or URL, and give a reason after it.")
    decision = cmd.decision(arguments.reason)
    return replies.discarded(await discard_run(cmd.context, cmd.repository, int(run), decision))


async def yank(cmd: Invocation, arguments: Arguments) -> str:
    names = _receipts(arguments)
    if not arguments.reason:
        raise BadInput("Give a reason after the receipt or run. It is public: pip shows it.")
    decision = cmd.decision(arguments.reason)
    done = await yanks.set_yanked(cmd.context, cmd.repository, names, decision, yanked=True)
    return replies.yanked(done, yanked=True)


async def unyank(cmd: Invocation, arguments: Arguments) -> str:
    names, decision = _receipts(arguments), cmd.decision(arguments.reason)
    done = await yanks.set_yanked(cmd.context, cmd.repository, names, decision, yanked=False)
    return replies.yanked(done, yanked=False)


def _receipts(arguments: Arguments) -> str:
    if names := arguments.one("receipt"):
        return names
    raise BadInput("Name the release by its receipt or its run. Its check shows both.")
