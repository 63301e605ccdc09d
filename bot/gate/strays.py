"""Evidence that may not be from the test job that it names, and failures that a re-run could hide.

Labels are typed by hand and jobs overlap in time, so an artifact's uploader is never certain.
Evidence is contested if its job has a second one, or may have found the artifact's name taken: it
failed outside `test_steps`, in a step with upload, artifact or evidence in its name.

- Flawed evidence of a green job blocks until that job runs again and leaves evidence.
- Failed tests may be another job's if they are contested, or if their job was cut short or failed
  before its `test_steps`. A job that the policy does not name, and that was running at the upload,
  must then run again to a result.
- If failed tests are contested, or name a green job of the same family, each named leg that ran
  alongside and was green must leave evidence of its own.
- Evidence for an excluded cell, an excluded family that was not staged, or another platform of the
  workflow file is ignored. With failed tests, that holds only if a job with exactly its labels was
  running, and it is not contested.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from bot import words
from bot.gate.artifacts import Artifacts
from bot.gate.evidence import leg_flaws
from bot.gate.facts import Artifact, EndingKind, Job, RunFacts
from bot.gate.names import NameMatch
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Roster, Slot, executions
from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.policy.legs import Leg, leg_label
from bot.policy.patterns import matches_any
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest

_UPLOAD_STEP = re.compile("upload|artifact|evidence", re.IGNORECASE)


class Stray(NamedTuple):
    evidence: Evidence
    cell: Cell
    leg: Leg
    rival: str | None = None
    """Another job that can have uploaded it, where the job that it names was running too."""


class Strays:
    def __init__(self, terms: Terms, facts: RunFacts, roster: Roster, artifacts: Artifacts) -> None:
        self._terms, self._facts, self._roster, self._artifacts = terms, facts, roster, artifacts

    def unmatched(self) -> Iterator[Stray]:
        """Evidence that no test job answers for, unless its uploader has run again since."""
        for (slot, leg), artifacts in self._artifacts.labelled.items():
            jobs = self._roster.tests.get(slot, {}).get(leg, [])
            history = executions(jobs) or jobs
            for artifact in artifacts:
                if slot[0].platform not in self._terms.workflow.all_platforms:
                    yield from self._of_other_platform(artifact)
                elif self._is_left_out(slot):
                    yield from self._of_left_out(artifact, history)
                else:
                    yield from self._of_counted(artifact, jobs, history)

    def unclaimed_unreadable(self) -> Iterator[Reason]:
        """Evidence that cannot be read, and that no test job answers for."""
        for artifact, reason in self._artifacts.unreadable_evidence("a job that is no test job"):
            legs = (jobs for by in self._roster.tests.values() for jobs in by.values())
            claimed = any(self._uploader(artifact, jobs) for jobs in legs)
            if not claimed and self._not_run_again(artifact, self._roster.by_name):
                yield reason

    def masked_failure(
        self, slot: Slot, leg: Leg, history: Sequence[Job], manifest: Manifest | None
    ) -> Reason | None:
        """Why a job without evidence needs some: it may have uploaded flaws while it was green."""
        family, green = slot[1] or "", [job for job in history if job.succeeded]
        own = self._artifacts.labelled.get((slot, leg), ())
        if any(self._has_flaws(each, green, manifest) for each in own):
            message = (
                f"The test job of {family} left no evidence, and that of an earlier green run of "
                "it blocks. Have it upload evidence in every attempt, each under its own name."
            )
        elif any(self._may_be_of(each, slot, leg, green) for each in self._failing):
            message = (
                f"The test job of {family} left no evidence of its own, and evidence of failed "
                "tests was uploaded during a green run of it. Check its --family, --python, "
                "--ref, --axis and artifact name."
            )
        else:
            return None
        return Reason(code=Code.EVIDENCE_MISSING, message=message, family=family)

    def _of_counted(
        self, artifact: Artifact, listings: Sequence[Job], history: Sequence[Job]
    ) -> Iterator[Stray]:
        evidence = _content(artifact)
        if not self._uploader(artifact, listings):
            outdated = any(evidence.run_attempt < job.run_attempt for job in history)
            names = self._roster.by_name
            if not outdated or (evidence.failed and self._not_run_again(artifact, names)):
                yield self._stray(evidence)
        elif evidence.failed and (job := self._uploader(artifact, history[:-1])):
            # The latest execution is judged with all its evidence. An earlier one is forgotten.
            doubted = not self._explains(job, artifact)
            if doubted and (rival := self._not_run_again(artifact, self._unnamed)):
                yield self._stray(evidence, rival)

    def _of_left_out(self, artifact: Artifact, own: Sequence[Job]) -> Iterator[Stray]:
        """Failures are dropped only as the one evidence of a job with exactly their labels."""
        evidence = _content(artifact)
        if not evidence.failed:
            return
        if not (job := self._uploader(artifact, own)):
            yield self._stray(evidence)
        elif self._is_contested(artifact, job):
            others = self._roster.by_name.keys() - {job.name}
            if rival := self._not_run_again(artifact, others):
                yield self._stray(evidence, rival)

    def _of_other_platform(self, artifact: Artifact) -> Iterator[Stray]:
        """One workflow file may serve several platforms, each with a verdict of its own."""
        evidence = _content(artifact)
        tests = self._other_tests.get(evidence.platform, ())
        if not self._uploader(artifact, (job for _, jobs in tests for job in jobs)):
            yield self._stray(evidence)
        elif evidence.failed:
            labels = Cell.of(evidence).values | {"family": evidence.family}
            own = [job for reading, jobs in tests if reading.fits(labels) for job in jobs]
            yield from self._of_left_out(artifact, own)

    def _has_flaws(self, artifact: Artifact, jobs: Sequence[Job], staged: Manifest | None) -> bool:
        evidence, job = _content(artifact), self._uploader(artifact, jobs)
        if staged and staged.run_attempt > evidence.run_attempt:
            staged = None  # It tested an earlier build.
        return job is not None and any(leg_flaws(self._terms, evidence, staged, job))

    def _may_be_of(self, artifact: Artifact, slot: Slot, leg: Leg, green: Sequence[Job]) -> bool:
        """True if a leg's job can have uploaded failures under the labels of another."""
        if not self._uploader(artifact, green):
            return False
        evidence = _content(artifact)
        labelled, its_leg = self._terms.place_of(evidence)
        job = self._uploader(artifact, self._roster.tests[labelled][its_leg])
        if evidence.family != slot[1]:
            return self._is_named(slot, leg) and bool(job and self._is_contested(artifact, job))
        if job and self._is_left_out(labelled):
            return self._is_contested(artifact, job)
        if job and self._explains(job, artifact):
            return job.succeeded and self._is_named(slot, leg)
        return True

    def _explains(self, job: Job, artifact: Artifact) -> bool:
        """True if failures are the one evidence of a job that ran its tests to their end."""
        return self._gave_result(job) and not self._is_contested(artifact, job)

    def _gave_result(self, job: Job) -> bool:
        """False for a job that is running, was cut short, or failed before its tests."""
        if job.succeeded:
            return True
        patterns, steps = self._terms.workflow.test_steps, job.steps or ()
        tests = [step for step in steps if matches_any(patterns, step.name)]
        began = not tests or any(step.conclusion != "skipped" for step in tests)
        lost = job.ending and job.ending.kind in (EndingKind.RUNNER_LOST, EndingKind.SHUT_DOWN)
        failed = job.done and any(step.conclusion == "failure" for step in steps)
        return began and failed and not lost

    def _is_contested(self, artifact: Artifact, job: Job) -> bool:
        """True if a job has a second evidence, or may have found its artifact's name taken."""
        failed = (step.name for step in job.steps or () if step.conclusion == "failure")
        tests = self._terms.workflow.test_steps
        if any(_UPLOAD_STEP.search(name) and not matches_any(tests, name) for name in failed):
            return True
        evidence = _content(artifact)
        key = self._terms.place_of(evidence)
        during = (a for a in self._artifacts.labelled[key] if self._artifacts.is_of(a, job))
        return any(each.evidence != evidence for each in during)

    def _stray(self, evidence: Evidence, rival: str | None = None) -> Stray:
        (cell, _), leg = self._terms.place_of(evidence)
        return Stray(evidence, cell, leg, rival)

    def _uploader(self, artifact: Artifact, jobs: Iterable[Job]) -> Job | None:
        """The first of some jobs that can have uploaded an artifact."""
        return next((job for job in jobs if self._artifacts.is_of(artifact, job)), None)

    def _not_run_again(self, artifact: Artifact, names: Iterable[str]) -> str | None:
        """One of some jobs that can have uploaded an artifact, and has given no result since."""
        for name in sorted(names):
            jobs = self._roster.by_name[name]
            history = (executions(jobs) or jobs) if len(jobs) > 1 else jobs
            if able := self._uploader(artifact, reversed(history)):
                later = (job for job in history if job.run_attempt > able.run_attempt)
                if not any(map(self._gave_result, later)):
                    return name
        return None

    def _is_left_out(self, slot: Slot) -> bool:
        """True if the policy excludes a cell, or a family that was not staged either."""
        cell, family = slot
        if cell in self._roster.excluded:
            return True
        return self._terms.leaves_out(cell, family or "", self._artifacts.staged_families(cell))

    def _is_named(self, slot: Slot, leg: Leg) -> bool:
        cell, family = slot[0], slot[1] or ""
        return family in self._terms.policy.families and leg in self._terms.legs(family, cell)

    @cached_property
    def _unnamed(self) -> set[str]:
        """The jobs that the policy does not name, and that no other workflow does."""
        names = {job.name for job in self._roster.uncounted}
        for slot, legs in self._roster.tests.items():
            names.update(
                jobs[0].name for leg, jobs in legs.items() if not self._is_named(slot, leg)
            )
        return names

    @cached_property
    def _failing(self) -> list[Artifact]:
        """The evidence of failed tests whose labels are those of a job."""
        found = []
        for (slot, leg), artifacts in self._artifacts.labelled.items():
            if leg in self._roster.tests.get(slot, {}):
                found += [each for each in artifacts if _content(each).failed]
        return found

    @cached_property
    def _other_tests(self) -> dict[str, list[tuple[NameMatch, list[Job]]]]:
        """By platform, the test jobs of the file's other workflows."""
        found = defaultdict(list)
        for sibling in self._terms.siblings:
            for name, jobs in self._roster.by_name.items():
                if reading := sibling.read_test_job(name):
                    for platform in sibling.workflow.all_platforms:
                        found[platform].append((reading, jobs))
        return found


def _content(artifact: Artifact) -> Evidence:
    assert artifact.evidence
    return artifact.evidence


def unmatched_reasons(strays: Sequence[Stray]) -> list[Reason]:
    """One reason for all evidence that no test job answers for. It might tell of any target."""
    if not strays:
        return []
    worst, cell, leg, rival = max(strays, key=lambda each: each.evidence.failed)
    named = " ".join([cell.label, worst.family, leg_label(leg)]).strip()
    shows = f", with {words.count(worst.failed, 'failed test')}," if worst.failed else ""
    fault = "fits no test job that was running at its upload. Upload it"
    if rival:
        fault = f"may be from job '{rival}', which has not run again. Re-run that. Upload evidence"
    message = (
        f"Evidence for {named}{shows} {fault} from the test job itself, with that job's "
        "--platform, --python, --ref, --family and --axis, and have test_job and test_matrix "
        "name that job."
    )
    return [Reason(code=Code.EVIDENCE_UNMATCHED, message=message)]
