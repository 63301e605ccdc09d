"""The verdict on one cell: its builds, then each of its targets."""

from dataclasses import dataclass

from bot.gate.artifacts import Artifacts, evidence_faults, tests_run
from bot.gate.facts import Job, RunFacts
from bot.gate.jobs import Judgement, blocked, in_run, step_faults, unless_succeeded, waiting
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Roster, executions
from bot.gate.terms import Terms
from bot.gate.verdict import BuildResult, CellVerdict, Target
from bot.policy.cell import Cell
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest


@dataclass(frozen=True)
class CellJudge:
    terms: Terms
    facts: RunFacts
    roster: Roster
    artifacts: Artifacts
    cell: Cell

    def judge(self, run_reasons: list[Reason]) -> CellVerdict:
        expected = self.terms.expect(self.cell).families
        reasons = list(run_reasons)
        builds: list[BuildResult] = []
        targets: list[Target] = []
        for own in self._build_slots(expected):
            build, found = self._build(own)
            builds.append(build)
            families, absent = self._families((own,) if own else expected, build.manifest)
            judged = [self._target(family, build) for family in families]
            judged += [self._not_built(family) for family in absent]
            targets += [target for target, _ in judged]
            reasons += found + [reason for _, more in judged for reason in more]
        if not any(target.outcome == "passed" for target in targets) and not reasons:
            message = "Nothing was tested in this cell. At least one family must pass its tests."
            reasons.append(Reason(code=Code.NOTHING_TESTED, message=message))
        return CellVerdict(
            **self.cell.values,
            builds=tuple(builds),
            targets=tuple(targets),
            reasons=tuple(reasons),
        )

    def _build_slots(self, expected: tuple[str, ...]) -> list[str | None]:
        if not self.terms.workflow.builds_per_family:
            return [None]
        built = sorted(
            family for cell, family in self.roster.builds if cell == self.cell and family
        )
        if self.terms.channel.allow_fewer_families and self.facts.finished and built:
            expected = tuple(family for family in expected if family in built)
        return list(dict.fromkeys([*expected, *built]))

    def _build(self, family: str | None) -> tuple[BuildResult, list[Reason]]:
        subject = f"The build of {family}" if family else "The build"
        history = executions(self.roster.builds.get((self.cell, family), ()))
        manifest = None
        if history is None:
            outcome, reasons = _ambiguous(subject, "build_job", family)
        elif not history and self.facts.finished:
            message = f"{subject} has no job {in_run(self.facts)}. Check build_job in the policy."
            outcome, reasons = blocked("missing", Code.BUILD_MISSING, message, family)
        elif not history:
            outcome, reasons = waiting(Code.BUILD_PENDING, f"{subject} has not started.", family)
        elif fault := unless_succeeded(history[-1], self.facts, "build", subject, family):
            outcome, reasons = fault
        else:
            outcome = "passed"
            manifest, reasons = self._manifest(family, history[-1])
        result = BuildResult(
            family=family, outcome=outcome, executions=history or (), manifest=manifest
        )
        return result, reasons

    def _manifest(self, family: str | None, job: Job) -> tuple[Manifest | None, list[Reason]]:
        if self.facts.artifacts is None:
            return None, []
        found = self.artifacts.manifest((self.cell, family), job)
        if isinstance(found, Manifest):
            return found, []
        needed = self.terms.channel.release or self.terms.workflow.require_evidence
        return None, [found] if needed or found.code != Code.MANIFEST_MISSING else []

    def _families(
        self, expected: tuple[str, ...], manifest: Manifest | None
    ) -> tuple[list[str], list[str]]:
        """The families that were built, and those that should have been."""
        if manifest is None:
            return list(expected), []
        built = [f for f in dict.fromkeys(expected + manifest.families) if f in manifest.families]
        if self.terms.channel.allow_fewer_families:
            return built + [f for f in expected if f not in built and self._is_doubted(f)], []
        return built, [family for family in expected if family not in built]

    def _is_doubted(self, family: str) -> bool:
        """True if a family's test job has not passed. A manifest cannot then leave it out."""
        history = executions(self.roster.tests.get((self.cell, family), ()))
        return history is None or any(
            job.conclusion not in ("success", "skipped") for job in history[-1:]
        )

    def _not_built(self, family: str) -> tuple[Target, list[Reason]]:
        message = f"The build does not hold {family}. Build it, or exclude it in the policy."
        outcome, reasons = blocked("missing", Code.FAMILY_NOT_BUILT, message, family)
        return Target(family=family, outcome=outcome), reasons

    def _target(self, family: str, build: BuildResult) -> tuple[Target, list[Reason]]:
        history = executions(self.roster.tests.get((self.cell, family), ()))
        if history is None:
            outcome, reasons = _ambiguous(f"The test of {family}", "test_job", family)
            return Target(family=family, outcome=outcome), reasons
        job = history[-1] if history else None
        never_ran = all(each.conclusion == "skipped" for each in history)
        if job is None or (never_ran and self.terms.may_bypass(family)):
            outcome, reasons = self._without_job(family, build)
            return Target(family=family, outcome=outcome), reasons
        evidence = self.artifacts.evidence((self.cell, family), job) if job.done else None
        outcome, reasons = self._with_job(family, build, job, evidence)
        if not isinstance(evidence, Evidence):
            return Target(family=family, outcome=outcome, executions=history), reasons
        target = Target(
            family=family,
            outcome=outcome,
            executions=history,
            tests=tests_run(evidence),
            failed_tests=sum(report.failed for report in evidence.reports),
            failures=evidence.failures,
        )
        return target, reasons

    def _without_job(self, family: str, build: BuildResult) -> Judgement:
        tested = self.terms.is_tested(family)
        if self.terms.may_bypass(family) and (self.facts.finished or not tested):
            return "bypassed", []
        if not tested and self._may_yet_be_left_out(build):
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
        message = (
            f"{family} has no test job {in_run(self.facts)}. "
            "Check test_job in the policy against the run's job names."
        )
        return blocked("missing", Code.TEST_MISSING, message, family)

    def _may_yet_be_left_out(self, build: BuildResult) -> bool:
        unread = build.job is not None and build.job.id in self.facts.unread
        return self.terms.channel.allow_fewer_families and (build.outcome == "pending" or unread)

    def _with_job(
        self, family: str, build: BuildResult, job: Job, evidence: Evidence | Reason | None
    ) -> Judgement:
        if build.outcome != "passed" or build.job is None:
            return _without_build(build)
        fault = unless_succeeded(job, self.facts, "test", f"The test of {family}", family)
        built_at = build.job.completed_at
        in_order = built_at and job.started_at and job.started_at >= built_at
        if fault and (in_order or job.run_attempt >= build.job.run_attempt):
            return fault
        if not in_order:
            return self._void(family, build.job, job)
        reasons = step_faults(job, self.terms.workflow.test_steps, family)
        if self.terms.workflow.require_evidence:
            reasons += self._unproven(family, evidence, build.manifest)
        if any(reason.blocks for reason in reasons):
            return "failed", reasons
        return "pending" if reasons else "passed", reasons

    def _void(self, family: str, build: Job, job: Job) -> Judgement:
        if job.run_attempt < build.run_attempt and not self.facts.finished:
            return waiting(Code.TEST_PENDING, f"{family} is yet to test the new build.", family)
        known = build.completed_at and job.started_at
        fault = "started" if known else "has no times, so it may have started"
        message = f"The test of {family} {fault} before the latest build ended. Re-run the test."
        return blocked("missing", Code.TEST_VOID, message, family)

    def _unproven(
        self, family: str, evidence: Evidence | Reason | None, manifest: Manifest | None
    ) -> list[Reason]:
        if isinstance(evidence, Reason):
            return [evidence]
        if evidence is None or manifest is None:
            message = f"There is no manifest to hold the evidence of {family} against."
            waits = bool(self.facts.unread)
            return [Reason(code=Code.UNPROVEN, message=message, family=family, blocks=not waits)]
        faults = evidence_faults(self.terms, evidence, manifest)
        return [Reason(code=code, message=message, family=family) for code, message in faults]


def _without_build(build: BuildResult) -> Judgement:
    """The outcome of a test whose build has not passed. The build gives the reason."""
    return "pending" if build.outcome == "pending" else "missing", []


def _ambiguous(subject: str, key: str, family: str | None) -> Judgement:
    message = f"{subject} has several jobs in one attempt. Make {key} match exactly one."
    return blocked("failed", Code.JOB_AMBIGUOUS, message, family)
