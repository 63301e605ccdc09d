"""Writes the Markdown of a channel's tracking issue.

It has no relative times such as "2 hours ago", so it changes only when something happens.
"""

from collections.abc import Iterable
from datetime import date

from bot import markdown as md
from bot import words
from bot.policy.cell import short_labels
from bot.releases.model import PROMOTION_STATES
from bot.retries.advice_text import advice_section
from bot.retries.report import broke_section
from bot.status.board import Blocker, Board
from bot.status.gaps import Gap
from bot.status.headline import night_headline
from bot.status.summary import BuildSummary

MAX_LISTED = 20


def marker(channel: str) -> str:
    """Return the HTML comment that marks an issue as the tracking issue of `channel`.

    wheelgate finds the issue by it, and slash commands on the issue take their channel from it.
    """
    return f"<!-- wheelgate:tracking {channel} -->"


def stale_marker(board: Board) -> str:
    """Return the HTML comment that marks a "nothing has shipped" notice.

    It names the last promotion, so each period without a release gets one notice.
    """
    return f"<!-- wheelgate:stale {board.last_promotion.id if board.last_promotion else 'none'} -->"


def body(board: Board, policy_error: str | None, today: date) -> str:
    decided = board.decided.values()
    cells = [result.cell for _, result in decided]
    advice = [tip for build, result in decided for tip in build.advice if tip.cell == result.cell]
    repairs = (f"{words.moment(r.at)}: {md.text(r.summary)}" for r in board.repairs)
    broken = policy_error and f"⚠️ The last good policy is in force: {md.text(policy_error)}"
    return md.fit(
        md.paragraphs(
            marker(board.name),
            night_headline(board, max(board.nights)).sentence if board.nights else None,
            _last_promotion(board),
            broken,
            _obstacles(board),
            advice_section(advice, cells, board.policy, today),
            broke_section(board.broken, cells),
            _section("Ready to go on", _ready(board)),
            md.section("The policy lacks", md.paragraphs(*map(_gap, board.gaps[:MAX_LISTED]))),
            _section("Repairs", repairs),
            _section("Failed follow-ups, which gate nothing", map(_run, board.failed_follow_ups)),
            _section("Latest runs", map(_run, board.gating[:MAX_LISTED])),
            "wheelgate keeps this text up to date. Commands work here: comment `/wheelgate help`.",
        )
    )


def stale_notice(board: Board) -> str:
    hours = words.count(board.channel.stale_hours, "hour")
    idle = "Nothing blocks. Check that the channel's builds are being started, and that they end."
    head = f"**Nothing has shipped from {md.code(board.name)} for {hours}.**"
    said = f"{head} {_last_promotion(board)}"
    return md.fit(md.paragraphs(stale_marker(board), said, _obstacles(board) or idle))


def _last_promotion(board: Board) -> str:
    if not board.channel.release:
        return "This channel has no release store."
    if (last := board.last_promotion) is None:
        return "Nothing has been released yet, or every release is yanked."
    run = md.link(f"run {last.run_id}", board.last_promoted.url if board.last_promoted else None)
    return f"Last promotion: {words.moment(last.at)}, from {run}, receipt {md.code(last.id)}."


def _obstacles(board: Board) -> str:
    waiting = (
        f"Run {p.run_id}, {words.some(map(md.code, short_labels(p.cells).values()))}: "
        f"**{PROMOTION_STATES[p.state]}**. {md.text(' '.join(p.details))}"
        for p in board.waiting
    )
    return md.paragraphs(
        f"⏸️ **On hold** since {words.moment(board.hold.at)}." if board.hold else None,
        _blockers(board),
        _section("Passed, and not released", waiting),
        _section("Notes", (f"Run {b.run_id}: {md.text(text)}" for b, text in board.notes)),
        _section("Builds without a run", map(_run, board.without_run)),
    )


def _blockers(board: Board) -> str:
    if not board.blockers:
        return ""
    heads = ["Blocker", "Cells", "Latest", "Kind", "For example"]
    return md.paragraphs(
        "### What blocks now",
        f"The latest verdict blocks {board.blocked} of {words.count(len(board.decided), 'cell')}.",
        md.table(heads, map(_blocker, board.blockers[:MAX_LISTED])),
    )


def _blocker(blocker: Blocker) -> list[str]:
    kinds = ", ".join(f"{label} ({cells})" for label, cells in blocker.labels.items())
    why = md.text(f"{blocker.message} {blocker.evidence or ''}")
    run = md.link(md.text(blocker.cell), blocker.run_url)
    job = f" {md.link('Open the job', blocker.job_url)}" if blocker.job_url else ""
    cause, night = md.text(blocker.cause), max(blocker.nights)
    return [cause, str(blocker.cells), night, kinds, f"{run}: {why}{job}"]


def _ready(board: Board) -> Iterable[str]:
    for release in board.ready:
        if not release.obstacles:
            due = f", or by itself at {words.moment(release.due)}" if release.due else ""
            command = md.code(f"/wheelgate promote {release.receipt.id} --to {board.name}")
            yield f"By {command}{due}."


def _gap(gap: Gap) -> str:
    return f"{md.text(gap.finding)} {md.text(gap.advice)}\n\n```toml\n{gap.lines}\n```"


def _run(build: BuildSummary) -> str:
    name = md.link(md.text(build.subject), build.url)
    return f"{build.night} {name}: {md.text(build.headline)}"


def _section(heading: str, items: Iterable[str]) -> str:
    listed = list(items)
    if more := listed[MAX_LISTED:]:
        listed[MAX_LISTED:] = [f"and {len(more)} more"]
    return md.section(heading, md.bullets(listed))
