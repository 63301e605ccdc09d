"""Runs the `wheelgate doctor` checks that need GitHub or a store. Nothing is written to GitHub."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from bot.builds import policies, variables
from bot.doctor.access import Grant, access_findings, delivery_findings
from bot.doctor.channels import channel_findings
from bot.doctor.finding import Finding
from bot.doctor.runs import Sample, run_findings
from bot.doctor.workflows import FOLDER, files_of, unread_files, workflow_findings
from bot.errors import WheelgateError
from bot.gate.facts import RunFacts
from bot.gate.terms import Terms
from bot.github import actions, artifacts, deliveries, git, registration
from bot.github.repository import Repository
from bot.policy.model import Policy
from bot.store import probe
from bot.store.urls import open_store
from bot.wheels.layout import home_of
from bot.work.context import Context
from bot.work.names import Renamed

RECENT_RUNS = 10
"""How many of a workflow's latest runs are searched for one with a successful build."""
_IAM = "Check the AWS_* settings. config/iam/bot.json has the permissions that wheelgate needs."


async def examine(context: Context, repository: str) -> list[Finding]:
    """Run all checks on one repository. A check that fails to run does not stop the others."""
    found: list[Finding] = []

    @contextmanager
    def reporting(code: str, subject: str, remedy: str) -> Iterator[None]:
        try:
            yield
        except Renamed as error:
            found.append(Finding("error", "repository_renamed", "config", error.fact, error.remedy))
        except WheelgateError as error:
            found.append(Finding("error", code, subject, str(error), remedy))

    policy = None
    remedy = f"Install the App on {repository}, and check its id, its key and WHEELGATE_GITHUB_URL."
    with reporting("app_unreachable", "App", remedy):
        await context.names.require(repository)
        found += await _app(context, repository)
        remedy = "Correct the policy or the server config. `wheelgate init` writes a first policy."
        with reporting("policy_unusable", "policy", remedy):
            policy = (await policies.required(context, repository)).policy
    if policy is None:
        return found
    found += channel_findings(policy, context.today())
    with reporting("github_unreadable", "workflows", "Check the App's permissions, and try again."):
        async for finding in _workflows(context, repository, policy):
            found.append(finding)
    for name, source in policy.sources.items():
        remedy = f"Correct its name or, if {source.repository} is private, install the App there."
        with reporting("source_unreadable", f"sources.{name}", remedy):
            github = await context.app.repository(source.repository, shadow=True, via=repository)
            await github.get()
    for channel in filter(lambda channel: channel.on, policy.channels.values()):
        for name in policy.variables_of(channel):
            remedy = "Correct its `index` and `newest`, or give it a fixed value."
            with reporting("variable_unresolved", f"variables.{name}", remedy):
                await variables.resolve(context, policy, channel, [name])
    shadow = context.in_shadow(repository)
    for url, release in _stores(policy).items():
        with reporting("store_unusable", url, _IAM):
            found += await context.blocking(_store, url, release=release, shadow=shadow)
    return found


async def _app(context: Context, repository: str) -> list[Finding]:
    api, shadow = context.app.api, context.in_shadow(repository)
    app = Grant.model_validate(await api.getitem("/app"))
    installed = Grant.model_validate(await api.getitem(f"/repos/{repository}/installation"))
    status = newest.status_code if (newest := await deliveries.newest(api)) else None
    return [*access_findings(app, installed, shadow=shadow), *delivery_findings(status)]


async def _workflows(context: Context, repository: str, policy: Policy) -> AsyncIterator[Finding]:
    github = await context.app.repository(repository, shadow=True)
    texts: dict[str, str | None] = {}
    while files := unread_files(policy, texts):
        texts |= {file: await git.read_file(github, f"{FOLDER}/{file}") for file in files}
    enterprise = registration.is_enterprise_server(context.settings.github_url)
    for finding in workflow_findings(policy, texts, enterprise=enterprise):
        yield finding
    for file in filter(texts.get, files_of(policy)):
        about = await github.find(f"actions/workflows/{file}")
        if about and about["state"] != "active":
            message = f"Its state on GitHub is {about['state']}, so it starts no run."
            yield Finding("error", "workflow_disabled", file, message, "Enable it under Actions.")
    for name, workflow in policy.workflows.items():
        channels = [user for user in policy.channels_of(name).values() if not user.takes_from]
        if channels and texts[workflow.file]:
            # Judge by the strictest channel, which is one that releases.
            channel = max(channels, key=lambda user: (bool(user.release), bool(user.known_good)))
            terms = Terms(policy, channel, workflow, day=context.today())
            subject = f"{workflow.file} (workflows.{name})"
            for finding in run_findings(subject, await _samples(github, terms)):
                yield finding


async def _samples(github: Repository, terms: Terms) -> list[Sample]:
    """Read and judge a workflow's recent runs, newest first.

    Once a run with a successful build is found, older runs are kept only if they have a failed job.
    """
    path = f"actions/workflows/{terms.workflow.file}/runs"
    page = await github.find(path, status="completed", per_page=RECENT_RUNS)
    samples: list[Sample] = []
    for run in map(actions.parse_run, page["workflow_runs"] if page else ()):
        jobs = await actions.list_jobs(github, run.id)
        found_build = any(sample.has_build for sample in samples)
        if found_build and not any(job.failed for job in jobs):
            continue
        # Each record costs an API call, so older runs go by job names where the policy allows.
        by_names = found_build and terms.names_jobs
        records = None if by_names else tuple(await artifacts.read_new(github, run.id, ()))
        facts = RunFacts(jobs, True, github.name, run.id, run.attempt, artifacts=records)
        samples.append(Sample(terms, facts))
    return samples


def _stores(policy: Policy) -> dict[str, bool]:
    """Map each of a policy's stores to whether wheelgate writes index pages to it."""
    channels = policy.channels.values()
    staging = {home_of(channel.staging): False for channel in channels if channel.staging}
    written = (url for channel in channels for url in (channel.release, channel.known_good) if url)
    return staging | dict.fromkeys(map(home_of, written), True)


def _store(url: str, *, release: bool, shadow: bool) -> list[Finding]:
    store = open_store(url)
    probe.try_reading(store)
    if shadow:
        message = "It can be read. Shadow mode writes nothing, so its writes are unchecked."
        return [Finding("skipped", "store_unwritten", url, message, "Look again without shadow.")]
    try:
        probe.try_deleting(store)
    except WheelgateError:
        cost, where = "Old builds cannot be deleted.", url
        if release:
            cost = "Its writes are unchecked, since a probe could not be removed again."
            where = url + probe.FOLDER
        return [Finding("warning", "store_undeletable", url, cost, f"Allow deletes under {where}.")]
    remedy = "Use a store that enforces conditional writes, as S3 and MinIO do."
    return [
        Finding("error", "store_unguarded", url, f"It ignores {guard}.", remedy)
        for guard in (probe.ignored_guards(store) if release else ())
    ]
