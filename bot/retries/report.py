"""Diagnoses as Markdown: each cause once, with the jobs that it affected."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bot import markdown as md
from bot import words
from bot.builds.model import Build
from bot.policy.cell import Cell, short_labels
from bot.retries.model import Breakage, Change, Diagnosis, Label, PastBuild

MAX_CAUSES = 30
MAX_BROKE_BYTES = 16_000
"""The size limit of "What broke", so that the other sections of a check or an issue still fit."""
_VARYING = re.compile(r"0x[0-9a-f]+|\d+(?:\.\d+)?(?:e[+-]?\d+)?", re.IGNORECASE)


@dataclass
class CauseGroup:
    """The failed jobs and tests that share a cause."""

    label: Label
    cause: str
    evidence: str
    """A sentence that explains the label of the group's first failure."""
    jobs: list[Diagnosis] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    varies: bool = False
    """True if the group's failures have different explanations, so `evidence` is an example."""


def group_causes(diagnoses: Iterable[Diagnosis]) -> list[CauseGroup]:
    """Group failures by cause, commonest first. Numbers in a test's message are ignored."""
    groups: dict[tuple[str, str], CauseGroup] = {}
    for job in diagnoses:
        for failure in job.tests or [job]:
            if isinstance(failure, Diagnosis):
                subject = "The build" if job.cell and not job.family else "The job"
                key = cause = f"{subject} {job.cause or 'failed'}"
                tests = []
            else:
                line = failure.message.strip().partition("\n")[0]
                key, cause = _VARYING.sub("#", line) or failure.name, line or "No message"
                tests = [failure.name]
            new = CauseGroup(failure.label, cause, failure.evidence)
            group = groups.setdefault((failure.label, key), new)
            group.tests += tests
            group.varies |= failure.evidence != group.evidence
            if not group.jobs or group.jobs[-1] is not job:
                group.jobs.append(job)
    return sorted(groups.values(), key=lambda group: -len(group.jobs))


def causes_section(diagnoses: Sequence[Diagnosis], cells: Iterable[Cell] = ()) -> str:
    """Render a check's "Causes" section. Cell names show the platform if `cells` have several."""
    groups = group_causes(diagnoses)
    labels = short_labels([*cells, *(job.cell for job in diagnoses if job.cell)])
    lines = [_line(group, labels) for group in groups[:MAX_CAUSES]]
    if len(groups) > MAX_CAUSES:
        lines.append(f"And {words.count(len(groups) - MAX_CAUSES, 'more cause')}.")
    return md.section("Causes", md.bullets(lines))


def _line(group: CauseGroup, labels: Mapping[Cell, str]) -> str:
    what = md.text(group.cause, 200)
    if group.tests:
        tests = words.some(md.code(test, 200) for test in group.tests)
        what = f"{md.code(group.cause, 200)} in {tests}"
    legs: dict[str, list[str]] = {job.family: [] for job in group.jobs if job.family}
    for job in group.jobs:
        if job.family and job.leg:
            legs[job.family].append(job.leg)
    named = (f"{name} ({words.some(own)})" if own else name for name, own in legs.items())
    families = words.some(map(md.text, named), 9)
    cells = words.some(md.code(labels[job.cell]) for job in group.jobs if job.cell)
    names = words.some((md.code(job.job, 200) for job in group.jobs if not job.cell), 9)
    where = f"On {families}, in {cells}." if families else cells and f"In {cells}."
    where = " ".join(filter(None, [where, names and f"In {names}."]))
    first = group.jobs[0]
    which = " ".join(filter(None, [*group.tests[:1], first.family, first.leg]))
    example = md.code(first.job, 200)
    if first.cell:
        example = f"{md.code(which, 200) or 'the build'} in {md.code(labels[first.cell])}"
    lead = f" For example, {example}:" if group.varies else ""
    evidence = "" if group.label == "infrastructure" else f"{lead} {md.text(group.evidence)}"
    return f"**{group.label}**: {what}. {where}{evidence}"


@dataclass(frozen=True)
class BrokenTarget:
    cell: Cell
    family: str
    broke: Breakage


