"""The `wheelgate plan` command, which shows the runs that a channel would dispatch."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from bot.errors import BadInput
from bot.policy.dead_ends import dead_ends
from bot.policy.model import Policy
from bot.policy.plan import PlannedRun, Selection, pick, plan_runs
from bot.policy.refs import fixed_prefix, named_refs
from bot.policy.summary import ships_together
from bot.words import count
from handlers.cli import options

LONG, CUT = 1000, "… (--json gives it whole)"


def plan(
    policy_file: options.PolicyFile,
    channel: options.ChannelName,
    workflow: Annotated[str | None, typer.Option(help="Only this workflow.")] = None,
    refs: options.Refs = None,
    python: options.Pythons = None,
    axes: options.Axes = None,
    fork: Annotated[bool, typer.Option("--fork", help="As for a fork's pull request.")] = False,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Show the runs that a channel would dispatch.

    It works offline, so a placeholder whose value comes from GitHub or an index is left unfilled.
    """
    policy = options.read_policy(policy_file)
    chosen = pick("channel", channel, policy.channels)
    patterns = [p for s in chosen.sources for p in policy.sources[s].refs if fixed_prefix(p) != p]
    request = Selection(
        refs=refs or named_refs(policy, chosen),
        python=python or (),
        workflows=[workflow] if workflow else (),
        axes=options.chosen_axes(axes),
        settings=options.parse_assignments(assignments),
        fork=fork,
    )
    if not request.refs:
        which = f"refs like {patterns[0]}" if patterns else "any tag"
        raise BadInput(f"Channel {channel} builds {which}. Name one with --ref.")
    runs = plan_runs(policy, channel, request)
    together = ships_together(policy, channel)
    found = dead_ends(policy, channel, datetime.now(UTC).date(), refs or ())
    blocked = [f"{dead_end.message} {dead_end.remedy}" for dead_end in found]
    if as_json:
        planned = [run.model_dump() for run in runs]
        options.print_json({"runs": planned, "ships": together, "never_passes": blocked})
        return
    for run in runs:
        _show(run, policy)
    typer.echo(f"{count(len(runs), 'run')}, {count(sum(len(r.cells) for r in runs), 'cell')}.")
    typer.echo("\n".join(together))
    for line in blocked:
        typer.secho(line, fg="red")
    if patterns and not refs:
        typer.echo(f"Refs like {', '.join(patterns)} are built too. See one with --ref.")


def _show(run: PlannedRun, policy: Policy) -> None:
    typer.secho(run.workflow, bold=True)
    for cell in run.cells:
        tested = set(cell.tested)
        untested = [family for family in cell.families if family not in tested]
        typer.echo(f"  {cell.label}")
        if not policy.has_families:
            continue
        typer.echo(f"    tested:     {' '.join(cell.tested) or 'none'}")
        if untested:
            typer.echo(f"    not tested: {' '.join(untested)}")
    for name, value in run.inputs.items():
        typer.echo(f"  input {name} = {value if len(value) < LONG else value[:100] + CUT}")
    typer.echo()
