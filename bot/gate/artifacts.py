"""Tying manifests and evidence to the jobs that uploaded them.

An artifact names neither its job nor its attempt, so it is tied by content and by time.
"""

from collections import defaultdict
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from bot.gate.facts import Artifact, Job, RunFacts
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Slot
from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.policy.patterns import fill
from bot.wheels import evidence as evidence_format
from bot.wheels import manifest as manifest_format
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest
from bot.wheels.metadata import project_of
from bot.wheels.upload import Upload

_CODES = {
    "manifest": (Code.MANIFEST_MISSING, Code.MANIFEST_UNREADABLE, Code.MANIFEST_AMBIGUOUS),
    "evidence": (Code.EVIDENCE_MISSING, Code.EVIDENCE_UNREADABLE, Code.EVIDENCE_AMBIGUOUS),
}


class Artifacts:
    def __init__(self, terms: Terms, facts: RunFacts) -> None:
        self._terms, self._facts = terms, facts
        self._manifests: dict[Slot, list[Artifact]] = defaultdict(list)
        self._evidence: dict[Slot, list[Artifact]] = defaultdict(list)
        self._unreadable: list[Artifact] = []
        for artifact in facts.artifacts or ():
            manifest, evidence = artifact.manifest, artifact.evidence
            if artifact.created_at is None or not (manifest or evidence):
                self._unreadable.append(artifact)
            elif manifest:
                family = ";".join(manifest.families) if terms.workflow.builds_per_family else None
                self._manifests[Cell.of(manifest), family].append(artifact)
            elif evidence:
                self._evidence[Cell.of(evidence), evidence.family].append(artifact)

    def manifest(self, slot: Slot, build: Job) -> Manifest | Reason:
        """The one manifest of a build that succeeded."""
        found = self._one(self._manifests[slot], build, "manifest", slot[1])
        if isinstance(found, Reason):
            return found
        assert found.manifest
        staging = fill(self._terms.channel.staging or "", {"family": slot[1] or ""})
        if not self._is_ours(found.manifest) or (staging and not found.manifest.is_inside(staging)):
            message = (
                f"The manifest points to {found.manifest.location}, which is not this run's part "
                f"of {staging or 'a staging store'}. Check --to of `wheelgate stage`."
            )
            return Reason(code=Code.MANIFEST_FOREIGN, message=message, family=slot[1])
        return found.manifest

    def evidence(self, slot: Slot, test: Job) -> Evidence | Reason:
        """The one evidence of a test job that ended."""
        found = self._one(self._evidence[slot], test, "evidence", slot[1])
        if isinstance(found, Reason):
            return found
        assert found.evidence
        if not self._is_ours(found.evidence):
            message = f"The evidence of {slot[1]} was written in run {found.evidence.run_id}."
            return Reason(code=Code.EVIDENCE_FOREIGN, message=message, family=slot[1])
        return found.evidence

    def _is_ours(self, content: Upload) -> bool:
        same_repository = content.repository.lower() == self._facts.repository.lower()
        return same_repository and content.run_id == self._facts.run_id

    def _one(
        self, candidates: list[Artifact], job: Job, kind: str, family: str | None
    ) -> Artifact | Reason:
        missing, unreadable, ambiguous = _CODES[kind]
        owner = "the build" if kind == "manifest" else "the test job"
        owner += f" of {family}" if family else ""
        if job.id in self._facts.unread:
            message = f"The {kind} of {owner} is yet to be read."
            return Reason(code=Code.UNREAD, message=message, family=family, blocks=False)
        prefix = (manifest_format if kind == "manifest" else evidence_format).ARTIFACT_PREFIX
        found = [each for each in candidates if _during(each, job)]
        doubts = [a for a in self._unreadable if a.name.startswith(prefix) and _during(a, job)]
        if doubts:
            code = unreadable
            message = (
                f"Artifact '{doubts[0].name}' may be the {kind} of {owner}, and cannot be read: "
                f"{doubts[0].error or 'it has no time.'} Re-run the job."
            )
        elif len(found) > 1:
            code = ambiguous
            message = f"There are {len(found)} {kind} artifacts for {owner}. Upload exactly one."
        elif not found:
            code, step = missing, "stage" if kind == "manifest" else "evidence"
            message = (
                f"No {kind} was uploaded while {owner} last ran. Run `wheelgate {step}` there, "
                f"and upload its file as an artifact whose name starts with {prefix}."
            )
        else:
            return found[0]
        return Reason(code=code, message=message, family=family)


def _during(artifact: Artifact, job: Job) -> bool:
    return artifact.created_at is None or job.was_running_at(artifact.created_at)


def evidence_faults(
    terms: Terms, evidence: Evidence, manifest: Manifest
) -> Iterator[tuple[Code, str]]:
    """Why the evidence does not prove that the staged files passed their tests."""
    family = evidence.family
    staged = {file.name: file.sha256 for file in manifest.files}
    projects = {project_of(name) for name in staged}
    ours = [each for each in evidence.installed if canonicalize_name(each.project) in projects]
    for each in ours:
        if each.sha256 is None or staged.get(each.filename) != each.sha256:
            yield (
                Code.WRONG_WHEEL,
                f"{family} tested {each.filename} from {each.url}, whose hash is not the staged "
                "one. Install the exact version from this build's staging index.",
            )
    hosts = terms.workflow.packages[:1]
    installed = {canonicalize_name(each.project) for each in ours}
    if not ours or any(canonicalize_name(host) not in installed for host in hosts):
        yield (
            Code.NOT_INSTALLED,
            f"{family}'s install report lacks {hosts[0] if hosts else 'any staged wheel'}. "
            "Install the staged build into a fresh environment, with pip's --report.",
        )
    if not evidence.reports:
        yield (
            Code.NO_TESTS,
            f"{family} left no JUnit report. Check --junit of `wheelgate evidence`.",
        )
    for report in evidence.reports:
        if report.failed:
            yield Code.TESTS_FAILED, f"{report.failed} tests failed in {family}'s '{report.name}'."
    if evidence.reports and not tests_run(evidence):
        names = ", ".join(f"'{report.name}'" for report in evidence.reports[:3])
        yield Code.NO_TESTS, f"No test ran on {family}, by its JUnit report {names}."


def tests_run(evidence: Evidence) -> int:
    return sum(max(report.tests - report.skipped, 0) for report in evidence.reports)
