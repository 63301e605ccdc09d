"""Runs the slash commands of a comment or button and posts the reply, once despite retries."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from bot import markdown as md
from bot.builds import policies
from bot.builds.checks import CheckId, CheckKind, write_check
from bot.db.notes import Kind
from bot.errors import BadInput, Refused, WheelgateError
from bot.github import pulls, threads
from bot.github.errors import GitHubRefused, RateLimited
from bot.github.model import CheckView
from bot.logs import log
from bot.model import Model
from bot.policy.pulls import Commands
from bot.pulls.heads import KnownPull, known_pull
from bot.work.context import Context
from bot.work.keys import CommandKey
from bot.work.queue import Messages
from handlers.commands import buttons, replies
from handlers.commands.arguments import parse
from handlers.commands.call import Call
from handlers.commands.invocation import Invocation
from handlers.commands.lines import command_lines
from handlers.commands.table import help_text, look_up

MAX_COMMANDS = 5
MAX_LINE = 2000
MAX_TRIES = 6
"""How many attempts a comment's commands get before the reply reports an outage."""
HUNG_SECONDS = 45
"""A command that fails after running for this many seconds is not retried."""
CLOCK_SKEW = timedelta(minutes=10)
ANSWER_NAME = "wheelgate button"


class CallProgress(Model):
    """The stored progress of a comment's commands, from which a retry resumes."""

    schema_version: int = 1
    answers: tuple[str, ...] = ()
    refused: bool = False
    passed_over: int = 0
    """How many commands were ignored because they were not at the top of the comment."""
    tries: int = 0
    replying_since: datetime | None = None
    """When posting the reply was first attempted. If set, a retry checks GitHub before posting."""
    done: bool = False


CALLS = Kind("command", CallProgress, keep_days=120)


async def run_commands(context: Context, key: CommandKey, messages: Messages) -> None:
    repository = key.repository
    if context.in_shadow(repository):
        return
    for message in messages:
        call = Call.model_validate(message["call"])
        progress = await context.db.notes.get(CALLS, repository, call.id) or CallProgress()
        if progress.done:
            continue
        if call.comment is None:
            call, lines = await buttons.as_command(context, repository, call)
        else:
            lines, below = await context.blocking(command_lines, call.text)
            progress = progress.replace(passed_over=len(below))
        if lines:
            progress = await _run_lines(context, repository, call, lines, progress)
        elif not progress.passed_over or await _answered(context, repository, call):
            continue
        if not progress.done:
            await _reply(context, repository, call, progress)


async def _answered(context: Context, repository: str, call: Call) -> bool:
    """Tell if wheelgate has already replied to a comment, by asking GitHub.

    A database that was restored from a backup may have no record of the reply.
    """
    if call.issue is None or call.at is None:
        return False
    github, login = await context.github(repository), await context.app.login()
    with suppress(GitHubRefused):
        return await threads.has_comment(github, call.issue, login, _marker(call), call.at)
    return False


def _marker(call: Call) -> str:
    return f"<!-- wheelgate:reply {call.id} -->"


async def _run_lines(
    context: Context, repository: str, call: Call, lines: Sequence[str], progress: CallProgress
) -> CallProgress:
    """Run a comment's commands in order, storing each answer, and stop at the first refusal.

    Run nothing if GitHub already has wheelgate's reply to the comment.
    """
    while not progress.refused and (index := len(progress.answers)) < len(lines):
        began = time.monotonic()
        try:
            if index == 0 and await _answered(context, repository, call):
                return CallProgress(done=True)
            if len(lines) > MAX_COMMANDS or max(map(len, lines)) > MAX_LINE:
                raise BadInput(
                    f"A comment may hold {MAX_COMMANDS} commands of {MAX_LINE} characters each."
                )
            answer = await _run(context, repository, call, lines[index], f"{call.id}-{index}")
        except RateLimited:
            raise
        except Exception as error:
            outage = not isinstance(error, BadInput | Refused)
            progress = progress.replace(tries=progress.tries + 1)
            if outage and progress.tries < MAX_TRIES and time.monotonic() - began < HUNG_SECONDS:
                await context.db.notes.put(CALLS, repository, call.id, progress)
                raise
            cause = str(error) if isinstance(error, WheelgateError) else "See the server's log."
            answer = f"**{'Not finished' if outage else 'Refused'}.** {md.text(cause, 2000)}"
            answer += " The commands after it were not run." if lines[index + 1 :] else ""
            progress = progress.replace(refused=True)
        answer = md.paragraphs(f"> {_heading(lines[index], call.actor)}", answer)
        progress = progress.replace(answers=(*progress.answers, answer))
        await context.db.notes.put(CALLS, repository, call.id, progress)
    return progress


