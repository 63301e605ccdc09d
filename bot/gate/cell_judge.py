"""The verdict on one cell: its builds, then each of its targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.gate.artifacts import Artifacts
from bot.gate.facts import Job, RunFacts
from bot.gate.jobs import blocked, in_run, unless_succeeded, waiting
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Roster, executions, latest
from bot.gate.strays import Stray, Strays, unmatched_reasons
from bot.gate.target_judge import TargetJudge
from bot.gate.terms import Terms
from bot.gate.uncounted import UncountedJobs
from bot.gate.verdict import BuildResult, CellVerdict, Target
from bot.policy.cell import Cell
from bot.wheels.manifest import Manifest


@dataclass(frozen=True)
class CellJudge:
    terms: Terms
    facts: RunFacts
    roster: Roster
    artifacts: Artifacts
    strays: Strays
    cell: Cell

    def judge(self, run_reasons: list[Reason], unmatched: Sequence[Stray]) -> CellVerdict:
        expected = self.terms.expect(self.cell).families
        reasons = list(run_reasons)
        builds: list[BuildResult] = []
        targets: list[Target] = []
        released = [(each.family, each, list[Reason]()) for each in self._released(expected)]
        slots = () if released else self._build_slots(expected)
        for own, build, found in released or [(each, *self._build(each)) for each in slots]:
            builds.append(build)
            families, absent = self._families((own,) if own else expected, build.manifest)
            judged = [self._target(family, build).judge() for family in families]
            judged += [self._not_built(family) for family in absent]
            targets += [target for target, _ in judged]
            reasons += found + [reason for _, more in judged for reason in more]
        if all(build.manifest for build in builds):
            run = self.terms, self.facts, self.roster, self.artifacts, self.strays
            manifests = [build.manifest for build in builds if build.manifest]
            reasons += UncountedJobs(*run, self.cell, manifests).reasons(targets)
        # Where evidence is missed, that reason already tells of the one that is out of place.
        missed = {each.family for each in reasons if each.code == Code.EVIDENCE_MISSING}
        reasons += unmatched_reasons(
            [s for s in unmatched if s.evidence.family not in missed or not self._has_leg(s)]
        )
        if not any(target.outcome == "passed" for target in targets) and not reasons:
            message = "Nothing was tested in this cell. At least one family must pass its tests."
            reasons.append(Reason(code=Code.NOTHING_TESTED, message=message))
        return CellVerdict(
            **self.cell.fields,
            builds=tuple(builds),
            targets=tuple(targets),
            reasons=tuple(reasons),
            other_tests=self._other_tests({target.family for target in targets}),
        )

    def _other_tests(self, targets: set[str]) -> dict[str, str]:
        return {
            family: job.name
            for family in self.roster.tested[self.cell]
            if family not in targets
            for jobs in self.roster.tests[self.cell, family].values()
            if not (job := latest(jobs)).never_ran
        }

    def _has_leg(self, stray: Stray) -> bool:
        return stray.leg in self.roster.tests.get((self.cell, stray.evidence.family), {})

    def _target(self, family: str, build: BuildResult) -> TargetJudge:
        run = self.terms, self.facts, self.roster, self.artifacts, self.strays
        return TargetJudge(*run, self.cell, family, build)

    def _released(self, expected: tuple[str, ...]) -> Iterator[BuildResult]:
        """What stands for the builds in a run that only tests. It holds the targets' families."""
        manifests = [each for each in self.terms.released if Cell.of(each) == self.cell]
        for family in expected if manifests[1:] else [None] * len(manifests):
            found = next((each for each in manifests if family in each.families), manifests[0])
            held = tuple(f for f in found.families if f in ([family] if family else expected))
            yield BuildResult(
                family=family, outcome="passed", manifest=found.replace(families=held)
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
            message = (
                f"{subject} has several jobs in one attempt. Put what tells them apart, such as "
                "{python} or {family}, into build_job."
            )
            outcome, reasons = blocked("failed", Code.JOB_AMBIGUOUS, message, family)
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
        required = bool(self.terms.channel.release) or self.terms.workflow.needs_evidence
        found = self.artifacts.manifest((self.cell, family), job, required=required)
        return (None, [found]) if isinstance(found, Reason) else (found, [])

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
        """True if a test of the family has not passed. No manifest can leave such a one out."""
        legs = map(executions, self.roster.tests.get((self.cell, family), {}).values())
        return any(not each or each[-1].conclusion not in ("success", "skipped") for each in legs)

    def _not_built(self, family: str) -> tuple[Target, list[Reason]]:
        message = f"The build does not hold {family}. Build it, or exclude it in the policy."
        outcome, reasons = blocked("missing", Code.FAMILY_NOT_BUILT, message, family)
        return Target(family=family, outcome=outcome), reasons
