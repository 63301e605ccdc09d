"""Rendering the check of a run that is not for a pull request."""

from collections import Counter
from collections.abc import Sequence

from bot import markdown as md
from bot import words
from bot.builds import verdicts
from bot.builds.model import Build, FollowUpRun, RunRecord, verdict_of
from bot.gate.facts import Run
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.github.model import Button, CheckView
from bot.releases.model import PROMOTION_STATES, Promotion
from bot.releases.report import PROMOTE, release_section
from bot.releases.trust import never_promoted
from bot.retries.advice_text import advice_section
from bot.retries.report import broke_section, broken_targets, causes_section, retries_section

RETRY = Button(label="Retry failed", identifier="retry", description="Re-run the failed jobs")


def build_check(build: RunRecord, terms: Terms, promotions: Sequence[Promotion]) -> CheckView:
    name = f"wheelgate / {build.channel} / {build.subject}"
    verdict, run = verdict_of(build), build.run
    if isinstance(build, FollowUpRun) and run and not build.error:
        return _follow_up_check(name, run)
    if not isinstance(build, Build) or verdict is None or run is None:
        return CheckView(
            name=name,
            conclusion="failure" if build.error else None,
            title="No run" if build.error else "Dispatched",
            summary=md.text(build.error or "The run is yet to start."),
        )
    counts = Counter[str]()
    for promotion in promotions:
        counts[promotion.state] += len(promotion.cells)
    stuck = counts.keys() & {"refused", "conflict", "expired"}
    failed = verdict.state == "blocked" or stuck or counts.keys() & {"discarded", "yanked"}
    states = words.some(
        f"{words.count(counts[state], 'cell')} {word}"
        for state, word in PROMOTION_STATES.items()
        if state in counts
    )
    buttons = [RETRY] if verdict.state == "blocked" else []
    if stuck or "unapproved" in counts:
        buttons.append(PROMOTE)
    title = verdicts.headline(verdict) + (f"; {states}" if states else "")
    if failed and verdict.state != "blocked":
        # The gate did not make this check red, so its headline must not come first.
        shipped = counts.keys() & {"released", "publishing", "yanked"}
        headline = verdicts.headline(verdict).removeprefix("Passed: ")
        title = f"Not {'all ' if shipped else ''}released: {states}; {headline}"
    never = never_promoted(build, run, terms) if terms.channel.release else None
    cells = [cell.cell for cell in verdict.cells]
    return CheckView(
        name=name,
        conclusion="failure" if failed else "success" if verdict.state == "passed" else None,
        title=title,
        summary=md.paragraphs(
            f"{md.link(f'Run {run.id}', run.url)}, attempt {run.attempt}. {_scope(verdict, terms)}",
            md.text(never or ""),
            md.text(build.cancellation.reason or "") if failed and build.cancellation else None,
            *(f"⚠️ {md.text(warning)}" for warning in build.warnings),
            verdicts.reasons(verdict, blocks=True),
            verdicts.failed_jobs(verdict),
            causes_section(build.diagnoses, cells),
            advice_section(build.advice, cells, terms.policy, terms.day),
            broke_section(broken_targets(build.diagnoses), cells),
            retries_section(build),
            release_section(promotions, terms, build.warnings),
            verdicts.matrix(verdict.cells),
            _unread(build),
        ),
        text=md.paragraphs(verdicts.job_names(verdict), verdicts.reasons(verdict, blocks=False)),
        details_url=run.url,
        buttons=tuple(buttons),
    )


def _follow_up_check(name: str, run: Run) -> CheckView:
    passed = run.conclusion == "success"
    return CheckView(
        name=name,
        conclusion=("success" if passed else "failure") if run.finished else None,
        title=f"Follow-up ended: {run.conclusion}" if run.finished else "Follow-up started",
        summary=f"{md.link(f'Run {run.id}', run.url)} follows a build. It gates nothing.",
        details_url=run.url,
    )


def _unread(build: Build) -> str | None:
    """Return a line that counts the jobs that have ended since the run was last judged.

    Without job name patterns in the policy, the table of results cannot show these jobs.
    """
    ended = len({news.job.id for news in build.progress if news.job.done})
    return f"Ended, and yet to be judged: {words.count(ended, 'job')}." if ended else None


def _scope(verdict: Verdict, terms: Terms) -> str:
    if verdict.jobs_alone:
        return "Every target must pass. This verdict is on jobs alone, and releases nothing."
    if not terms.channel.release:
        return "Every target must pass."
    if verdict.scope == "cell" and len(verdict.cells) > 1:
        return "Each cell ships once all its targets pass."
    return "Nothing ships unless every target passes."
