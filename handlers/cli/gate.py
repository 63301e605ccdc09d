"""The `wheelgate gate` command, which judges a run from inside its last job, with no server."""

import asyncio
import os
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from bot.doctor.definition import parse_definition, parse_definitions
from bot.doctor.gate_job import place_in
from bot.doctor.workflows import FOLDER, unread_files
from bot.errors import BadInput, Refused, Unavailable, WheelgateError
from bot.files import read_text
from bot.gate.facts import SETTLING, Artifact, Run, RunFacts
from bot.gate.roster import Roster
from bot.gate.terms import Terms
from bot.github import git
from bot.github.errors import GitHubRefused
from bot.github.registration import is_enterprise_server
from bot.github.repository import Repository
from bot.index.pins import contents_for
from bot.last_job.files import Output
from bot.last_job.needs import NeededJob, OwnJob, needed_jobs, unaccounted
from bot.last_job.release import check_origin, draft_of, summary, terms_of, wrong_for_pypi
from bot.markdown import plain
from bot.policy.load import load_policy, policy_hash
from bot.releases.clearance import Clearance, Cleared
from bot.settings import GITHUB_URL, Settings
from bot.stars import matches_any
from handlers.cli import options, remote
from handlers.cli.verdict import show_verdict
from handlers.job.actions import JobEnvironment, current_job, warn, write_file

PATIENCE = SETTLING.total_seconds()
"""Seconds to wait for GitHub to show every job's result."""
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 30.0
_IN_ACTIONS = "what GitHub Actions sets it to"


def gate(
    policy_file: options.PolicyFile,
    channel: options.ChannelName,
    wheels: Annotated[Path, typer.Option(metavar="DIR", help="The run's artifacts.")],
    to: Annotated[
        Path, typer.Option(metavar="DIR", help="A new folder, for what may be released.")
    ],
    workflow: Annotated[
        str | None, typer.Option(help="Its name in the policy. By default the run's own.")
    ] = None,
    ref: Annotated[
        str | None, typer.Option(help="The ref that was built. By default the run's own.")
    ] = None,
) -> None:
    """In a run's last job: judge the run and, only if it passed, put its tested files in a folder.

    It needs GITHUB_TOKEN, with `actions: read` and `contents: read`.

    With the channel's `pypi`, it blocks if --wheels has a file of the released version that no job
    staged, unless that is an unrepaired linux_* wheel.
    """
    text, job, settings = read_text(policy_file), current_job(), Settings()
    policy, output = load_policy(text, str(policy_file)), Output(to)
    own_ref = settings.need("GITHUB_REF_NAME", _IN_ACTIONS)
    tag = own_ref if os.environ.get("GITHUB_REF_TYPE") == "tag" else None
    settings.need("GITHUB_TOKEN", "${{ github.token }} in the step's `env`")

    async def read() -> tuple[Run, Clearance, list[NeededJob]]:
        async with remote.open_repository(_api(), job["repository"].lower()) as github:
            run, day = await remote.read_run(github, job["run_id"]), datetime.now(UTC).date()
            terms = terms_of(policy, channel, workflow, run, own_ref if ref is None else ref, day)
            default_branch = (await github.get())["default_branch"]
            check_origin(terms, run, github.name, own_ref, tag, default_branch)
            own, needed = await _locate_job(github, run, terms, job)
            run, clearance = await _read_until_settled(github, terms, own, run.id)
            if tag and await git.tag_commit(github, tag) != run.head_sha:
                raise Refused(f"Tag '{tag}' has been moved or deleted since this run began.")
            return run, clearance, needed

    verdict = None
    try:
        run, clearance, needed = asyncio.run(read())
        show_verdict(verdict := clearance.verdict)
        cleared, terms, facts = clearance.clear(), clearance.today, clearance.source
        if not isinstance(cleared, Cleared):
            kind = Unavailable if cleared.undecided else Refused
            raise kind(f"The run is {verdict.state}, so nothing is released.")
        assert isinstance(facts, RunFacts)
        contents, found = contents_for(terms), {path.name for path in wheels.rglob("*")}
        faults = [cleared.doubt, *unaccounted(needed, Roster(terms, facts))]
        faults += wrong_for_pypi(cleared, facts, contents, found, tag)
        if any(faults):
            raise Refused("\n".join(filter(None, faults[:20])))
        draft = draft_of(cleared, terms, channel, policy_hash(text), run, facts)
        cells = [cell.manifests for cell in cleared.cells]
        receipt = output.release(cells, wheels, contents, draft)
    except WheelgateError as error:
        _summarise(summary(verdict, str(error)))
        raise
    for warning in receipt.warnings:
        typer.echo(f"Warning: {plain(warning, 2000)}")
    for path, sha256 in sorted({(file.url, file.sha256) for file in receipt.files}):
        typer.echo(f"{sha256}  {path}")
    typer.echo(f"These are in {output.folder}. Their receipt is {output.receipt}.")
    _summarise(summary(verdict, receipt))


def _api() -> str:
    usual = {"WHEELGATE_GITHUB_URL": os.environ.get("GITHUB_API_URL", GITHUB_URL)}
    if is_enterprise_server(api := Settings(usual | dict(os.environ)).github_url):
        raise BadInput("Enterprise Server lists records only after a run's end. Use the App there.")
    return api


async def _locate_job(
    github: Repository, run: Run, terms: Terms, job: JobEnvironment
) -> tuple[OwnJob, list[NeededJob]]:
    """Read the run's workflow files, to identify this job and the jobs that it needs."""
    path, key = f"{FOLDER}/{run.file}", Settings().need("GITHUB_JOB", _IN_ACTIONS)
    texts: dict[str, str | None] = {}
    while files := unread_files(terms.policy, texts):
        for file in files:
            texts[file] = await git.read_file(github, f"{FOLDER}/{file}", run.head_sha)
    if (text := texts[run.file]) is None:
        raise BadInput(f"GITHUB_TOKEN cannot read {path}. Give the job `contents: read`.")
    try:
        definition = parse_definition(text)
        later = place_in(definition, key, terms.workflow.ignore_jobs)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    needed = needed_jobs(parse_definitions(texts), run.file, definition.needed_by(key))
    return OwnJob(job["run_attempt"], job["check_run_id"], job["runner"], later), list(needed)


async def _read_until_settled(
    github: Repository, terms: Terms, own: OwnJob, run_id: int
) -> tuple[Run, Clearance]:
    """Poll GitHub until it shows every job's result, or `PATIENCE` seconds have passed."""
    deadline, pause, known = time.monotonic() + PATIENCE, FIRST_PAUSE, tuple[Artifact, ...]()
    while True:
        is_last = time.monotonic() >= deadline
        try:
            run = await remote.read_run(github, run_id)
            facts = await remote.read_facts(github, run, known)
            known = facts.artifacts or ()
            facts = own.before(replace(facts, artifacts=known))
            clearance = Clearance(facts, terms, terms)
            running = (job for job in facts.jobs if not job.done)
            lags = any(not matches_any(terms.workflow.ignore_jobs, job.name) for job in running)
            if is_last or not (lags or clearance.verdict.state == "pending"):
                return run, clearance
            warn("GitHub has yet to show every job's result. Waiting.")
        except (Unavailable, GitHubRefused) as error:
            # GitHub may list an artifact before it can be downloaded, so a 404 is retried.
            if is_last or (isinstance(error, GitHubRefused) and error.status != 404):
                raise
            warn(f"{error} Waiting.")
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)


def _summarise(text: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        write_file(Path(path), text, "a")
