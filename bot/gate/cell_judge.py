"""The verdict on one cell: its builds, each of its targets, and the other jobs that concern it."""

from collections.abc import Iterator

from packaging.utils import canonicalize_name

from bot import words
from bot.gate.blocking import BlockingJobs
from bot.gate.facts import GREEN
from bot.gate.histories import JobHistory
from bot.gate.jobs import blocked, in_run, result_fields, unless_succeeded, waiting
from bot.gate.reasons import Code, Reason
from bot.gate.records import how_to_record, is_left_out, record_of, unplanned
from bot.gate.shared import outside_staging, with_shared
from bot.gate.target_judge import TargetJudge
from bot.gate.terms import BuildOrLeg
from bot.gate.verdict import BuildResult, CellVerdict, Target
from bot.policy.cell import Cell
from bot.policy.patterns import fill
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest, StagedFile
from bot.wheels.metadata import project_of


class CellJudge:
    def __init__(self, blocking: BlockingJobs, cell: Cell) -> None:
        self.blocking, self.cell, self.claims = blocking, cell, blocking.roster.claims_of[cell]
        self.roster, self.terms, self.facts = blocking.roster, blocking.terms, blocking.facts
        self.needs_records = blocking.needs_records

    def judge(self, run_reasons: list[Reason]) -> CellVerdict:
        expected = self.terms.expect(self.cell).families
        reasons = list(run_reasons)
        builds: list[BuildResult] = []
        targets: list[Target] = []
        released = [(build, list[Reason]()) for build in self._released(expected)]
        for build, found in released or map(self._build, self._build_slots(expected)):
            builds.append(build)
            wanted = (build.family,) if build.family else expected
            families, absent = self._families(wanted, build.manifest)
            judged = [TargetJudge(self.blocking, self.cell, own, build).judge() for own in families]
            judged += map(self._not_built, absent)
            targets += [target for target, _ in judged]
            reasons += found + [reason for _, more in judged for reason in more]
        verdict = CellVerdict(
            **self.cell.fields,
            builds=tuple(builds),
            targets=tuple(targets),
            reasons=(),
            other_tests=self._other_tests({target.family for target in targets}),
        )
        reasons += self.blocking.failures(self._other_jobs(verdict))
        reasons += self._never_installed(verdict)
        if self.facts.finished or all(build.manifest for build in builds):
            reasons += unplanned(self.roster, self._unplanned(verdict, expected))
        return verdict.replace(reasons=tuple(reasons))

    def _never_installed(self, verdict: CellVerdict) -> Iterator[Reason]:
        """Yield a blocker for staged wheels that no test installed, if `packages` is not set.

        A wheel that is meant only for bypassed families need not be installed.
        """
        legs = {leg.outcome for target in verdict.targets for leg in target.legs}
        proofs = [target.installed for target in verdict.targets if target.installed is not None]
        if self.terms.workflow.packages or not proofs or legs - {"bypassed"} != {"passed"}:
            return
        under_bypass = [target for target in verdict.targets if target.outcome == "bypassed"]
        bypassed = {target.family for target in under_bypass}
        untested = {target.family for target in under_bypass if target.installed is None}
        staged = {
            file.name
            for manifest in verdict.manifests
            for file in manifest.testable
            if not (untested.issuperset(manifest.families) or self._is_only_for(file, bypassed))
        }
        if self.needs_records and (names := words.some(sorted(staged.difference(*proofs)))):
            message = (
                f"No test installed {names}. Test each wheel, or list the build's projects in "
                "`packages` and `owns`, the one that must be tested first."
            )
            yield Reason(code=Code.NOT_INSTALLED, message=message)

    def _is_only_for(self, file: StagedFile, families: set[str]) -> bool:
        """Whether a wheel is only for these families, going by its name or its GPU code."""
        chips = {chip for family in families for chip in self.terms.chips(family)}
        endings = tuple(f"-{canonicalize_name(chip)}" for chip in chips)
        has_their_code = bool(file.gpu_code) and chips.issuperset(file.gpu_code or ())
        return has_their_code or project_of(file.name).endswith(endings)

    def _other_jobs(self, verdict: CellVerdict) -> Iterator[tuple[JobHistory, str | None]]:
        """Yield the jobs that can block the cell, each with the one family that it concerns.

        A job is left out if the result of a build or leg already reports it as not passed.
        """
        parts = [*verdict.builds, *(leg for target in verdict.targets for leg in target.legs)]
        faults = (part for part in parts if part.outcome not in ("passed", "bypassed"))
        told = {part.job.id for part in faults if part.job}
        families = {target.family for target in verdict.targets}
        for history, family in self.blocking.of_cell[self.cell].items():
            if history.job.id not in told:
                yield history, family if family in families else None

    def _unplanned(self, verdict: CellVerdict, expected: tuple[str, ...]) -> list[BuildOrLeg]:
        families = {*expected, *(target.family for target in verdict.targets)}
        planned = {(build.family, None) for build in verdict.builds} | {
            (family, leg) for family in families for leg in self.terms.legs(family, self.cell)
        }
        others = (place for place in self.claims if (place.family, place.leg) not in planned)
        return [place for place in others if not is_left_out(self.roster, place.cell, place.family)]

    def _other_tests(self, targets: set[str]) -> dict[str, str]:
        return {
            place.family: history.job.name
            for place, claim in self.claims.items()
            if place.family and place.family not in targets and place.leg is not None
            if (history := claim.history) and not history.had_no_runner
        }

    def _released(self, expected: tuple[str, ...]) -> Iterator[BuildResult]:
        """Yield a passed build result for files already released, which this run only tests."""
        manifests = [manifest for manifest in self.terms.released if Cell.of(manifest) == self.cell]
        for family in expected if manifests[1:] else [None] * len(manifests):
            found = next((own for own in manifests if family in own.families), manifests[0])
            wanted = [family] if family else expected
            held = tuple(name for name in found.families if name in wanted)
            yield BuildResult(
                family=family, outcome="passed", manifest=found.replace(families=held)
            )

    def _build_slots(self, expected: tuple[str, ...]) -> list[str | None]:
        if not self.terms.builds_per_family:
            return [None]
        built = sorted(place.family for place in self.claims if place.family and place.leg is None)
        if self.terms.channel.allow_fewer_families and self.facts.finished and built:
            expected = tuple(family for family in expected if family in built)
        return list(dict.fromkeys([*expected, *built]))

    def _build(self, family: str | None) -> tuple[BuildResult, list[Reason]]:
        place, subject = (
            BuildOrLeg(self.cell, family, None),
            " of ".join(filter(None, ("The build", family))),
        )
        claim, manifest = self.roster.claim(place), None
        history = claim.author or claim.history
        if history is None and not claim.records:
            outcome, reasons = waiting(Code.BUILD_PENDING, f"{subject} has not ended.", family)
            if self.facts.finished and not (self.needs_records and self.facts.awaits_artifacts):
                outcome, reasons = "missing", [self._no_build(place, subject)]
        else:
            fault = history and unless_succeeded(history, self.facts, "build", subject, family)
            found = self._manifest(place)
            # A job that tests too has built what it staged, and its legs tell how it ended.
            tests = (claim.history for at, claim in self.claims.items() if at.leg is not None)
            if fault and not (isinstance(found, Manifest) and history in tests):
                outcome, reasons = fault
            else:
                outcome, reasons = "passed", [found] if isinstance(found, Reason) else []
                manifest = found if isinstance(found, Manifest) else None
        fields = result_fields(history)
        return BuildResult(family=family, outcome=outcome, manifest=manifest, **fields), reasons

    def _no_build(self, place: BuildOrLeg, subject: str) -> Reason:
        advice = self.blocking.after_failed_jobs(place, how_to_record(place))
        code, message = Code.MANIFEST_MISSING, f"{subject} left no manifest. {advice}"
        records = (record for claim in self.claims.values() for record in claim.evidence)
        failures = (test for record in records for test in record.failures)
        if failed := words.some(test.name for test in failures):  # As within cibuildwheel.
            message = f"{subject} left no manifest, and these tests failed: {failed}. Fix them."
        elif self.terms.workflow.build_job:
            advice = self.blocking.after_failed_jobs(place, "Check build_job in the policy.")
            code = Code.BUILD_MISSING
            message = f"{subject} has no job {in_run(self.facts)}. {advice}"
        return Reason(code=code, message=message, family=place.family)

    def _manifest(self, place: BuildOrLeg) -> Manifest | Reason | None:
        found = record_of(self.roster, place, required=self.needs_records)
        assert not isinstance(found, Evidence)
        values = self.cell.values | {"family": place.family or ""}
        staging = fill(self.terms.channel.staging or "", values)
        if not isinstance(found, Manifest):
            return found
        return outside_staging(found, staging, place) or with_shared(self.roster, found, place)

    def _families(
        self, expected: tuple[str, ...], manifest: Manifest | None
    ) -> tuple[list[str], list[str]]:
        """Return the families to judge, and the expected ones that the manifest lacks."""
        if manifest is None:
            return list(expected), []
        absent = [family for family in expected if family not in manifest.families]
        built = [name for name in dict.fromkeys(expected + manifest.families) if name not in absent]
        if self.terms.channel.allow_fewer_families:
            return built + list(filter(self._has_red_test, absent)), []
        return built, absent

    def _has_red_test(self, family: str) -> bool:
        """Whether a family has a test that did not pass, and so is judged even if not built."""
        return any(
            (claim.history and claim.history.standing.conclusion not in GREEN)
            or any(record.failed or record.known_failures for record in claim.evidence)
            for place, claim in self.claims.items()
            if place.family == family and place.leg is not None
        )

    def _not_built(self, family: str) -> tuple[Target, list[Reason]]:
        message = f"The build does not hold {family}. Build it, or exclude it in the policy."
        outcome, reasons = blocked("missing", Code.FAMILY_NOT_BUILT, message, family)
        return Target(family=family, outcome=outcome), reasons
