"""Diagnoses as Markdown: each cause once, with the jobs that it affected."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bot import markdown as md
from bot import words
from bot.builds.model import Build
from bot.policy.cell import Cell, short_labels
from bot.retries.model import Diagnosis, Label

MAX_CAUSES = 30
_VARYING = re.compile(r"0x[0-9a-f]+|\d+(?:\.\d+)?(?:e[+-]?\d+)?", re.IGNORECASE)


@dataclass
class CauseGroup:
    """The failed jobs and tests that share a cause."""

    label: Label
    cause: str
    evidence: str
    """That of the first failure."""
    jobs: list[Diagnosis] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)


def group_causes(diagnoses: Iterable[Diagnosis]) -> list[CauseGroup]:
    """Group failures by cause, commonest first. Numbers in a test's message are ignored."""
    groups: dict[tuple[str, str], CauseGroup] = {}
    for job in diagnoses:
        if not job.tests:
            cause = f"{'The job' if job.family else 'The build'} {job.cause or 'failed'}"
            group = groups.setdefault(
                (job.label, cause), CauseGroup(job.label, cause, job.evidence)
            )
            group.jobs.append(job)
        for test in job.tests:
            line = test.message.strip().partition("\n")[0]
            key = (test.label, _VARYING.sub("#", line) or test.name)
            group = groups.setdefault(
                key, CauseGroup(test.label, line or "No message", test.evidence)
            )
            group.tests.append(test.name)
            if not group.jobs or group.jobs[-1] is not job:
                group.jobs.append(job)
    return sorted(groups.values(), key=lambda group: -len(group.jobs))


def causes_section(diagnoses: Sequence[Diagnosis], cells: Iterable[Cell] = ()) -> str:
    """`cells` are all of the run's. If they are of several platforms, each is named."""
    groups, labels = group_causes(diagnoses), short_labels([*cells, *(d.cell for d in diagnoses)])
    lines = [_line(group, labels) for group in groups[:MAX_CAUSES]]
    if len(groups) > MAX_CAUSES:
        lines.append(f"And {words.count(len(groups) - MAX_CAUSES, 'more cause')}.")
    return md.section("Causes", md.bullets(lines))


def _line(group: CauseGroup, labels: Mapping[Cell, str]) -> str:
    what = md.text(group.cause, 200)
    if group.tests:
        what = f"{md.code(group.cause, 200)} in {words.some(md.code(t, 200) for t in group.tests)}"
    legs: dict[str, list[str]] = {job.family: [] for job in group.jobs if job.family}
    for job in group.jobs:
        if job.family and job.leg:
            legs[job.family].append(job.leg)
    named = (f"{name} ({words.some(own)})" if own else name for name, own in legs.items())
    families = words.some(map(md.text, named), 9)
    cells = words.some(md.code(labels[job.cell]) for job in group.jobs)
    where = f"On {families}, in {cells}." if families else f"In {cells}."
    evidence = "" if group.label == "infrastructure" else f" {md.text(group.evidence)}"
    return f"**{group.label}**: {what}. {where}{evidence}"


def retries_section(build: Build) -> str:
    lines = [md.text(line, 2000) for line in (*build.retries, build.retry_log.not_retried) if line]
    return md.section("Retries", md.bullets(lines))
