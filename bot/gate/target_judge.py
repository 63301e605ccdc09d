"""The verdict on one target: each of its legs, then what they must show between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from bot import words
from bot.gate import evidence as proofs
from bot.gate.artifacts import Artifacts
from bot.gate.facts import Job, RunFacts
from bot.gate.jobs import Judgement, blocked, in_run, step_faults, unless_succeeded, waiting
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Roster, executions
from bot.gate.strays import Strays
from bot.gate.terms import Terms
from bot.gate.verdict import WORST_FIRST, BuildResult, LegResult, Target
from bot.policy.cell import Cell
from bot.policy.legs import Leg, leg_label
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest

NAMED_LEGS = 6


class _JudgedLeg(NamedTuple):
    result: LegResult
    reasons: list[Reason]
    evidence: Evidence | None = None


@dataclass(frozen=True)
class TargetJudge:
    terms: Terms
    facts: RunFacts
    roster: Roster
    artifacts: Artifacts
    strays: Strays
    cell: Cell
    family: str
    build: BuildResult

    def judge(self) -> tuple[Target, list[Reason]]:
        """The policy's legs must all pass. So must any further one that was not skipped."""
        named = self.terms.legs(self.family, self.cell)
        jobs = self.roster.tests.get((self.cell, self.family), {})
        further = (key for key in jobs if any(job.conclusion != "skipped" for job in jobs[key]))
        keys = dict.fromkeys([*named, *sorted(further)])
        legs = [self._leg(key, jobs.get(key, []), named=key in named) for key in keys]
        results, reasons = [each.result for each in legs], _merged(legs)
        manifest, found = self.build.manifest, [each.evidence for each in legs if each.evidence]
        ran = [each for each in results if each.outcome != "bypassed"]
        if manifest and found and all(each.outcome == "passed" for each in ran):
            whole = len(ran) == len(results)
            flaws = proofs.target_flaws(self.terms.workflow, found, manifest, whole=whole)
            if reasons := list(self._reasons(flaws)):
                results = [x.replace(outcome="failed") if x in ran else x for x in results]
        installed = None
        if manifest and found:
            installed = tuple(
                sorted({n for e in found for n in proofs.installed_files(e, manifest)})
            )
        outcome = min((each.outcome for each in results), key=WORST_FIRST.index)
        target = Target(family=self.family, outcome=outcome, legs=results, installed=installed)
        if self._lacks_bypass(results) and (until := self._bypass_end()):
            message = f"The bypass of {self.family} ended on {until}. Test it, or extend `until`."
            reasons.append(Reason(code=Code.UNTESTED, message=message, family=self.family))
        return target, reasons

    def _lacks_bypass(self, legs: list[LegResult]) -> bool:
        """True if a leg blocks that a bypass would cover."""
        unrun = (leg for leg in legs if all(job.never_ran for job in leg.executions))
        blocking = any(leg.outcome in ("untested", "missing", "failed") for leg in unrun)
        return blocking and self.build.outcome == "passed"

    def _bypass_end(self) -> date | None:
        """The last day of the family's bypass, if that is past."""
        known = self.terms.policy.families.get(self.family)
        bypass = known and known.bypass_on(self.cell.platform)
        return (
            bypass.until if bypass and not self.terms.may_bypass(self.cell, self.family) else None
        )

    def _leg(self, leg: Leg, jobs: list[Job], *, named: bool) -> _JudgedLeg:
        history, evidence = executions(jobs), None
        may_bypass = self.terms.may_bypass(self.cell, self.family)
        if history is None:
            message = (
                f"The test of {self.family} has several jobs in one attempt. Name them all in "
                "test_matrix, with a placeholder in test_job for what tells them apart."
            )
            outcome, reasons = blocked("failed", Code.JOB_AMBIGUOUS, message, self.family)
        elif not history or (may_bypass and all(job.never_ran for job in history)):
            outcome, reasons = self._without_job()
            history = tuple(job for job in history if job.conclusion != "skipped")
        else:
            job, required = history[-1], named and self.terms.workflow.needs_evidence
            slot = self.cell, self.family
            found = self.artifacts.evidence(slot, leg, job, required=required) if job.done else None
            found = found or self.strays.masked_failure(slot, leg, history, self.build.manifest)
            outcome, reasons = self._with_job(job, found, named=named)
            evidence = found if isinstance(found, Evidence) else None
        result = LegResult(axes=dict(leg), outcome=outcome, executions=history or ())
        if evidence:
            result = _with_evidence(result, evidence, self.build.manifest)
        return _JudgedLeg(result, reasons, evidence)

    def _without_job(self) -> Judgement:
        family, build = self.family, self.build
        tested = self.terms.is_tested(self.cell, family)
        if self.terms.may_bypass(self.cell, family) and (self.facts.finished or not tested):
            return "bypassed", []
        if not tested and self._may_yet_be_left_out():
            return waiting(Code.TEST_PENDING, f"{family} cannot be tested, if it is built.", family)
        if not tested:
            message = (
                f"{family} is built but not tested. Give it a runner and test it, leave it out, "
                "or set bypass_tests_for_releases."
            )
            return blocked("untested", Code.UNTESTED, message, family)
        if build.outcome != "passed":
            return _without_build(build)
        if not self.facts.finished:
            return waiting(Code.TEST_PENDING, f"The test of {family} has not started.", family)
        keys = "test_job and test_matrix" if self.terms.workflow.test_matrix else "test_job"
        message = (
            f"{family} has no test job {in_run(self.facts)}. "
            f"Check {keys} in the policy against the run's job names."
        )
        return blocked("missing", Code.TEST_MISSING, message, family)

    def _may_yet_be_left_out(self) -> bool:
        unknown = self.build.outcome == "pending" or self._awaits_manifest()
        return self.terms.channel.allow_fewer_families and unknown

    def _awaits_manifest(self) -> bool:
        if self.build.job is None or self.build.manifest:
            return False
        return self.build.job.id in self.facts.unread or self.facts.awaits_artifacts(required=True)

    def _with_job(self, job: Job, evidence: Evidence | Reason | None, *, named: bool) -> Judgement:
        family, build = self.family, self.build
        if build.outcome != "passed":
            return _without_build(build)
        fault = unless_succeeded(job, self.facts, "test", f"The test of {family}", family)
        if build.job is None:  # It tests released files.
            return fault or self._proven(job, evidence, named=named)
        built_at = build.job.completed_at
        in_order = built_at and job.started_at and job.started_at >= built_at
        if fault and (in_order or job.run_attempt >= build.job.run_attempt):
            return fault
        if not (in_order or named or fault or evidence):
            return "passed", []  # A green job that the policy does not name need prove nothing.
        if not in_order:
            return self._void(build.job, job)
        return self._proven(job, evidence, named=named)

    def _proven(self, job: Job, evidence: Evidence | Reason | None, *, named: bool) -> Judgement:
        reasons = step_faults(job, self.terms.workflow.test_steps, self.family, must_run=named)
        reasons += self._unproven(evidence, job)
        if any(reason.blocks for reason in reasons):
            return "failed", reasons
        return "pending" if reasons else "passed", reasons

    def _void(self, build: Job, job: Job) -> Judgement:
        family = self.family
        if job.run_attempt < build.run_attempt and not self.facts.finished:
            return waiting(Code.TEST_PENDING, f"{family} is yet to test the new build.", family)
        known = build.completed_at and job.started_at
        fault = "started" if known else "has no times, so it may have started"
        message = f"The test of {family} {fault} before the latest build ended. Re-run the test."
        return blocked("missing", Code.TEST_VOID, message, family)

    def _unproven(self, evidence: Evidence | Reason | None, job: Job) -> Iterator[Reason]:
        if isinstance(evidence, Reason):
            yield evidence
        elif evidence:
            if self.build.manifest is None and self.terms.workflow.needs_evidence:
                message = f"There is no manifest to hold the evidence of {self.family} against."
                blocks = not self._awaits_manifest()
                yield Reason(code=Code.UNPROVEN, message=message, family=self.family, blocks=blocks)
            flaws = proofs.leg_flaws(self.terms, evidence, self.build.manifest, job)
            yield from self._reasons(flaws)

    def _reasons(self, flaws: proofs.Flaws) -> Iterator[Reason]:
        return (Reason(code=code, message=message, family=self.family) for code, message in flaws)


