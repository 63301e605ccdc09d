"""The verdict on one target: each of its legs, then the checks over all its legs together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from bot import words
from bot.gate import evidence as proofs
from bot.gate.blocking import BlockingJobs
from bot.gate.facts import Job
from bot.gate.histories import JobHistory
from bot.gate.jobs import (
    Judgement,
    blocked,
    in_run,
    result_fields,
    step_faults,
    unless_succeeded,
    waiting,
)
from bot.gate.known_failures import TargetEntries
from bot.gate.reasons import Code, Reason
from bot.gate.records import how_to_record, record_of
from bot.gate.terms import BuildOrLeg
from bot.gate.verdict import WORST_FIRST, BuildResult, LegResult, Target
from bot.policy.cell import Cell
from bot.policy.legs import Leg, leg_label
from bot.wheels.evidence import MAX_FAILURES, Evidence, FailedTest
from bot.wheels.manifest import Manifest

NAMED_LEGS = 6
_BLOCKING = ("untested", "missing", "failed")


class _JudgedLeg(NamedTuple):
    result: LegResult
    reasons: list[Reason]
    evidence: Evidence | None
    installed: list[str]


class TargetJudge:
    def __init__(self, blocking: BlockingJobs, cell: Cell, family: str, build: BuildResult) -> None:
        self.blocking, self.cell, self.family, self.build = blocking, cell, family, build
        self.roster, self.terms, self.facts = blocking.roster, blocking.terms, blocking.facts
        self.needs_records = blocking.needs_records
        self._entries = TargetEntries(self.terms.policy, self.terms.day, cell, family)

    def judge(self) -> tuple[Target, list[Reason]]:
        legs = [self._leg(leg) for leg in self.terms.legs(self.family, self.cell)]
        results, reasons = [leg.result for leg in legs], _merged(legs)
        manifest, found = self.build.manifest, [leg.evidence for leg in legs if leg.evidence]
        ran = [leg for leg in results if leg.outcome != "bypassed"]
        names = {name for leg in legs for name in leg.installed}
        installed = tuple(sorted(names)) if manifest and found else None
        if installed is not None and all(leg.outcome == "passed" for leg in ran):
            whole = len(ran) == len(results)
            flaws = proofs.target_flaws(self.terms.workflow, found, installed, whole=whole)
            if reasons := list(self._reasons(flaws)):
                results = [leg.replace(outcome="failed") if leg in ran else leg for leg in results]
        outcome = min((leg.outcome for leg in results), key=WORST_FIRST.index)
        target = Target(family=self.family, outcome=outcome, legs=results, installed=installed)
        unrun = (leg for leg in results if all(job.never_ran for job in leg.executions))
        lacks_bypass = any(leg.outcome in _BLOCKING and not leg.tests for leg in unrun)
        if lacks_bypass and self.build.outcome == "passed":
            reasons += self._ended_bypass()
        return target, reasons

    def _ended_bypass(self) -> Iterator[Reason]:
        if until := self.terms.bypass_end(self.cell, self.family):
            message = f"The bypass of {self.family} ended on {until}. Test it, or extend `until`."
            yield Reason(code=Code.UNTESTED, message=message, family=self.family)

    def _leg(self, leg: Leg) -> _JudgedLeg:
        place = BuildOrLeg(self.cell, self.family, leg)
        claim, evidence = self.roster.claim(place), None
        history = claim.history
        unrun = not claim.records and all(named.had_no_runner for named in claim.named)
        if unrun and self.terms.bypass(self.cell, self.family):
            outcome, reasons = self._bypassed(history)
            history = None if history and history.standing.conclusion == "skipped" else history
        elif history is None and not claim.records:
            outcome, reasons = self._without_job(place)
        else:
            found = None
            if history is None or history.job.done:
                found = record_of(self.roster, place, required=self.needs_records)
            assert not isinstance(found, Manifest)
            outcome, reasons = self._ran(history, found)
            evidence = found if isinstance(found, Evidence) else None
        if evidence and outcome == "failed":
            why = self._entries.why_not_excused(evidence.failures)
            reasons[0] = reasons[0].replace(message=" ".join([reasons[0].message, *why]))
        manifest = self.build.manifest
        installed = proofs.installed_files(evidence, manifest) if evidence and manifest else []
        fields = result_fields(history)
        fields |= _fields_of(evidence, installed, self._entries) if evidence else {}
        result = LegResult(axes=dict(leg), outcome=outcome, **fields)
        return _JudgedLeg(result, reasons, evidence, installed)

    def _bypassed(self, history: JobHistory | None) -> Judgement:
        """Judge a leg that has a bypass and has not run. It is pending while it might still run."""
        family = self.family
        ended = self.blocking.has_ended(self.cell) if history else self.blocking.run_has_ended
        late = self.facts.awaits_artifacts and history is None and not self.terms.names_jobs
        if (ended and not late) or not self.terms.is_tested(self.cell, family):
            return "bypassed", []
        if late and self.facts.finished:
            return waiting(Code.UNSETTLED, f"The evidence of {family} may yet appear.", family)
        if history and not history.job.done:
            return waiting(Code.WAITING_FOR_RUNNER, f"{family} is waiting for a runner.", family)
        return waiting(Code.TEST_PENDING, f"The test of {family} has not started.", family)

    def _without_job(self, place: BuildOrLeg) -> Judgement:
        """Judge a leg that has no bypass, no known job and no evidence."""
        family, build, workflow = self.family, self.build, self.terms.workflow
        if not self.terms.is_tested(self.cell, family):
            unknown = build.outcome == "pending" or (
                not build.manifest and self.facts.awaits_artifacts
            )
            if self.terms.channel.allow_fewer_families and unknown:
                return waiting(Code.TEST_PENDING, f"{family} has no test, if it is built.", family)
            message = (
                f"{family} is built but not tested. Give it a runner and test it, leave it out, "
                "or give it a bypass."
            )
            return blocked("untested", Code.UNTESTED, message, family)
        if build.outcome != "passed":
            return _without_build(build)
        if not self.facts.finished:
            return waiting(Code.TEST_PENDING, f"The test of {family} has not ended.", family)
        if self.needs_records and self.facts.awaits_artifacts:
            return waiting(Code.UNSETTLED, f"The evidence of {family} may yet appear.", family)
        if not workflow.test_job:
            advice = self.blocking.after_failed_jobs(place, how_to_record(place))
            message = f"No job that counts left evidence of {family}. {advice}"
            return blocked("missing", Code.EVIDENCE_MISSING, message, family)
        keys = "test_job and test_matrix" if workflow.test_matrix else "test_job"
        check = f"Check {keys} in the policy against the run's job names."
        advice = self.blocking.after_failed_jobs(place, check)
        message = f"{family} has no test job {in_run(self.facts)}. {advice}"
        return blocked("missing", Code.TEST_MISSING, message, family)

    def _ran(self, history: JobHistory | None, found: Evidence | Reason | None) -> Judgement:
        family, facts, job = self.family, self.facts, history.job if history else None
        if self.build.outcome != "passed":
            return _without_build(self.build)
        evidence = found if isinstance(found, Evidence) else None
        attempt = min((part.run_attempt for part in (job, evidence) if part), default=facts.attempt)
        if attempt < self._built_in():
            return self._tested_older_build(may_wait=True)
        if history and (
            fault := unless_succeeded(history, facts, "test", f"The test of {family}", family)
        ):
            return fault
        if job and not self.needs_records and self._began_too_early(job):
            return self._tested_older_build(may_wait=False)
        reasons = step_faults(job, self.terms.workflow.test_steps, family)
        reasons += [found] if isinstance(found, Reason) else []
        reasons += self._unproven(evidence, job) if evidence else ()
        if not any(reason.blocks for reason in reasons):
            return "pending" if reasons else "passed", reasons
        if job is None and attempt < facts.attempt and not facts.finished:
            return waiting(Code.TEST_PENDING, f"{family} may be running again.", family)
        return "failed", reasons

    def _built_in(self) -> int:
        """The attempt that built the wheels under test, or 0 if they come from another run."""
        built = self.build.manifest or self.build.job
        return built.run_attempt if built and not self.terms.released else 0

    def _began_too_early(self, job: Job) -> bool:
        """Whether a test job may have begun before its build ended, and so tested other wheels."""
        built = self.build.job
        if built is None or built.id == job.id:
            return False
        return not (built.completed_at and job.started_at and job.started_at >= built.completed_at)

    def _tested_older_build(self, *, may_wait: bool) -> Judgement:
        family = self.family
        if may_wait and not self.facts.finished:
            return waiting(Code.TEST_PENDING, f"{family} is yet to test the new build.", family)
        message = f"The test of {family} began before the latest build ended. Re-run the test."
        return blocked("missing", Code.TEST_VOID, message, family)

    def _unproven(self, evidence: Evidence, job: Job | None) -> Iterator[Reason]:
        manifest, family = self.build.manifest, self.family
        if manifest is None and self.needs_records:
            message = f"There is no manifest to hold the evidence of {family} against."
            blocks = not self.facts.awaits_artifacts
            yield Reason(code=Code.UNPROVEN, message=message, family=family, blocks=blocks)
        if evidence.shadow and not self.facts.shadow:
            message = (
                f"{family} was tested with the Action's `shadow` input, so its evidence may be "
                "incomplete and releases nothing. Turn that input off, and run the tests again."
            )
            yield Reason(code=Code.UNPROVEN, message=message, family=family)
        stamps = self.roster.shared_reports
        if shared := [report.name for report in evidence.reports if report.stamp in stamps]:
            message = (
                f"{family}'s JUnit report '{shared[0]}' is another leg's too, so the tests of one "
                "wrote none. Delete old reports first, or run the tests through `wheelgate test`."
            )
            yield Reason(code=Code.REPORT_STALE, message=message, family=family)
        objections = self._entries.objections(evidence.known_failures)
        yield from self._reasons((Code.TESTS_FAILED, message) for message in objections)
        uploaded = self.roster.uploaded_at(evidence)
        yield from self._reasons(proofs.leg_flaws(self.terms, evidence, manifest, job, uploaded))

    def _reasons(self, flaws: proofs.Flaws) -> Iterator[Reason]:
        return (Reason(code=code, message=message, family=self.family) for code, message in flaws)


def _without_build(build: BuildResult) -> Judgement:
    """Return a leg's outcome when its build has not passed. Only the build reports a reason."""
    return "pending" if build.outcome == "pending" else "missing", []