def _heading(line: str, actor: str) -> str:
    """Return the reply's heading for a command, which quotes the command and names its author.

    For `hold`, `resume`, `discard` and unknown commands, it has only the command's name: the reason
    may be private, and the reply stays after the comment is deleted.
    """
    with suppress(BadInput):
        if look_up(line)[0].name not in ("hold", "resume", "discard"):
            return f"{md.code(f'/wheelgate {line}', 200)} by {md.text(actor)}"
    return md.code(f"/wheelgate {line.split()[0]}", 200)


async def _run(context: Context, repository: str, call: Call, line: str, request_id: str) -> str:
    command, rest = look_up(line)
    current = await policies.in_force(context, repository, afresh=True)
    roles = current.policy.commands if current else Commands()
    github = await context.github(repository)
    # Whoever can comment can read, whatever the collaborators' list says.
    if command.role(roles) != "read":
        command.permit(roles, call.actor, await threads.role_of(github, call.actor))
    if command.run is None:
        return help_text(roles)
    current = current or await policies.required(context, repository, afresh=False)
    cmd = Invocation(context, repository, current, call, request_id)
    if call.on_pull and call.issue:
        pull = await pulls.get_pull(github, call.issue)
        if pull is None:
            raise Refused(f"GitHub no longer has pull request {call.issue}.")
        before = await context.db.records(KnownPull).first(repository=repository, number=call.issue)
        cmd = replace(cmd, pull=pull, pull_history=known_pull(repository, before, pull))
    elif call.sha:
        cmd = replace(cmd, pressed=await buttons.pressed_builds(context, repository, call))
    elif call.tracked and call.tracked.by == await context.app.login():
        cmd = replace(cmd, tracked=call.tracked.channel)
    heads = cmd.pull_history.heads if cmd.pull_history else ()
    return await command.run(cmd, parse(rest, command.takes, current.policy, heads))


async def _reply(context: Context, repository: str, call: Call, progress: CallProgress) -> None:
    notes, text = context.db.notes, md.paragraphs(*progress.answers)
    try:
        if call.issue is not None:
            await _comment(context, repository, call, call.issue, progress)
        elif call.sha:
            # With no issue to comment on, reply in a check. It is no verdict, so it is never red.
            title = f"{'Refused' if progress.refused else 'Done'}: {call.text} by {call.actor}"
            view = CheckView(name=ANSWER_NAME, conclusion="success", title=title, summary=text)
            await write_check(context, repository, call.sha, CheckId(CheckKind.ANSWER), view)
    except GitHubRefused as error:
        log.warning("reply refused", call=call.id, error=str(error))
    await notes.put(CALLS, repository, call.id, CallProgress(done=True))


async def _comment(
    context: Context, repository: str, call: Call, number: int, progress: CallProgress
) -> None:
    github, marker = await context.github(repository), _marker(call)
    since, login = progress.replying_since, await context.app.login()
    if not (since and await threads.has_comment(github, number, login, marker, since - CLOCK_SKEW)):
        begun = progress.replace(replying_since=since or context.now())
        await context.db.notes.put(CALLS, repository, call.id, begun)
        skipped = replies.passed_over(progress.passed_over) if progress.passed_over else None
        text = md.paragraphs(marker, skipped, *progress.answers)
        await threads.comment(github, number, md.fit(text))
    if call.comment:
        reaction = "confused" if progress.refused or not progress.answers else "+1"
        await threads.react(github, call.kind, call.comment, reaction)
