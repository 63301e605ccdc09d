"""The `wheelgate history` command, which lists a channel's runs from the server's database."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from bot.builds import policies
from bot.db.database import Database
from bot.errors import BadInput
from bot.history import export
from bot.history.spreadsheet import write_row
from bot.markdown import plain
from bot.policy.plan import pick
from bot.status.boards import run_summaries
from bot.status.public_json import build_json
from bot.status.summary import BuildSummary
from bot.words import columns
from bot.work.context import open_database
from handlers.cli import options
from handlers.cli.server_env import server_settings


async def history(
    channel: options.ChannelName,
    repository: options.RepositoryName = None,
    days: Annotated[
        int | None, typer.Option(min=1, max=9999, help="Only the last days. Default: all.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for `replay`.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """List a channel's runs, oldest first.

    It leaves out pull requests' runs, follow-ups, and runs that a command limited to part of the
    matrix.
    """
    if as_csv and as_json:
        raise BadInput("Choose --csv or --json, not both.")
    settings = server_settings()
    name = settings.config().choose(repository)
    async with open_database(settings) as db:
        builds = await _builds(db, name, channel, days)
        if as_csv:
            await _print_csv(db, builds)
        elif as_json:
            options.print_json({"runs": [build_json(build) for build in builds]})
        else:
            _print_table(builds)


async def _builds(
    db: Database, repository: str, channel: str, days: int | None
) -> list[BuildSummary]:
    if not await db.runs.count(repository=repository, channel=channel):
        info = await db.notes.get(policies.REPOSITORIES, repository)
        sha256 = info.policy_sha256 if info else None
        pick("channel", channel, (await policies.stored(db, sha256)).channels if sha256 else {})
    since = datetime.now(UTC) - timedelta(days=days) if days else None
    found = await run_summaries(db).find(repository=repository, channel=channel, since=since)
    return [build for build in reversed(found) if build.ignored_because is None]


async def _print_csv(db: Database, builds: list[BuildSummary]) -> None:
    with_axes = any(cell.cell.axes for summary in builds for cell in summary.cells)
    typer.echo(write_row(export.header(with_axes=with_axes)))
    for summary in builds:
        build = await db.builds.get(summary.id) if summary.verdict else None
        if build and (rows := list(export.rows(build, with_axes=with_axes))):
            typer.echo("\n".join(map(write_row, rows)))


def _print_table(builds: list[BuildSummary]) -> None:
    rows = [
        (str(build.night), str(build.run_id or "none"), plain(build.subject), plain(build.headline))
        for build in builds
    ]
    lines = columns([("Night", "Run", "Build", "Verdict"), *rows], "<><<")
    typer.echo("\n".join(lines) if rows else "No runs.")
