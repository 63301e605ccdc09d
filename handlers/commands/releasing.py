"""The commands on releases: promote, hold, resume, yank and unyank."""

from bot.errors import BadInput, Refused
from bot.flows import holds, operate
from bot.gate.runs import Promotion
from bot.report import markdown as md
from bot.report import replies, words
from handlers.commands.arguments import Arguments
from handlers.commands.scene import Scene


async def promote(scene: Scene, arguments: Arguments) -> str:
    run_id = await _run(scene, arguments)
    decision = scene.decision(arguments.reason)
    asked = await operate.promote(scene.context, scene.repository, run_id, decision)
    if not asked.promotions:
        raise Refused(
            f"Run {run_id} has not passed, and nothing forces the gate. "
            f"{words.headline(asked.verdict)}."
        )
    return replies.promoted(run_id, asked.promotions)


async def _run(scene: Scene, arguments: Arguments) -> int:
    if named := arguments.one("run"):
        return int(named)
    if scene.pull:
        raise Refused("A run for a pull request or merge group is never promoted.")
    runs = [build.run_id for build in scene.pressed or () if build.run_id]
    if scene.tracked:
        waiting = await scene.context.db.promotions.find(
            repository=scene.repository, channel=scene.tracked, state="unapproved"
        )
        runs = list(dict.fromkeys(each.run_id for each in waiting))
    # A number in the reason may be the run that was meant.
    if len(runs) != 1 or any(map(str.isdigit, arguments.reason)):
        waiting_runs = (
            f" These wait for approval: {words.some(map(str, runs), 10)}." if runs else ""
        )
        raise BadInput(f"Name the run to promote first, by its id or URL.{waiting_runs}")
    return runs[0]


def _release_channel(scene: Scene, arguments: Arguments) -> str:
    name = scene.channel(arguments)
    if not scene.policy.channels[name].release:
        raise Refused(f"Channel {name} has no release store, so it ships nothing.")
    return name


async def hold(scene: Scene, arguments: Arguments) -> str:
    db, channel = scene.context.db, _release_channel(scene, arguments)
    decision = scene.decision(arguments.reason)
    await holds.hold(db, scene.repository, channel, decision)
    standing = await holds.hold_of(db, scene.repository, channel) or decision
    resume_line = md.code(f"/wheelgate resume {channel}")
    return (
        f"Channel {md.code(channel)} is {replies.on_hold(standing)}\n\n"
        f"Builds go on, and nothing ships until {resume_line}."
    )


async def resume(scene: Scene, arguments: Arguments) -> str:
    channel = _release_channel(scene, arguments)
    decision = scene.decision(arguments.reason)
    if await holds.resume(scene.context.db, scene.repository, channel, decision):
        return f"Channel {md.code(channel)} ships again. What waited is judged again first."
    return f"Channel {md.code(channel)} is not on hold."


async def yank(scene: Scene, arguments: Arguments) -> str:
    promotion = await _released(scene, arguments)
    if not arguments.reason:
        raise BadInput("Give a reason after the receipt or run. pip shows it to users.")
    await operate.set_yanked(
        scene.context, promotion, scene.decision(arguments.reason), yanked=True
    )
    return replies.yanked(promotion, yanked=True)


async def unyank(scene: Scene, arguments: Arguments) -> str:
    promotion, decision = await _released(scene, arguments), scene.decision(arguments.reason)
    await operate.set_yanked(scene.context, promotion, decision, yanked=False)
    return replies.yanked(promotion, yanked=False)


async def _released(scene: Scene, arguments: Arguments) -> Promotion:
    if name := arguments.one("receipt"):
        return await operate.released(scene.context, scene.repository, name)
    raise BadInput("Name the release by its receipt or its run. Its check shows both.")
