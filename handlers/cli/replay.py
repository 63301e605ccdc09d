"""The `wheelgate replay` command, which judges recorded runs from a CSV file under a policy."""

from pathlib import Path
from typing import Annotated

import typer

from bot.files import read_text
from bot.history import replay as replays
from bot.history import report
from bot.history.recorded import MAX_CSV, read_runs
from bot.policy.plan import pick
from bot.words import some
from handlers.cli import options


def replay(
    csv: Annotated[Path, typer.Argument(metavar="CSV")],
    policy_file: options.PolicyFile,
    channel: options.ChannelName,
    targets: Annotated[
        str | None,
        typer.Option(metavar='"A;B"', help="What if only these had to pass, the rest bypassed?"),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Judge the runs in a CSV file that `wheelgate history --csv` wrote.

    It shows which cells would ship, which families block most, and what would ship if fewer targets
    had to pass.
    """
    policy = options.read_policy(policy_file)
    chosen = pick("channel", channel, policy.channels)
    runs = read_runs(read_text(csv, MAX_CSV), str(csv), policy, chosen)
    unknown = sorted(replays.recorded_families(runs) - set(policy.families))
    known = [*policy.families, *unknown]
    names = None if targets is None else options.pick_families("--targets", targets, known)
    if unknown:
        typer.echo(f"wheelgate: {csv} names families not in the policy: {some(unknown)}.", err=True)
    result = replays.replay(runs, policy, chosen, names)
    if as_json:
        options.print_json(report.as_json(result) | {"targets": names})
        return
    if names:
        typer.echo(f"What if only {', '.join(names)} had to pass:")
    typer.echo("\n".join(report.as_lines(result)))
