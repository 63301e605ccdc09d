"""Tying manifests and evidence to the jobs that uploaded them.

An artifact names neither its job nor its attempt, so it is tied by its content and its time.
Enterprise Server dates artifacts at the run's end; there, the attempt in the content stands in.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bot.gate.facts import Artifact, Job, RunFacts
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Roster, Slot
from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.policy.legs import Leg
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
        self.labelled: dict[tuple[Slot, Leg], list[Artifact]] = defaultdict(list)
        """The readable evidence, by the cell, family and leg that it names."""
        self._staged: dict[Cell, set[str]] = defaultdict(set)
        self._unreadable: list[Artifact] = []
        for artifact in facts.artifacts or ():
            manifest, evidence = artifact.manifest, artifact.evidence
            if artifact.created_at and manifest:
                family = ";".join(manifest.families) if terms.workflow.builds_per_family else None
                self._manifests[Cell.of(manifest), family].append(artifact)
                self._staged[Cell.of(manifest)].update(manifest.families)
            elif artifact.created_at and evidence:
                self.labelled[terms.place_of(evidence)].append(artifact)
            else:
                self._unreadable.append(artifact)

    def manifest(self, slot: Slot, build: Job, *, required: bool) -> Manifest | Reason | None:
        """The one manifest of a build that succeeded. None if there is none, and need be none."""
        found = self._one(self._manifests.get(slot, []), build, _MANIFEST, slot[1], required)
        if isinstance(found, Reason) and found.code == Code.MANIFEST_MISSING:
            return found.replace(message=self._mislabelled(slot[0], build) or found.message)
        if not isinstance(found, Manifest):
            assert not isinstance(found, Upload)
            return found
        staging = fill(
            self._terms.channel.staging or "", slot[0].values | {"family": slot[1] or ""}
        )
        if not self._is_ours(found) or (staging and not found.is_inside(staging)):
            message = (
                f"The manifest points to {found.location}, which is not this run's part "
                f"of {staging or 'a staging store'}. Check --to of `wheelgate stage`."
            )
            return Reason(code=Code.MANIFEST_FOREIGN, message=message, family=slot[1])
        return found

    def _mislabelled(self, cell: Cell, build: Job) -> str | None:
        """What to say if a build may have staged its wheels as a cell that has no job."""
        for (other, _), artifacts in self._manifests.items():
            stray = other not in self._roster.cells and other not in self._roster.excluded
            ours = other.platform == cell.platform or not self._terms.siblings
            if stray and ours and any(self.is_of(each, build) for each in artifacts):
                return (
                    f"The build of this cell has no manifest, but one is for {other.label}. Check "
                    "--platform, --python, --ref and --axis of `wheelgate stage`."
                )
        return None

    def evidence(
        self, slot: Slot, leg: Leg, test: Job, *, required: bool = False
    ) -> Evidence | Reason | None:
        """The one evidence of a test job that ended. None if there is none, and need be none."""
        found = self._one(self.labelled.get((slot, leg), []), test, _EVIDENCE, slot[1], required)
        unlabelled = self.labelled.get((slot, ()), []) if leg else []
        missing = isinstance(found, Reason) and found.code == Code.EVIDENCE_MISSING
        if missing and any(self.is_of(each, test) for each in unlabelled):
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

    def unreadable_evidence(self, owner: str) -> Iterator[tuple[Artifact, Reason]]:
        """Each artifact that is named like evidence and cannot be read, with what to say of it."""
        for each in self._unreadable:
            if each.name.startswith(_EVIDENCE.prefix):
                message = _unreadable(each, _EVIDENCE, owner)
                yield each, Reason(code=Code.EVIDENCE_UNREADABLE, message=message)

    def staged_families(self, cell: Cell) -> Collection[str]:
        """Those in any manifest of a cell, of whichever attempt."""
        return self._staged.get(cell, ())

    def _is_ours(self, content: Upload) -> bool:
        names = (self._facts.repository.lower(), *self._facts.former_names)
        return content.repository.lower() in names and content.run_id == self._facts.run_id

    def is_of(self, artifact: Artifact, job: Job) -> bool:
        """True if a job can have uploaded an artifact, whatever that holds."""
        if job.never_ran:
            return False  # GitHub gives it times all the same, from its wait in the queue.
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
            if each.name.startswith(kind.prefix) and self.is_of(each, job):
                return reason(kind.unreadable, _unreadable(each, kind, owner))
        # An upload that was tried twice can leave two artifacts with one content.
        contents = [a.manifest or a.evidence for a in candidates if self.is_of(a, job)]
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
