"""Renders the GitHub checks of a pull request's commit: one overall, and one for each family."""

from collections.abc import Iterable, Iterator, Sequence

from bot import markdown as md
from bot import words
from bot.builds import verdicts
from bot.builds.model import Build
from bot.gate.reasons import Code
from bot.github.model import CheckView
from bot.policy.load import DEFAULT_PATH
from bot.pulls import results
from bot.pulls.review_checks import POLICY_NAME
from bot.pulls.rollup import RequiredRun, Rollup
from bot.releases import install
from bot.tracking.check import RETRY

ROLLUP_NAME = "wheelgate"
"""The name of the check that branch protection requires."""
SECTION_BYTES = 12_000
"""The size limit of each section of a check, so that later sections still fit."""
JOBS_ALONE = "This goes by the jobs' results. No evidence of what they tested was required."


def rollup_check(rollup: Rollup, policy_error: str | None = None) -> CheckView:
    skipped = (
        f"Channel {md.code(name)} is not built: {md.text(why)}."
        for name, why in rollup.skipped.items()
    )
    broken = "⚠️ The default branch's policy is broken, so the last good one is in force."
    view = family_check(rollup, None)
    summary = md.paragraphs(
        f"{broken} {md.text(policy_error)}" if policy_error else None,
        view.summary,
        md.bullets(skipped),
        _section("Other builds, which do not count", (_extra(build) for build, _ in rollup.extras)),
    )
    return CheckView(**view.model_dump(exclude={"summary"}), summary=summary)


def family_check(rollup: Rollup, family: str | None) -> CheckView:
    """Render one family's check or, if `family` is None, the body of the overall check."""
    parts, state = rollup.of(family), rollup.state(family)
    builds = [part.build for part in parts if part.build]
    judged = [build.verdict for build in builds if build.verdict]
    cells = [(part.build, cell) for part in parts if part.build for cell in part.cells]
    failures = (line for build, cell in cells for line in results.failures(build, cell, family))
    others = (line for verdict in judged for line in results.other_failures(verdict, family))
    installs = (
        f"{md.code(cell.label)}: {md.code(line, install.MAX_LENGTH)}"
        for part in parts
        if part.terms
        for cell in part.cells
        for line in install.from_staging(cell, part.terms, family)
    )
    notes = (
        f"{results.run_link(build)}: {md.text(note)}"
        for build in builds
        for note in (*build.notes, *build.retries)
    )
    return CheckView(
        name=f"{ROLLUP_NAME} / {family}" if family else ROLLUP_NAME,
        conclusion="failure" if state == "blocked" else "success" if state == "passed" else None,
        title=_title(rollup, family),
        summary=md.paragraphs(
            f"Commit {md.code(rollup.sha[:7])}. {_advice(rollup, family)}".strip(),
            JOBS_ALONE if any(verdict.jobs_alone for verdict in judged) else None,
            _section("Blockers", _reasons(parts, family, blocks=True)),
            _section("Failures", [*failures, *others]),
            md.fit(_table(rollup, family), 2 * SECTION_BYTES),
        ),
        text=md.paragraphs(
            _section("Install the staged build", installs),
            _section("Notes", notes),
            _section("Waiting for", _reasons(parts, family, blocks=False)),
            next(filter(None, map(verdicts.job_names, judged)), None),
        ),
        details_url=builds[0].run.url if len(builds) == 1 and builds[0].run else None,
        buttons=(RETRY,) if _has_failed_job(parts, family) and not rollup.ended else (),
    )


def _codes(parts: Iterable[RequiredRun]) -> set[Code]:
    return {part.obstacle.code for part in parts if part.obstacle}


def _has_failed_job(parts: Sequence[RequiredRun], family: str | None) -> bool:
    """Whether there is a failed job to retry, for one family or any.

    A failed job that names no family counts for each family whose test is missing.
    """
    cells = [cell for part in parts for cell in part.cells]
    outcomes = {target.outcome for part in parts for target in part.targets(family)}
    judged = [part.build.verdict for part in parts if part.build and part.build.verdict]
    others = {job.family for verdict in judged for job in verdict.failed_jobs}
    return (
        "failed" in outcomes
        or any(build.outcome == "failed" for cell in cells for build in cell.builds)
        or (bool(others) if family is None else family in others)
        or (None in others and "missing" in outcomes)
    )


