"""The table of slash commands, which drives parsing, permissions, help and the reference docs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import cast, get_args

from bot import markdown as md
from bot.errors import BadInput, Refused, suggest
from bot.policy.pulls import Commands, Role
from handlers.commands import building, releasing
from handlers.commands.arguments import LISTS, QUOTES, Arguments
from handlers.commands.call import PREFIX
from handlers.commands.invocation import Invocation

ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class Command:
    name: str
    takes: tuple[str, ...]
    """The names of its arguments. With `reason`, all after the first argument is free text."""
    summary: str
    run: Callable[[Invocation, Arguments], Awaitable[str]] | None
    """Runs the command and returns the reply. None for `help`, which needs no policy."""

    def role(self, roles: Commands) -> Role:
        return cast(Role, getattr(roles, self.name))

    def permit(self, roles: Commands, actor: str, role: Role | None) -> None:
        if role is None or ROLES.index(role) < ROLES.index(self.role(roles)):
            raise Refused(
                f"{self.name} needs the role {self.role(roles)} or above, "
                f"and {actor} has {role or 'none'}. Ask someone who has it."
            )


_MATRIX = ("commit", "channel", *LISTS, "variable")
_RUNS = ("commit", "channel", "run")

COMMANDS = {
    command.name: command
    for command in (
        Command("help", (), "List the commands.", None),
        Command("status", _RUNS, "Show how the builds stand.", building.status),
        Command("plan", _MATRIX, "Show what `build` would start.", building.plan),
        Command("build", _MATRIX, "Start the matrix, or a part of it.", building.build),
        Command("retry", (*_RUNS, *LISTS), "Run failed jobs again.", building.retry),
        Command(
            "cancel",
            (*_RUNS, "ref", "python", "platform"),
            "Stop queued and running builds.",
            building.cancel,
        ),
        Command(
            "promote",
            ("run", "to", "reason"),
            "Release a run that passed, or take its releases to an onward channel.",
            releasing.promote,
        ),
        Command("hold", ("channel", "reason"), "Stop a channel from shipping.", releasing.hold),
        Command("resume", ("channel", "reason"), "End a hold.", releasing.resume),
        Command("discard", ("run", "reason"), "Ship nothing more of a run.", releasing.discard),
        Command(
            "yank",
            ("receipt", "reason"),
            "Yank a run or a receipt, and hold its channel.",
            releasing.yank,
        ),
        Command("unyank", ("receipt", "reason"), "Undo a yank.", releasing.unyank),
    )
}


def look_up(line: str) -> tuple[Command, str]:
    """Return the command that a line starts with, and its arguments. An empty line means `help`."""
    word, _, rest = " ".join(line.split()).partition(" ")
    name = word.strip(QUOTES + ".,;:!?-").lower() or "help"
    if name not in COMMANDS:
        raise BadInput(f"There is no command {word[:80]!r}. {suggest(name, COMMANDS)}")
    return COMMANDS[name], rest


def overview(roles: Commands) -> str:
    rows = (
        [f"`{PREFIX} {name}`", ", ".join(command.takes), command.summary, command.role(roles)]
        for name, command in COMMANDS.items()
    )
    return md.table(["Command", "Arguments", "What it does", "Least role"], rows)


def help_text(roles: Commands) -> str:
    return md.paragraphs(
        overview(roles),
        "Start a line with a command. Name its arguments, as in "
        f"`{PREFIX} build ref=REF python=3.12,3.13 VARIABLE=VALUE`, or give just the values. "
        "One that takes python takes a channel's further axes too, as in `cuda=126`.",
    )
