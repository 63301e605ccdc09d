"""The `wheelgate build` command, which queues a channel's builds in the server's database."""

from typing import Annotated
from uuid import uuid4

import typer

from bot.builds import policies
from bot.builds.model import Build
from bot.builds.sources import heads_of, matrix_refs
from bot.builds.start import Trigger, plan_builds, queue_runs, requeue_unsent
from bot.errors import BadInput, Refused
from bot.policy.plan import Selection, pick
from bot.policy.refs import source_of
from bot.words import split_names
from handlers.cli import options
from handlers.cli.server_env import Actor, actor_name, server_context


async def build(
    channel: options.ChannelName,
    repository: options.RepositoryName = None,
    refs: options.Refs = None,
    python: options.Pythons = None,
    axes: options.Axes = None,
    workflows: Annotated[
        list[str] | None, typer.Option("--workflow", help="A workflow. May be repeated.")
    ] = None,
    families: Annotated[str, typer.Option(help='Only these, as "A;B". Never promoted.')] = "",
    assignments: options.Assignments = None,
    again: Annotated[
        bool, typer.Option("--again", help="Also build what has been built before.")
    ] = False,
    actor: Actor = None,
    as_json: options.AsJson = False,
) -> None:
    """Queue a channel's matrix, or a part of it, for the server to dispatch.

    A commit that was built with the same variables is left out, unless --again is given.
    """
    settings, who = options.parse_assignments(assignments), actor_name(actor)

    async with server_context(repository) as (context, served):
        if context.in_shadow(served):
            raise Refused(f"{served} is in shadow mode, so nothing is dispatched.")
        current = await policies.required(context, served)
        policy, chosen = current.policy, pick("channel", channel, current.policy.channels)
        found: set[str] = set()
        if not refs:
            for name in chosen.sources:
                found.update(await heads_of(context, served, policy.sources[name]))
        planned: list[Build] = []
        for ref in dict.fromkeys(refs or matrix_refs(policy, chosen, found)):
            request = Selection(
                refs=[ref],
                python=python or (),
                workflows=workflows or (),
                families=split_names(families),
                axes=options.chosen_axes(axes),
                settings=settings,
            )
            # A ref with no source has no known commit, so it never counts as already built.
            fresh = again or source_of(policy, chosen, ref) is None
            trigger = Trigger("command", who, nonce=uuid4().hex if fresh else "")
            planned += await plan_builds(context, current, channel, request, trigger)
        if not planned:
            raise BadInput(
                f"Channel {channel} has nothing to dispatch: it has no such ref, its cells are "
                "excluded, or its workflows have no `inputs`."
            )
        new = [*await requeue_unsent(context, planned), *await queue_runs(context, planned)]
        queued = {run.id for run in new}
        results = [(await context.db.builds.get(run.id), run.id in queued) for run in planned]

    if as_json:
        options.print_json({"builds": [_as_json(*result) for result in results]})
    else:
        typer.echo("\n".join(_line(*result) for result in results))


def _line(build: Build, queued: bool) -> str:
    if queued:
        custom = f" It {build.request.variation}, so it is never promoted."
        return f"Queued {build.subject}.{custom if build.request.custom else ''}"
    where = f"run {build.run_id}" if build.run_id else f"build {build.id}, which is {build.state}"
    return (
        f"Left out {build.subject}: this commit and these variables have {where}. "
        "Pass --again to build it anyway."
    )


def _as_json(build: Build, queued: bool) -> dict[str, object]:
    return {
        "id": build.id,
        "workflow": build.file,
        "python": build.cells[0].python,
        "ref": build.cells[0].ref,
        "sha": build.request.source_sha,
        "cells": [cell.fields for cell in build.cells],
        "queued": queued,
        "run_id": build.run_id,
    }