def _title(rollup: Rollup, family: str | None) -> str:
    parts, state = rollup.of(family), rollup.state(family)
    if rollup.policy_fault and family is None:
        return rollup.policy_fault
    if not parts:
        return "No build is needed"
    outcomes = [target.outcome for part in parts for target in part.targets(family)]
    unjudged = (cell for part in parts if not part.cells for cell in part.planned)
    unseen = [name for cell in unjudged for name in cell.tested]
    total = words.count(len(outcomes) + sum(family in (None, name) for name in unseen), "target")
    progress = f"{outcomes.count('passed')} of {total} passed"
    if state == "passed":
        return f"Passed: {total}"
    if rollup.ended:
        return f"Superseded or closed: {progress}"
    if state == "pending":
        waits = Code.FORK_WAITS in _codes(parts)
        return "Waiting for a maintainer's approval" if waits else f"Pending: {progress}"
    causes = (
        verdicts.culprit(reason)
        for part in parts
        for reason in part.reasons(family)
        if reason.blocks
    )
    return f"Blocked by {words.some(causes)}: {progress}"


def _advice(rollup: Rollup, family: str | None) -> str:
    parts, build = rollup.of(family), md.code(f"/wheelgate build {rollup.sha}")
    if rollup.policy_fault and family is None:
        return f"It breaks {md.code(DEFAULT_PATH)}. The check {md.code(POLICY_NAME)} says how."
    if not parts and (family or not rollup.skipped):
        return f"The policy in force asks for no build of {md.text(family or 'it')}."
    if rollup.ended and rollup.state(family) != "passed":
        return rollup.ended
    if Code.FORK_WAITS in _codes(parts):
        return f"It is from a fork. Someone with write access reads it, then comments {build}."
    if _has_failed_job(parts, family):
        retry = md.code(f"/wheelgate retry {family or ''}")
        return f"Push a fix, or comment {retry} to run only what failed again."
    if rollup.state(family) == "blocked" and Code.FORK_CLOSED not in _codes(parts):
        if all(part.observed for part in parts):
            return "Fix the blockers, and push."
        return f"Fix the blockers, then push or comment {build}."
    return "It waits for a run that GitHub is to start." if Code.NOT_SEEN in _codes(parts) else ""


def _labels(part: RequiredRun) -> list[str]:
    return [md.code(cell.label) for cell in part.cells or part.planned]


def _reasons(parts: Sequence[RequiredRun], family: str | None, *, blocks: bool) -> Iterator[str]:
    """Yield each distinct reason as Markdown, with the cells that it is about."""
    groups: dict[str, list[str]] = {}
    for part in parts:
        labels = _labels(part)
        for reason in dict.fromkeys(why for why in part.reasons(family) if why.blocks == blocks):
            held = [md.code(cell.label) for cell in part.cells if reason in cell.reasons]
            groups.setdefault(reason.message, []).extend(held or labels)
    for message, labels in groups.items():
        yield md.text(message) + (f" In {words.some(labels)}." if labels else "")


def _table(rollup: Rollup, family: str | None) -> str:
    """Render the table of cells by families. A large one shows only each outcome's symbol."""
    parts, families = rollup.of(family), [family] if family else rollup.families
    large = len(families) * sum(len(_labels(part)) for part in parts) > 100
    mark = (lambda result: verdicts.SYMBOLS[result.outcome]) if large else results.mark
    rows = []
    for part in parts:
        run = results.run_link(part.build) if part.build else "no run"
        where = f"{md.text(part.channel)}, {run}"
        for cell in part.cells:
            marks = {target.family: mark(target) for target in cell.targets}
            built = [build for build in cell.builds if not family or build.family in (None, family)]
            row = [md.code(cell.label), where, "<br>".join(map(mark, built))]
            rows.append(row + [marks.get(name, "") for name in families])
        if not part.cells:
            blocked = part.obstacle and part.obstacle.blocks
            state = f"{verdicts.SYMBOLS['failed' if blocked else 'pending']} not started"
            rows += ([label, where, state, *[""] * len(families)] for label in _labels(part))
    head = ["Cell", "Channel", "Build", *map(results.title, families)]
    return md.table(head, rows) if rows else ""


def _extra(build: Build) -> str:
    by = f", asked for by {md.text(build.request.actor)}" if build.request.actor else ""
    return f"{results.status_line(build)}{by}"


def _section(heading: str, items: Iterable[str]) -> str:
    return md.section(heading, md.fit(md.bullets(items), SECTION_BYTES))
