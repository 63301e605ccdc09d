"""The `wheelgate doctor` command, which checks a setup for mistakes before its first run."""

import asyncio
import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from bot.doctor.channels import channel_findings
from bot.doctor.definition import REPOSITORY, parse_definitions, repository_of
from bot.doctor.examine import examine
from bot.doctor.finding import Finding
from bot.doctor.job_names import name_findings
from bot.doctor.uploads import other_upload_findings
from bot.doctor.workflows import FOLDER, unread_files, workflow_findings
from bot.errors import BadInput
from bot.files import read_text
from bot.logs import configure_logs
from bot.markdown import plain
from bot.policy.load import DEFAULT_PATH
from bot.policy.model import Policy
from bot.settings import Settings
from bot.words import count
from bot.work.context import open_context
from handlers.cli import options
from handlers.cli.checkout import client_lines

_COLOURS = {"error": "red", "warning": "yellow", "skipped": None, "note": None}


def doctor(
    repository: Annotated[
        str | None, typer.Option(help="owner/name. Default: all that are served.")
    ] = None,
    checkout: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Check only the files of a checkout, and ask nobody."),
    ] = None,
    policy_file: Annotated[
        Path | None,
        typer.Option("--policy", metavar="FILE", help="With --checkout: a policy kept elsewhere."),
    ] = None,
    called: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OWNER/NAME=DIR",
            help="With --checkout: another repository whose workflows it calls. May be repeated.",
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Check the App's permissions, the policy, its workflows, their recent runs and the stores for
    mistakes that would fail a build or release.

    It uses the server's environment, and exits with 1 if it finds an error.

    --checkout needs no environment. It checks the policy, the workflows' inputs, forks' access to
    credentials, the steps that leave records, the gate's job, uploads to PyPI, jobs that delay a
    release, and what could cancel a gated job. It does not check the App, recent runs, sources,
    variables or stores.
    """
    if checkout is not None:
        policy = options.read_policy(policy_file or checkout / DEFAULT_PATH)
        results = {str(checkout): _check_checkout(checkout, policy, _parse_called(called or ()))}
    elif called:
        raise BadInput("--called needs --checkout.")
    elif policy_file is not None:
        raise BadInput("--policy needs --checkout. The server's config names the policy in force.")
    elif not os.environ.get("WHEELGATE_CONFIG"):
        raise BadInput(
            "WHEELGATE_CONFIG is not set. Load the server's environment, such as the .env that "
            "`wheelgate setup` wrote, or check only a repository's files with --checkout DIR."
        )
    else:
        results = asyncio.run(_check_server(repository))
    results = {name: list(dict.fromkeys(found)) for name, found in results.items()}
    levels = Counter(finding.level for found in results.values() for finding in found)
    if as_json:
        rows = [{"repository": n, **asdict(f)} for n, found in results.items() for f in found]
        faults = [row for row in rows if row["level"] != "note"]
        notes = [row for row in rows if row["level"] == "note"]
        options.print_json({"ok": not levels["error"], "findings": faults, "notes": notes})
    else:
        for name, found in results.items():
            _show(name if checkout is None else str(checkout.absolute()), found)
        typer.echo(
            f"{count(levels['error'], 'error')}, {count(levels['warning'], 'warning')}, "
            f"{count(levels['skipped'], 'check')} skipped."
        )
        if checkout is not None:
            typer.echo("That covers the files alone, not the App, its runs or the stores.")
    raise typer.Exit(1 if levels["error"] else 0)


def _parse_called(given: Iterable[str]) -> dict[str, Path]:
    checkouts = {}
    for text in given:
        repository, _, folder = text.partition("=")
        if not (REPOSITORY.fullmatch(repository) and folder):
            raise BadInput(f"--called takes OWNER/NAME=DIR, not {text[:120]!r}.")
        # No shell expands a `~` here, and pathlib raises for a path that is too long.
        if not os.path.isdir(path := Path(os.path.expanduser(folder), FOLDER)):  # noqa: PTH111, PTH112
            raise BadInput(f"--called: {path} is no directory. Give the root of {repository}.")
        checkouts[repository.lower()] = path
    return checkouts


def _check_checkout(checkout: Path, policy: Policy, called: Mapping[str, Path]) -> list[Finding]:
    folders = {"": checkout / FOLDER, **called}
    texts: dict[str, str | None] = {}
    while files := unread_files(policy, texts, called):
        for file in files:
            path = folders[repository_of(file).lower()] / file.rpartition("/")[2]
            texts[file] = read_text(path) if path.exists() else None
    scripts = "\n".join(client_lines(folder.parents[1]) for folder in folders.values())
    paths = sorted(folders[""].glob("*.y*ml"))
    others = {path.name: read_text(path) for path in paths if path.name not in texts}
    return [
        *channel_findings(policy, datetime.now(UTC).date()),
        *workflow_findings(policy, texts, scripts=scripts),
        *name_findings(policy, parse_definitions(texts)),
        *other_upload_findings(policy, parse_definitions(others)),
    ]


async def _check_server(repository: str | None) -> dict[str, list[Finding]]:
    configure_logs(logging.ERROR)
    # With a scratch database, the server's is untouched and its last valid policy hides no error.
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings({**os.environ, "DATABASE_URL": f"sqlite:///{scratch}/doctor.sqlite"})
        _ = settings.webhook_secrets
        async with open_context(settings) as context:
            config = context.config
            names = [config.choose(repository)] if repository else config.repositories
            return {name: await examine(context, name) for name in names}


def _show(name: str, findings: list[Finding]) -> None:
    typer.secho(name, bold=True)
    for finding in findings:
        level = typer.style(finding.level, fg=_COLOURS[finding.level])
        typer.echo(f"  {level}: {plain(finding.subject)}: {plain(finding.message, 1000)}")
        if finding.remedy:
            typer.echo(f"    {plain(finding.remedy, 2000)}")
