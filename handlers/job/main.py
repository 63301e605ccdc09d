"""The job client's entry point: `stage`, `test` and `evidence`. The full CLI delegates to it."""

import argparse
import gc
import io
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NoReturn

from bot.errors import BadInput, Refused, WheelgateError

# name: summary. The module of that name has `add_arguments`, and a function of that name, whose
# docstring is its help. It gets the arguments as keywords, and may return an exit status.
COMMANDS = {
    "stage": "In a build job: upload the wheels and write their manifest.",
    "test": "In a test job: run the tests, and record what they ran against.",
    "evidence": "In a test job: record tests that `test` cannot wrap, after they ran.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message[:1].upper()}{message[1:300]}. See {self.prog} --help.")


def add_repeatable(parser: argparse.ArgumentParser, usage: str, text: str) -> None:
    """Add a repeatable option. `usage` is its flag and metavar, as in `--junit GLOB`."""
    flag, metavar = usage.split()
    text += " May be repeated."
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=text)


def run(arguments: Sequence[str], **extras: Any) -> int:
    """Run a command line and return its exit status. The command's function also gets `extras`."""
    try:
        return _run(arguments, extras)
    except WheelgateError as error:
        return report(error)
    except SystemExit as stop:  # argparse has printed the help.
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 130


def _run(arguments: Sequence[str], extras: dict[str, Any]) -> int:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help"):
        print("Usage: wheelgate COMMAND ...\n\nThe job client of wheelgate.\n\nCommands:")
        print(*(f"  {known:10}{summary}" for known, summary in COMMANDS.items()), sep="\n")
        return 0
    if name not in COMMANDS:
        raise BadInput(
            f"This is the job client, which has only {', '.join(COMMANDS)}. "
            f"For {name[:40]!r}, install the whole wheelgate package."
        )
    if name == "test" and "--" in rest:  # argparse would drop a further `--` from the command.
        cut = rest.index("--")
        rest, extras = rest[:cut], {**extras, "command": rest[cut + 1 :]}
    module = import_module(f"handlers.job.{name}")
    command = getattr(module, name)
    parser = _Parser(f"wheelgate {name}", description=command.__doc__, allow_abbrev=False)
    module.add_arguments(parser)
    return int(command(**vars(parser.parse_intermixed_args(rest)), **extras) or 0)


def report(error: WheelgateError) -> int:
    """Print an error and return its exit status: 1 for Refused, 2 for BadInput, otherwise 3."""
    print(f"wheelgate: {error}", file=sys.stderr)
    return 1 if isinstance(error, Refused) else 2 if isinstance(error, BadInput) else 3


def main(run: Callable[[list[str]], int] = run) -> None:
    """Run this process's command line, and exit with its status."""
    # At its default threshold, the garbage collector would scan all imported objects many times.
    gc.set_threshold(20_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A job's log is a pipe, and on Windows its encoding lacks most characters.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    status = run(sys.argv[1:])
    gc.freeze()  # Spares several more scans at exit.
    sys.exit(status)
