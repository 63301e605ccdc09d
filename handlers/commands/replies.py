"""The Markdown texts of wheelgate's replies to slash commands."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from bot import markdown as md
from bot import words
from bot.builds.model import Build, RunRecord
from bot.policy.cell import short_labels
from bot.policy.model import Policy
from bot.policy.plan import PlannedRun, builds_per_family
from bot.pulls import results
from bot.releases.holds import Discarded
from bot.releases.model import Decision, Promotion
from bot.releases.yanks import YankResult


def passed_over(number: int) -> str:
    """Write the notice that commands below other text in a comment were not run.

    It does not quote them, since someone other than the commenter may have written them.
    """
    return (
        f"**Passed over:** {words.count(number, 'command')} below other text. Only commands at "
        "the top of a comment run, because a reply by mail may end with someone else's message. "
        "To run a command of your own, start a new comment with it."
    )


def channels(holds: Mapping[str, Decision | None], policy_error: str | None) -> str:
    return md.paragraphs(
        md.bullets(
            f"{md.code(name)}: {'on hold' if hold else 'not on hold'}"
            for name, hold in holds.items()
        ),
        policy_error and f"⚠️ The last good policy is in force. {md.text(policy_error)}",
        "Name a channel or a run to see its builds.",
    )


def status(
    about: str, builds: Sequence[RunRecord], promotions: Sequence[Promotion], hold: Decision | None
) -> str:
    def line(build: RunRecord) -> str:
        states = (
            f"yanked, receipt {md.code(promotion.id)}" if promotion.yanked else _state(promotion)
            for promotion in promotions
            if promotion.build_id == build.id
        )
        return "; ".join([results.status_line(build), *states])

    return md.paragraphs(
        "The channel is on hold." if hold else None,
        md.text(f"Builds of {about}:" if builds else f"There is no recent build of {about}."),
        md.bullets(map(line, builds)),
    )


def _state(promotion: Promotion) -> str:
    receipt = f", receipt {md.code(promotion.id)}" if promotion.receipt else ""
    return promotion.state_text + receipt


def plan(runs: Sequence[tuple[str, PlannedRun]], policy: Policy, sha: str | None) -> str:
    rows = [
        [
            md.text(channel),
            md.code(cell.label),
            md.text(", ".join(cell.tested)),
            md.text(", ".join(name for name in cell.families if name not in cell.tested)),
        ]
        for channel, run in runs
        for cell in run.cells
    ]
    minutes = 0
    for channel, run in runs:
        workflow = policy.workflows[run.name]
        apart = builds_per_family(policy.channels[channel], workflow)
        builds = sum(len(c.families) if apart else 1 for c in run.cells)
        minutes += builds * (workflow.build_minutes or 0)
    cost = f", for about {minutes:,} runner minutes" if minutes else ""
    return md.paragraphs(
        f"`build` would start {words.count(len(runs), 'run')}{_of_sha(sha)}{cost}.",
        md.table(["Channel", "Cell", "Tested", "Only built"], rows),
    )


def _of_sha(sha: str | None) -> str:
    return f" of commit {md.code(sha[:7])}" if sha else ""


def started(builds: Sequence[Build], *, unrequired: Collection[str]) -> str:
    def line(build: Build) -> str:
        families, sha = build.request.families, build.request.source_sha
        only = f", only {md.text(', '.join(families))}" if families else ""
        source = f" at {md.code(sha[:7])}" if sha else ""
        what = f"{md.code(build.subject)}{source} in channel {md.code(build.channel)}{only}"
        optional = build.id in unrequired and not build.request.custom
        return f"{what}. The `wheelgate` check does not need it." if optional else what

    commit = builds[0].commit
    limit = "does not count for the `wheelgate` check" if commit else "is never promoted"
    custom = f"A build with other families, variables or Pythons than its channel's {limit}."
    if any(build.request.partial and build.request.custom for build in builds):
        custom = f"A build of only some of the cells that ship together {limit}."
    return md.paragraphs(
        f"Starting {words.count(len(builds), 'build')}{_of_sha(commit or builds[0].branch_sha)}:",
        md.bullets(map(line, builds)),
        custom if any(build.request.custom for build in builds) else None,
    )


def retrying(build: RunRecord, *, waits: bool) -> str:
    later = "GitHub re-runs nothing while a run is in progress, so this starts when it ends."
    now = "starting now. If GitHub refuses, the check says why."
    return f"{results.name(build)}: {later if waits else now}"


def not_retried(build: RunRecord, why: str) -> str:
    return f"{results.name(build)}: **not retried.** {md.text(why)}"


def promoted(run_id: int, promotions: Sequence[Promotion]) -> str:
    def line(promotion: Promotion) -> str:
        cells = words.some(map(md.code, short_labels(promotion.cells).values()))
        return f"{cells} to {md.code(promotion.channel)}: {_state(promotion)}"

    return md.paragraphs(
        f"Run {run_id} is approved. Its check shows what comes of that.",
        md.bullets(map(line, promotions)),
    )


def promoted_onward(promotions: Sequence[Promotion]) -> str:
    def line(promotion: Promotion) -> str:
        source, channel = md.code(promotion.source_id or ""), md.code(promotion.channel)
        what = f"Receipt {source} to channel {channel}, as {md.code(promotion.id)}"
        return " ".join([f"{what}: {_state(promotion)}", *map(md.text, promotion.details)])

    return md.bullets(map(line, promotions)) if promotions[1:] else line(promotions[0])


def warnings(lines: Iterable[str]) -> list[str]:
    return [f"⚠️ {md.text(line, 1000)}" for line in lines]


def discarded(done: Discarded) -> str:
    labels = short_labels(cell for p in done.promotions for cell in p.cells)
    cells = words.some(map(md.code, labels.values()))
    which = f": {cells}" if done.promotions else ""
    what = f"Run {done.run_id} is discarded{which}. Nothing more of it ships."
    return md.paragraphs(what, *warnings(done.warnings))


def yanked(done: YankResult, *, yanked: bool) -> str:
    ids = ", ".join(md.code(receipt.id) for receipt in done.receipts)
    runs = words.some(dict.fromkeys(str(receipt.run_id) for receipt in done.receipts))
    several = len(done.receipts) > 1
    noun, verb, its = ("Receipts", "are", "their") if several else ("Receipt", "is", "its")
    what = f"{noun} {ids} of run {runs} {verb}"
    channels = dict.fromkeys(receipt.channel for receipt in done.receipts)
    resume = " and ".join(md.code(f"/wheelgate resume {name}") for name in channels)
    if yanked:
        line = f"{what} {done.outcome}. {its.title()} channel is on hold until {resume}."
    else:
        line = f"{what} no longer yanked. If {its} channel is on hold, {resume} ends that."
    public = "The reason is public: pip shows it to users." if yanked else None
    notes = md.bullets(map(md.text, done.notes))
    return md.paragraphs(line, public, notes)
