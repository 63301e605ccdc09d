"""Lists and runs the `wheelgate` subcommands, importing only the one that is called."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Annotated, Any

import typer

from bot.errors import WheelgateError
from handlers.job import main as job_client

# name: (module, summary). The module has a function of that name, whose docstring is its help.
# The job client parses and runs its own commands, so they are here only for --help.
COMMANDS = {
    "demo": ("demo.command", "Play a release from end to end against a local GitHub."),
    "init": ("init", "Write a starter policy, its workflows and IAM policies."),
    "setup": ("setup", "Register the GitHub App."),
    "doctor": ("doctor", "Find what would fail in the first night."),
    "serve": ("serve", "Run the GitHub App."),
    "schema": ("init", "Print the policy's JSON Schema."),
    "plan": ("plan", "Show the runs that a channel would dispatch."),
    "verdict": ("verdict", "Judge one run."),
    "replay": ("replay", "Judge recorded runs under a policy or a what-if."),
    "history": ("history", "List the runs that the server has judged."),
    **{name: ("", summary) for name, summary in job_client.COMMANDS.items()},
    "gate": ("gate", "In a run's last job: judge the run, and hand on its files."),
    "build": ("build", "Start a channel's matrix by hand."),
    "promote": ("promote", "Release a run that passed the gate."),
    "hold": ("release", "Stop a channel's promotions."),
    "resume": ("release", "Let a held channel promote again."),
    "discard": ("release", "Ship nothing more of a run."),
    "yank": ("release", "Mark a promotion's files as yanked, and hold its channel."),
    "unyank": ("release", "Undo a yank."),
    "why": ("records", "Say what a released wheel was tested on, and who let it out."),
    "fetch": ("fetch", "Download one promotion's files, to publish them elsewhere."),
    "audit": ("records", "Check a release store against its receipts and pages."),
    "sign": ("sign", "Sign receipts that the server has not, or with a new key."),
    "parked": ("parked", "List or retry work that keeps failing."),
}


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"wheelgate {import_module('importlib.metadata').version('wheelgate')}")
        raise typer.Exit


def _load(module: str, name: str) -> Callable[..., Any]:
    """Import a subcommand's function. If it is async, wrap it in `asyncio.run`."""
    command: Callable[..., Any] = getattr(import_module(f"handlers.cli.{module}"), name)
    if iscoroutinefunction(command):
        return wraps(command)(lambda **given: import_module("asyncio").run(command(**given)))
    return command


def _app(wanted: str | None) -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    version = typer.Option("--version", help="Show the version and exit.", callback=_show_version)

    @app.callback(context_settings={"help_option_names": ["-h", "--help"]})
    def wheelgate(_version: Annotated[bool, version] = False) -> None:
        """Release wheels only when one run shows that every target passed.

        Exit status: 0 done or passed, 1 blocked or refused, 2 bad input, 3 pending.
        """

    for name, (module, summary) in COMMANDS.items():
        if name == wanted and module:
            app.command(name)(_load(module, name))
        else:
            app.command(name, short_help=summary)(lambda: None)
    return app


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    arguments = arguments or ["--help"]
    wanted = next((word for word in arguments if not word.startswith("-")), None)
    try:
        status = _app(wanted)(arguments, prog_name="wheelgate", standalone_mode=False)
    except WheelgateError as error:
        return job_client.report(error)
    except typer.TyperException as error:
        typer.echo(f"wheelgate: {error.format_message()}", err=True)
        return 2
    except typer.Abort:
        return 130
    return status or 0