def _fields_of(evidence: Evidence, installed: list[str], entries: TargetEntries) -> dict[str, Any]:
    """Return the fields of a `LegResult` that come from the leg's evidence."""
    message = "The job took it for a known failure."
    unlisted = [
        FailedTest(name=name, message=message, listable=True)
        for name in entries.unlisted(evidence.known_failures)
    ]
    return {
        "tests": proofs.tests_run(evidence),
        "skipped_tests": proofs.tests_skipped(evidence),
        "skipped_modules": evidence.skipped_modules or 0,
        "skipped_module_names": evidence.skipped_module_names,
        "failed_tests": evidence.failed + len(unlisted),
        "failures": (*evidence.failures, *unlisted[:MAX_FAILURES]),
        "known_failures": entries.listed(evidence.known_failures),
        "listed_passes": evidence.listed_passes,
        "flaky_tests": evidence.flaky_tests,
        "flaky": evidence.flaky,
        "wrapped": evidence.wrapped,
        "imported": proofs.imported_projects(evidence, installed),
        "gpus": evidence.gpus,
    }


def _merged(legs: list[_JudgedLeg]) -> list[Reason]:
    """Merge the equal reasons of a target's legs, and name the legs that each is about."""
    about: dict[Reason, list[Leg]] = {}
    for leg in legs:
        for reason in leg.reasons:
            about.setdefault(reason, []).append(leg.result.key)
    return [
        reason if len(legs) == 1 and not keys[0] else _about_legs(reason, keys, len(legs))
        for reason, keys in about.items()
    ]


def _about_legs(reason: Reason, keys: list[Leg], total: int) -> Reason:
    names = words.some((leg_label(key) for key in keys), NAMED_LEGS)
    which = f"{len(keys)} of its {total} legs: {names}"
    if len(keys) == total > 1:
        which = f"all its {total} legs"
    return reason.replace(message=f"{reason.message} This is about {which}.")
