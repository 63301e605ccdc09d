"""Renders the GitHub checks for policy review and for a pull request's readiness."""

from collections.abc import Iterable, Iterator, Sequence

from bot import markdown as md
from bot import words
from bot.document import DocumentError
from bot.errors import BadInput
from bot.github.model import Annotation, CheckView, Proposal
from bot.policy.load import DEFAULT_PATH
from bot.policy.pulls import Readiness
from bot.pulls.compare import ChannelChange, Comparison, PlannedTarget
from bot.pulls.exemptions import NewBypass, NewKnownFailure
from bot.pulls.readiness import RuleResult, is_exempt

POLICY_NAME, READINESS_NAME = "wheelgate policy", "wheelgate readiness"


def invalid_check(error: BadInput, *, merged: bool, has_fallback: bool) -> CheckView:
    problems = error.problems if isinstance(error, DocumentError) else []
    over = "over " if isinstance(error, DocumentError) and error.has_more else ""
    effect = "the last good policy stays in force" if has_fallback else "nothing is built"
    lines = [f"Line {problem.line}: {md.text(problem.message)}" for problem in problems]
    return CheckView(
        name=POLICY_NAME,
        conclusion="failure",
        title=f"The policy has {over}{words.count(len(problems) or 1, 'problem')}",
        summary=md.paragraphs(
            md.bullets(lines or [md.text(str(error))]),
            f"{'Until this is fixed' if merged else 'If this is merged as it is'}, {effect}.",
        ),
        annotations=tuple(
            Annotation(path=DEFAULT_PATH, line=problem.line, message=md.plain(problem.message))
            for problem in problems
        ),
    )


def change_check(comparison: Comparison) -> CheckView:
    blocked = [
        f"In {md.code(end.channel)}, {md.text(end.message)} {md.text(end.remedy)}"
        for end in comparison.dead_ends
    ] + [
        f"{md.code(channel)} needs evidence of each test, and the latest tests of workflow "
        f"{md.code(workflow)} left none. Run them through `wheelgate test`, and upload its record."
        for channel, workflow in comparison.lacking_evidence
    ]
    ignored = [
        f"Workflow {md.code(workflow)} may pass although a job like {md.code(job, 300)} failed."
        for workflow, job in comparison.ignored_jobs
    ]
    shortened = [
        f"{md.code(name)} deletes releases after {words.count(days, 'day')}, "
        + (f"not {was:,}." if was else "which it did not before.")
        + " Older ones go once this is merged, and their names are never used again."
        for name, was, days in comparison.shortened
    ]
    looser = [
        f"{md.code(name)} runs its suite on Python {md.code(python)} alone, and takes the other "
        "Pythons and platforms of that candidate without one."
        for name, python in comparison.narrowed_suites
    ] + [
        f"{md.code(name)} no longer needs a release of {md.code(source)} behind each build."
        for name, source in comparison.dropped_rewrites
    ]
    settings = [
        (md.code(key, 200), *(md.code(value or "", 200) for value in values))
        for key, values in comparison.settings.items()
    ]
    return CheckView(
        name=POLICY_NAME,
        conclusion="success",
        title=_title(comparison),
        summary=md.paragraphs(
            "The policy is valid. The default branch's stays in force until the merge.",
            md.section("⚠️ Releases will be deleted", md.bullets(shortened)),
            md.section("⚠️ What will be blocked", md.bullets(blocked)),
            md.section("⚠️ New bypasses", md.bullets(map(_bypass, comparison.bypasses))),
            md.section("⚠️ New known failures", md.bullets(map(_known, comparison.known_failures))),
            md.section("⚠️ Newly ignored jobs", md.bullets(ignored)),
            md.section("⚠️ Looser checks", md.bullets(looser)),
            *map(_channel, comparison.channels),
        ),
        text=md.table(["Key", "Before", "After"], settings) if settings else "",
    )


def _bypass(bypass: NewBypass) -> str:
    entry, whole = bypass.entry, bypass.whole_cells
    who = words.some(map(md.code, entry.families), 10) or "Every target"
    axes = {"Python": entry.python, "refs": entry.refs, **entry.matrix}
    where = [f"{axis} {', '.join(values)}" for axis, values in axes.items() if values]
    covered = f"It covers {words.count(bypass.targets, 'target')}"
    if whole:
        cells = words.count(len(whole), "whole cell")
        covered += f", with {cells}: {words.some(map(md.code, whole), 10)}"
    return (
        f"{who} may ship untested on {md.text('; '.join([', '.join(bypass.platforms), *where]))}"
        + (f" until {entry.until}" if entry.until else ", with no end")
        + (f": {md.text(entry.reason)}" if entry.reason else ".")
        + f"\n  - {covered}."
    )


