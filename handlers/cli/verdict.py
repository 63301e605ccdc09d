"""The `wheelgate verdict` command, which judges one run and prints the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from bot.builds import verdicts
from bot.doctor.mending import mended_patterns
from bot.errors import BadInput
from bot.files import MIB, read_text
from bot.gate.facts import RunFacts
from bot.gate.judge import judge
from bot.gate.roster import Roster
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.github.joblist import saved_facts
from bot.markdown import plain
from bot.policy.plan import all_cells, pick, workflows_of
from bot.policy.values import check_python, check_ref
from bot.releases.caveats import caveats
from bot.toml_text import toml_line
from handlers.cli import options

MAX_JOB_LIST = 64 * MIB


def verdict(
    run: Annotated[str, typer.Argument(metavar="RUN_URL|JOBS_JSON")],
    policy_file: options.PolicyFile,
    channel: options.ChannelName,
    workflow: Annotated[str, typer.Option(help="The run's workflow, as the policy names it.")],
    refs: options.Refs = None,
    python: options.Pythons = None,
    families: Annotated[
        str | None, typer.Option(metavar='"A;B"', help="In place of the channel's families.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Judge one run, by its URL (with GITHUB_TOKEN) or by a file of its jobs.

    To save one: gh api --paginate "repos/OWNER/NAME/actions/runs/ID/jobs?filter=all"
    """
    policy = options.read_policy(policy_file)
    chosen = pick("channel", channel, policy.channels)
    if families is not None:
        names = options.pick_families("--families", families, policy.families)
        chosen = chosen.replace(families=tuple(names))
    terms = Terms(policy, chosen, pick("workflow", workflow, workflows_of(policy, chosen)))
    if is_url := run.startswith(("https://", "http://")):
        from handlers.cli.remote import fetch_facts  # aiohttp is slow to load.

        facts = fetch_facts(run, terms.workflow.file)
    else:
        facts = saved_facts(read_text(Path(run), MAX_JOB_LIST), run)
    if facts.artifacts is None and not terms.names_jobs:
        needs = f"workflow '{workflow}' needs build_job and test_job to be judged by its jobs."
        if is_url:
            raise BadInput(f"Run {facts.run_id} has no records, so {needs}")
        raise BadInput(f"A job list holds no records, so {needs} Give the run's URL instead.")
    began = min((job.started_at for job in facts.jobs if job.started_at), default=datetime.now(UTC))
    terms = _with_cells(terms, facts, refs or (), python or ())
    result = judge(replace(terms, day=began.astimezone(UTC).date()), facts)
    mended = (
        mended_patterns(terms, Roster(terms, facts)) if verdicts.needs_job_names(result) else {}
    )
    if as_json:
        more = {"mended": mended, "artifacts_read": facts.artifacts is not None}
        options.print_json(verdicts.as_json(result) | more)
    else:
        show_verdict(result, caveats(result, result.cells, terms.workflow), mended)
        if result.jobs_alone:
            typer.echo("This is about the jobs alone. A release also needs the jobs' records.")
    raise typer.Exit(options.EXIT[result.state])


def _with_cells(terms: Terms, facts: RunFacts, refs: Sequence[str], python: Sequence[str]) -> Terms:
    """Return `terms` with the cells that the run must have, according to --ref and --python.

    If only one flag is given, the other's values are taken from the run's job names.
    """
    builds_one_ref = terms.workflow.inputs is not None or terms.channel.ship_tags
    ship_together = terms.workflow.fan_out and terms.channel.scope == "run"
    if builds_one_ref and ship_together and not (refs or terms.channel.refs):
        refs = list({cell.ref for cell in Roster(terms, facts).cells})
        if len(refs) != 1:
            raise BadInput("Such a run builds one ref, and its jobs do not tell which. Give --ref.")
    if not refs and not python:
        return terms
    channel = terms.channel.replace(
        python=tuple(map(check_python, python)) or terms.channel.python,
        refs=tuple(map(check_ref, refs)) or terms.channel.refs,
        sources=() if refs else terms.channel.sources,
    )
    named = Roster(Terms(terms.policy, channel, terms.workflow), facts).cells
    seen = channel.replace(python=python or {cell.python for cell in named} or channel.python)
    if named and not terms.workflow.fan_out:
        matrix = {name: {cell.values[name] for cell in named} for name in channel.matrix}
        seen = seen.replace(matrix=matrix)
    wanted = refs or {cell.ref for cell in named} or channel.refs
    matrix_cells = all_cells(seen, terms.workflow.platforms, wanted)
    cells = tuple(cell for cell in matrix_cells if terms.expect(cell).families)
    # With one ref, this is the run that a dispatch or a tag starts.
    ref = refs[0] if builds_one_ref and len(refs) == 1 else None
    if ship_together:
        # All cells ship together, so the flags must not remove any of the channel's cells.
        channel = channel.replace(
            python=terms.channel.python, refs=terms.channel.refs or channel.refs
        )
    return Terms(terms.policy, channel, terms.workflow, cells, ref)


def show_verdict(
    result: Verdict, warnings: Sequence[str] = (), mended: Mapping[str, str] | None = None
) -> None:
    colours = {"passed": "green", "blocked": "red", "pending": "yellow"}
    for reason in result.reasons:
        typer.echo(f"! {plain(reason.message)}")
    for cell in result.cells:
        typer.secho(f"{plain(cell.label)}: {cell.state}", bold=True, fg=colours[cell.state])
        by_status: dict[str, list[str]] = {}
        for target in cell.targets:
            by_status.setdefault(verdicts.status(target), []).append(target.family)
        for status, names in by_status.items():
            typer.echo(f"  {status + ':':<10} {plain(' '.join(names))}")
        for reason in cell.reasons:
            if reason not in result.reasons:
                typer.echo(f"  {'!' if reason.blocks else '…'} {plain(reason.message)}")
    for warning in warnings:
        typer.echo(f"Warning: {plain(warning, 2000)}")
    if verdicts.needs_job_names(result):
        typer.echo("Jobs that match no pattern:")
        typer.echo("\n".join(f"  {plain(name)}" for name in result.other_jobs))
    if lines := [toml_line(key, pattern) for key, pattern in (mended or {}).items()]:
        typer.echo("These patterns would fit the run's jobs:")
        typer.echo("\n".join(f"  {plain(line, 1000)}" for line in lines))
    typer.secho(plain(verdicts.headline(result)), bold=True, fg=colours[result.state])
