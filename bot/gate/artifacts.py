"""Tying manifests and evidence to the jobs that uploaded them.

An artifact names neither its job nor its attempt, so it is tied by its content and its time.
Enterprise Server dates artifacts at the run's end; there, the attempt in the content stands in.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from bot.gate.facts import Artifact, Job, RunFacts
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Roster, Slot, executions, latest
from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.policy.legs import Leg, leg_of
from bot.policy.patterns import fill
from bot.wheels import evidence as evidence_format
from bot.wheels import manifest as manifest_format
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest
from bot.wheels.upload import Upload


class _Kind(NamedTuple):
    name: str
    owner: str
    command: str
    prefix: str
    missing: Code
    unreadable: Code
    ambiguous: Code
    if_several: str


_MANIFEST = _Kind(
    name="manifest",
    owner="the build",
    command="stage",
    prefix=manifest_format.ARTIFACT_PREFIX,
    missing=Code.MANIFEST_MISSING,
    unreadable=Code.MANIFEST_UNREADABLE,
    ambiguous=Code.MANIFEST_AMBIGUOUS,
    if_several="Upload exactly one.",
)
_EVIDENCE = _Kind(
    name="evidence",
    owner="the test job",
    command="evidence",
    prefix=evidence_format.ARTIFACT_PREFIX,
    missing=Code.EVIDENCE_MISSING,
    unreadable=Code.EVIDENCE_UNREADABLE,
    ambiguous=Code.EVIDENCE_AMBIGUOUS,
    if_several=(
        "Give one `wheelgate evidence` all of a job's reports. If they are of several jobs, name "
        "those in test_matrix, and give each its --axis."
    ),
)


class Artifacts:
    def __init__(self, terms: Terms, facts: RunFacts, roster: Roster) -> None:
        self._terms, self._facts, self._roster = terms, facts, roster
        self._manifests: dict[Slot, list[Artifact]] = defaultdict(list)
        self._evidence: dict[tuple[Slot, Leg], list[Artifact]] = defaultdict(list)
        self._unreadable: list[Artifact] = []
        for artifact in facts.artifacts or ():
            manifest, evidence = artifact.manifest, artifact.evidence
            if artifact.created_at and manifest:
                family = ";".join(manifest.families) if terms.workflow.builds_per_family else None
                self._manifests[Cell.of(manifest), family].append(artifact)
            elif artifact.created_at and evidence:
                slot = Cell.of(evidence), evidence.family
                self._evidence[slot, leg_of(evidence.axes)].append(artifact)
            else:
                self._unreadable.append(artifact)

    def manifest(self, slot: Slot, build: Job, *, required: bool) -> Manifest | Reason | None:
        """The one manifest of a build that succeeded. None if there is none, and need be none."""
        found = self._one(self._manifests.get(slot, []), build, _MANIFEST, slot[1], required)
        if not isinstance(found, Manifest):
            assert not isinstance(found, Upload)
            return found
        staging = fill(self._terms.channel.staging or "", {"family": slot[1] or ""})
        if not self._is_ours(found) or (staging and not found.is_inside(staging)):
            message = (
                f"The manifest points to {found.location}, which is not this run's part "
                f"of {staging or 'a staging store'}. Check --to of `wheelgate stage`."
            )
            return Reason(code=Code.MANIFEST_FOREIGN, message=message, family=slot[1])
        return found

    def evidence(
        self, slot: Slot, leg: Leg, test: Job, *, required: bool = False
    ) -> Evidence | Reason | None:
        """The one evidence of a test job that ended. None if there is none, and need be none."""
        found = self._one(self._evidence.get((slot, leg), []), test, _EVIDENCE, slot[1], required)
        unlabelled = self._evidence.get((slot, ()), []) if leg else []
        missing = isinstance(found, Reason) and found.code == Code.EVIDENCE_MISSING
        if missing and any(self._is_of(each, test) for each in unlabelled):
            flags = " ".join(f"--axis {key}=VALUE" for key, _ in leg)
            message = f"The evidence of {slot[1]} names no leg. Give `wheelgate evidence` {flags}."
            return Reason(code=Code.EVIDENCE_MISSING, message=message, family=slot[1])
        if not isinstance(found, Evidence):
            assert not isinstance(found, Upload)
            return found
        if not self._is_ours(found):
            message = f"The evidence of {slot[1]} was written in run {found.run_id}."
            return Reason(code=Code.EVIDENCE_FOREIGN, message=message, family=slot[1])
        listings = self._roster.tests[slot][leg]
        attempt = min(job.run_attempt for job in listings if job.started_at == test.started_at)
        if found.run_attempt < attempt:
            message = (
                f"The evidence of {slot[1]} was written in attempt {found.run_attempt}, and "
                f"uploaded again in attempt {attempt}. Have the job delete old files first."
            )
            return Reason(code=Code.EVIDENCE_FOREIGN, message=message, family=slot[1])
        return found

    def unmatched(self) -> Iterator[Evidence]:
        """Evidence that no test job can have uploaded, unless its uploader has run again since."""
        for (slot, leg), artifacts in self._evidence.items():
            jobs = self._roster.tests.get(slot, {}).get(leg, [])
            newest = max((job.run_attempt for job in executions(jobs) or ()), default=0)
            for artifact in artifacts:
                assert artifact.evidence
                if self._is_of_any(artifact, jobs) or self._is_of_other_platform(artifact):
                    continue
                outdated = artifact.evidence.run_attempt < newest
                if not outdated or (artifact.evidence.failed and self._may_stand(artifact)):
                    yield artifact.evidence

    def unclaimed_unreadable(self) -> Iterator[Reason]:
        """Evidence that cannot be read, and that no test job answers for."""
        for each in self._unreadable:
            if each.name.startswith(_EVIDENCE.prefix) and self._may_stand(each):
                legs = (jobs for by in self._roster.tests.values() for jobs in by.values())
                if not any(self._is_of_any(each, jobs) for jobs in legs):
                    message = _unreadable(each, _EVIDENCE, "a job that is no test job")
                    yield Reason(code=Code.EVIDENCE_UNREADABLE, message=message)

    def masked_failure(self, family: str, history: Sequence[Job]) -> Reason | None:
        """Why a green job needs evidence: it may have uploaded failures while it stayed green."""
        green = [job for job in history if job.succeeded]
        if not any(self._is_of_any(each, green) for each in self._masked[family]):
            return None
        message = (
            f"The test job of {family} left no evidence of its own, and evidence of failed tests "
            "was uploaded during a green run of it. Check its --python, --ref and artifact name."
        )
        return Reason(code=Code.EVIDENCE_MISSING, message=message, family=family)

    @cached_property
    def _masked(self) -> dict[str, list[Artifact]]:
        """By family, the evidence of failed tests that no red job with its labels explains."""
        found = defaultdict(list)
        for (slot, leg), artifacts in self._evidence.items():
            jobs = self._roster.tests.get(slot, {}).get(leg, [])
            red = [job for job in jobs if not job.succeeded]
            for each in artifacts if jobs else ():
                if each.evidence and each.evidence.failed and not self._is_of_any(each, red):
                    found[each.evidence.family].append(each)
        return found

    def _may_stand(self, artifact: Artifact) -> bool:
        """True if a job that can have uploaded it has not run again since."""
        able = {job.name for job in self._facts.jobs if self._is_of(artifact, job)}
        again = (latest([job for job in self._facts.jobs if job.name == name]) for name in able)
        return self._is_of_any(artifact, again)

    def _is_of_other_platform(self, artifact: Artifact) -> bool:
        """True if one workflow file serves several platforms, and a test of another uploaded it."""
        assert artifact.evidence
        platform, of = artifact.evidence.platform, self._terms.other_platforms_of
        running = (job for job in self._facts.jobs if self._is_of(artifact, job))
        return any(platform in of(job.name) for job in running)

    def _is_of_any(self, artifact: Artifact, jobs: Iterable[Job]) -> bool:
        return any(self._is_of(artifact, job) for job in jobs)

    def _is_ours(self, content: Upload) -> bool:
        names = (self._facts.repository.lower(), *self._facts.former_names)
        return content.repository.lower() in names and content.run_id == self._facts.run_id

    def _is_of(self, artifact: Artifact, job: Job) -> bool:
        at, content = artifact.created_at, artifact.manifest or artifact.evidence
        if self._facts.late_artifacts and content:
            return job.run_attempt == content.run_attempt
        if at and self._facts.late_artifacts and (attempt := self._facts.attempt_ended_by(at)):
            return job.run_attempt == attempt
        return at is None or job.was_running_at(at)

    def _one(
        self, candidates: list[Artifact], job: Job, kind: _Kind, family: str | None, required: bool
    ) -> Upload | Reason | None:
        def reason(code: Code, message: str, *, blocks: bool = True) -> Reason:
            return Reason(code=code, message=message, family=family, blocks=blocks)

        owner = f"{kind.owner} of {family}" if family else kind.owner
        subject = f"The {kind.name} of {owner}"
        if job.id in self._facts.unread:
            # Such a verdict is only shown. Whatever it would change, a fresh reading decides.
            waits = required or kind is _MANIFEST
            return (
                reason(Code.UNREAD, f"{subject} is yet to be read.", blocks=False)
                if waits
                else None
            )
        for each in self._unreadable:
            if each.name.startswith(kind.prefix) and self._is_of(each, job):
                return reason(kind.unreadable, _unreadable(each, kind, owner))
        # An upload that was tried twice can leave two artifacts with one content.
        contents = [a.manifest or a.evidence for a in candidates if self._is_of(a, job)]
        found = [each for place, each in enumerate(contents) if each not in contents[:place]]
        if len(found) > 1:
            message = f"There are {len(found)} {kind.name} artifacts for {owner}."
            return reason(kind.ambiguous, f"{message} {kind.if_several}")
        if found:
            return found[0]
        if self._facts.awaits_artifacts(required=required, likely=bool(candidates)):
            code = Code.UNSETTLED if self._facts.finished else Code.ARTIFACT_PENDING
            return reason(code, f"{subject} appears when the run ends.", blocks=False)
        message = (
            f"No {kind.name} was uploaded while {owner} last ran. Run `wheelgate {kind.command}` "
            f"there, and upload its file as an artifact whose name starts with {kind.prefix}."
        )
        return reason(kind.missing, message) if required else None


def _unreadable(artifact: Artifact, kind: _Kind, owner: str) -> str:
    return (
        f"Artifact '{artifact.name}' may be the {kind.name} of {owner}, and cannot be read: "
        f"{artifact.error or 'it has no time.'} Re-run the job. If it holds something else, give "
        f"it a name that does not start with {kind.prefix}."
    )