def _without_build(build: BuildResult) -> Judgement:
    """The outcome of a test whose build has not passed. The build gives the reason."""
    return "pending" if build.outcome == "pending" else "missing", []


def _with_evidence(result: LegResult, evidence: Evidence, manifest: Manifest | None) -> LegResult:
    return result.replace(
        tests=proofs.tests_run(evidence),
        skipped_tests=proofs.tests_skipped(evidence),
        skipped_modules=evidence.skipped_modules or 0,
        skipped_module_names=evidence.skipped_module_names,
        failed_tests=evidence.failed,
        failures=evidence.failures,
        flaky_tests=evidence.flaky_tests,
        flaky=evidence.flaky,
        wrapped=evidence.wrapped,
        imported=proofs.imported_projects(evidence, manifest) if manifest else (),
        gpus=evidence.gpus,
    )


def _merged(legs: list[_JudgedLeg]) -> list[Reason]:
    """Each reason once, with the legs that it is about."""
    about: dict[Reason, list[Leg]] = {}
    for each in legs:
        for reason in each.reasons:
            about.setdefault(reason, []).append(each.result.key)
    return [
        reason if len(legs) == 1 and not keys[0] else _about_legs(reason, keys, len(legs))
        for reason, keys in about.items()
    ]


def _about_legs(reason: Reason, keys: list[Leg], total: int) -> Reason:
    names = words.some(
        (leg_label(key) or "the one that test_job names" for key in keys), NAMED_LEGS
    )
    which = f"{len(keys)} of its {total} legs: {names}"
    if len(keys) == total > 1:
        which = f"all its {total} legs"
    return reason.replace(message=f"{reason.message} This is about {which}.")