@dataclass
class BreakGroup:
    """The targets that broke between the same two builds."""

    between: Breakage
    """The two builds and what changed between them, with no target's tests or legs."""
    targets: list[BrokenTarget] = field(default_factory=list)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences that say what could not be compared, or that no change was found."""
        notes = self.between.unknown
        if not (notes or self.between.changes):
            notes = ("No recorded commit or variable changed.",)
        if not any(target.broke.tests or target.broke.new_legs for target in self.targets):
            notes += ("No JUnit report names the failed tests.",)
        return notes


def broken_targets(diagnoses: Iterable[Diagnosis]) -> list[BrokenTarget]:
    return [
        BrokenTarget(job.cell, job.family, job.broke)
        for job in diagnoses
        if job.cell and job.family and job.broke
    ]


def group_breaks(targets: Iterable[BrokenTarget]) -> list[BreakGroup]:
    """Group targets by the two builds that they broke between, the latest break first."""
    groups: dict[Breakage, BreakGroup] = {}
    for target in targets:
        between = target.broke.replace(tests=(), new_legs="")
        groups.setdefault(between, BreakGroup(between)).targets.append(target)
    found = groups.values()
    return sorted(found, key=lambda group: (group.between.bad.at, len(group.targets)), reverse=True)


def shared_notes(groups: Sequence[BreakGroup]) -> list[str]:
    """Return the notes common to all groups, to be shown only once. Empty for a single group."""
    first = groups[0].notes if groups[1:] else ()
    return [note for note in first if all(note in group.notes for group in groups)]


def broke_section(targets: Sequence[BrokenTarget], cells: Iterable[Cell] = ()) -> str:
    """Render the "What broke" section. Cell names show the platform if `cells` have several."""
    labels = short_labels([*cells, *(target.cell for target in targets)])
    groups = group_breaks(targets)
    shared = shared_notes(groups)
    items = ("\n  - ".join(_break_lines(group, labels, shared)) for group in groups)
    body = md.paragraphs(" ".join(map(md.text, shared)), md.bullets(items))
    return md.fit(md.section("What broke", body), MAX_BROKE_BYTES)


def _break_lines(
    group: BreakGroup, labels: Mapping[Cell, str], said: Sequence[str]
) -> Iterator[str]:
    def named(targets: Iterable[BrokenTarget]) -> str:
        families: dict[str, list[str]] = {}
        for target in targets:
            families.setdefault(target.family, []).append(md.code(labels[target.cell]))
        return "; ".join(f"**{md.text(f)}** in {words.some(own, 6)}" for f, own in families.items())

    between = group.between
    yield named(group.targets)
    yield f"Last good: {_build(between.good)}. First bad: {_build(between.bad)}."
    yield from map(_change, between.changes)
    alike: dict[str, list[BrokenTarget]] = {}
    for target in group.targets:
        for tests in target.broke.tests:
            names = ", ".join(md.code(name, 200) for name in tests.names)
            more = f" and {tests.more:,} more" if tests.more else ""
            alike.setdefault(f"{tests.title}: {names}{more}.", []).append(target)
        if legs := target.broke.new_legs:
            alike.setdefault(f"The last good build did not run {md.text(legs)}.", []).append(target)
    for line, targets in alike.items():
        yield line if targets == group.targets else f"{line} On {named(targets)}."
    if notes := [md.text(note) for note in group.notes if note not in said]:
        yield " ".join(notes)


def _build(build: PastBuild) -> str:
    version = f", {md.code(build.version)}" if build.version else ""
    return f"{md.link(f'run {build.run_id}', build.url)} of {build.at:%Y-%m-%d}{version}"


def _change(change: Change) -> str:
    name = md.code(change.name, 200) or "An unknown repository"
    if change.role == "variable":
        before, after = (
            "unset" if value is None else md.code(value, 200) or "empty"
            for value in (change.before, change.after)
        )
        return f"Variable {name}: {before} → {after}"
    role = f" ({change.role})" if change.role else ""
    return f"{name}{role}: {md.link(md.code(f'{change.before}...{change.after}'), change.url)}"


def retries_section(build: Build) -> str:
    lines = [md.text(line, 2000) for line in (*build.retries, build.retry_log.not_retried) if line]
    return md.section("Retries", md.bullets(lines))