def _known(new: NewKnownFailure) -> str:
    entry = new.entry
    keys = {"families": entry.families, "platforms": entry.platforms, "Python": entry.python}
    keys |= {"refs": entry.refs, **entry.matrix}
    where = "; ".join(f"{key} {', '.join(values)}" for key, values in keys.items() if values)
    return (
        f"**{', '.join(new.changes).capitalize() or 'New'}**: "
        f"{words.some((md.code(test, 200) for test in new.tests), 10)} may fail on "
        f"{md.text(where) or 'every target'} until {entry.until} ({md.link('issue', entry.issue)})."
        f"\n  - It covers {words.count(new.targets, 'target')}. {new.matches}"
    )


def _title(comparison: Comparison) -> str:
    channels = comparison.channels
    gained = sum(len(change.gained) for change in channels)
    lost = sum(len(change.lost) for change in channels)
    minutes, bypasses = sum(change.minutes for change in channels), len(comparison.bypasses)
    shortened = len(comparison.shortened)
    blocked = len({blocker[0] for blocker in (*comparison.dead_ends, *comparison.lacking_evidence)})
    ignored, known = len(comparison.ignored_jobs), len(comparison.known_failures)
    looser = len({name for name, _ in (*comparison.narrowed_suites, *comparison.dropped_rewrites)})
    facts = [
        (blocked, f"New blockers in {words.count(blocked, 'channel')}"),
        (shortened, f"Shorter retention in {words.count(shortened, 'channel')}"),
        (looser, f"Looser checks in {words.count(looser, 'channel')}"),
        (gained, f"{words.count(gained, 'target')} gained"),
        (lost, f"{words.count(lost, 'target')} lost"),
        (bypasses, words.count(bypasses, "new bypass", "new bypasses")),
        (known, words.count(known, "new known failure")),
        (ignored, words.count(ignored, "newly ignored job")),
        (minutes, f"{minutes:+,} runner minutes"),
    ]
    return ", ".join(text for number, text in facts if number) or "No target changes"


def _channel(change: ChannelChange) -> str:
    before, after = change.before, change.after
    gained, lost = change.gained, change.lost
    axes = sorted({name for target in (*gained, *lost) for name, _ in target.axes})
    rows = [*_rows("**gained**", gained, axes), *_rows("**lost**", lost, axes)]
    cost = f"Builds per matrix: {before.builds:,} → {after.builds:,}."
    if before.minutes or after.minutes:
        cost += f" Runner minutes: {before.minutes:,} → {after.minutes:,} ({change.minutes:+,})."
    if unpriced := sorted(before.unpriced | after.unpriced):
        cost += f" `build_minutes` is not set for {words.some(map(md.code, unpriced))}."
    head = ["Change", "Refs", "Platform", "Python", "Families", "Tests", *map(md.text, axes)]
    return md.paragraphs(
        f"### Channel {md.code(change.name)}", md.table(head, rows) if rows else None, cost
    )


def _rows(
    change: str, targets: Iterable[PlannedTarget], axes: Sequence[str]
) -> Iterator[list[str]]:
    """Make table rows for targets that a policy change adds or removes, merging similar rows."""
    rows = (
        (*target[:5], *(dict(target.axes).get(name, "") for name in axes)) for target in targets
    )
    for row in words.fold(rows, (3, 2, *range(5, 5 + len(axes)), 0)):
        yield [change, *(md.text(", ".join(values), 2000) for values in row)]


def readiness_check(
    rules: Readiness, results: Sequence[tuple[Proposal, Sequence[RuleResult]]]
) -> CheckView:
    broken = [result.rule.lower() for _, found in results for result in found if not result.passed]
    sections = []
    for pull, found in results:
        if len(results) > 1 and pull.number is not None:
            sections.append(f"### Pull request {pull.number}")
        rows = [("✅" if passed else "❌", rule, md.text(why, 2000)) for rule, passed, why in found]
        exempt = f"{md.text(pull.author)} is exempt." if is_exempt(rules, pull) else None
        table = md.table(["", "Rule", "Result"], rows) if rows else None
        sections.append(table or exempt or "No rule applies.")
    if broken:
        sections.append("This check runs again at each edit and push.")
    return CheckView(
        name=READINESS_NAME,
        conclusion="failure" if broken else "success",
        title=f"Not ready: {words.some(broken)}" if broken else "Ready for review",
        summary=md.paragraphs(*sections),
    )
