"""The decisions of `wheelgate gate`: what may be released, the receipt and the job summary."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import date

from packaging.version import InvalidVersion, Version

from bot import markdown as md
from bot import words
from bot.builds import verdicts
from bot.errors import BadInput, Refused
from bot.gate.facts import Run, RunFacts
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.policy.model import Policy
from bot.policy.plan import pick, workflows_of
from bot.policy.refs import channel_has
from bot.releases.clearance import Cleared
from bot.releases.model import OWN_ACTOR
from bot.releases.receipts import cell_record, promotion_id
from bot.releases.trust import unreviewed
from bot.wheels.contents import Contents
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import Receipt


def terms_of(
    policy: Policy, channel: str, workflow: str | None, run: Run, ref: str, day: date
) -> Terms:
    """Build the rules to judge a run by: all cells of one ref, with manifests and evidence."""
    chosen = pick("channel", channel, policy.channels)
    if chosen.release:
        raise BadInput(f"The App releases channel {channel}. Take its files with `fetch`.")
    if key := next((key for key in ("ship_tags", "trusted_actors") if getattr(chosen, key)), None):
        raise BadInput(
            f"Only the App enforces {key}. Publish from a protected environment instead."
        )
    own = {
        name: flow for name, flow in workflows_of(policy, chosen).items() if flow.file == run.file
    }
    if not own:
        raise BadInput(f"Channel {channel} has no workflow whose `file` is {run.file}.")
    if workflow is None and len(own) > 1:
        raise BadInput(f"Give --workflow, since {run.file} is that of {words.some(own)}.")
    found = pick("workflow", workflow or min(own), own).replace(fan_out=True, require_evidence=True)
    return Terms(policy, chosen.replace(scope="run"), found, ref=ref, day=day)


def check_origin(
    terms: Terms, run: Run, repository: str, own_ref: str, tag: str | None, default_branch: str
) -> None:
    """Refuse a run whose triggering event or ref may not be released.

    `own_ref` is the ref that the run is on. `tag` is the same if that is a tag, or else None.
    """
    channel, ref = terms.channel, terms.ref or ""
    if why := unreviewed(run, repository, pull=run.event.startswith("pull_request")):
        raise Refused(why)
    if channel.refs or channel.sources:
        if not channel_has(terms.policy, channel, ref):
            raise Refused(f"'{ref}' is not one of the channel's refs.")
    elif ref != tag:
        raise Refused(f"This is no run of a tag '{ref}'. To release it, give the channel `refs`.")
    if own_ref != ref and (tag or own_ref != default_branch):
        raise Refused(f"The run is on '{own_ref}'. Only one on {default_branch} may ship '{ref}'.")


def wrong_for_pypi(
    cleared: Cleared, facts: RunFacts, contents: Contents, found: Collection[str], tag: str | None
) -> Iterator[str]:
    """Yield reasons not to upload to PyPI: a version unlike the tag, or a file no job staged.

    `found` has the names of the files in the downloaded artifacts.
    """
    shipping = (
        file for cell in cleared.cells for manifest in cell.manifests for file in manifest.files
    )
    names = filter(None, (parse_name(file.name) for file in shipping))
    releases = {
        (name.project, name.version) for name in names if contents.goes_to_pypi(name.project)
    }
    releases = {(project, version) for project, version in releases if not version.local}
    versions = {version for _, version in releases}
    with suppress(InvalidVersion):  # Not every tag names a version.
        if tag and versions and Version(Version(tag).public) not in versions:
            yield f"Tag '{tag}' built version {max(versions)}. Correct the version, and tag again."
    manifests = filter(None, (artifact.manifest for artifact in facts.artifacts or ()))
    staged = {file.name for manifest in manifests for file in manifest.files}
    for name in sorted(set(found) - staged):
        parsed = parse_name(name)
        # PyPI takes no wheel that auditwheel has yet to repair.
        if parsed and (parsed.project, parsed.version) in releases and "-linux_" not in name:
            yield f"No job staged {name}, so PyPI would lack it. Stage it, or do not download it."


def draft_of(
    cleared: Cleared, terms: Terms, channel: str, policy: str, run: Run, facts: RunFacts
) -> Receipt:
    """Build a draft receipt that lists the staged files. `policy` is the policy's SHA-256."""
    assert facts.read_at
    return Receipt(
        id=promotion_id(run.id, cleared.cells),
        repository=facts.repository,
        channel=channel,
        workflow=run.file,
        run_id=run.id,
        run_url=run.url,
        run_attempt=run.attempt,
        head_sha=run.head_sha,
        policy_sha256=policy,
        current_policy_sha256=policy,
        actor=OWN_ACTOR,
        reason=f"The gate's job passed a {run.event} run by {run.actor}.",
        promoted_at=facts.read_at,
        cells=tuple(cell_record(cell, terms) for cell in cleared.cells),
        warnings=cleared.warnings,
    )


def summary(verdict: Verdict | None, outcome: Receipt | str) -> str:
    """Format the gate job's Markdown summary, in the same layout as the App's check.

    `outcome` is the receipt, or the reason why nothing was released.
    """
    if isinstance(outcome, Receipt):
        files = words.count(len({file.url for file in outcome.files}), "file")
        parts = [f"## Cleared for release: {files}", f"Receipt {md.code(outcome.id)}."]
        parts += (f"⚠️ {md.text(warning, 2000)}" for warning in outcome.warnings)
    else:
        parts = [
            "## Not released",
            md.bullets(md.text(line, 2000) for line in outcome.splitlines()),
        ]
    if verdict:
        parts += [
            md.section("The run", md.text(verdicts.headline(verdict))),
            verdicts.reasons(verdict, blocks=True),
            verdicts.failed_jobs(verdict),
            verdicts.reasons(verdict, blocks=False),
            verdicts.matrix(verdict.cells),
            verdicts.job_names(verdict),
        ]
    return md.fit(md.paragraphs(*parts)) + "\n"
