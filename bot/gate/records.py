"""Finds each build's manifest and each leg's evidence, and reports records that match neither."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from bot import words
from bot.gate.facts import RunFacts
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Record, Roster
from bot.gate.terms import BuildOrLeg, Terms
from bot.policy.cell import Cell
from bot.wheels.evidence import Installed
from bot.wheels.manifest import ARTIFACT_PREFIX as MANIFEST_PREFIX
from bot.wheels.manifest import Manifest, StagedFile

_CODES = {
    "manifest": (Code.MANIFEST_MISSING, Code.MANIFEST_AMBIGUOUS, Code.MANIFEST_FOREIGN),
    "evidence": (Code.EVIDENCE_MISSING, Code.EVIDENCE_AMBIGUOUS, Code.EVIDENCE_FOREIGN),
}


def needs_records(terms: Terms, facts: RunFacts) -> bool:
    """Whether manifests and evidence are required. If not, only the jobs' results are judged."""
    if facts.artifacts is None:
        return False
    if not terms.names_jobs:
        return True
    if facts.shadow and not any(artifact.evidence for artifact in facts.artifacts):
        return False
    return bool(terms.workflow.needs_evidence or terms.channel.release or terms.channel.known_good)


def how_to_record(place: BuildOrLeg) -> str:
    command, what = ("stage", "the wheels") if place.leg is None else ("test", "the tests")
    return (
        f"In its job, run {what} through `wheelgate {command}`, then add the step "
        "`uses: OWNER/wheelgate/config/action/upload@COMMIT` with `if: always()`."
    )


def record_of(roster: Roster, place: BuildOrLeg, *, required: bool) -> Record | Reason | None:
    """Return a build's manifest or a leg's evidence, or the reason why it is missing or unusable.

    Return None if there is no record and none is required. Call this only once the job, if known,
    has ended.
    """
    facts, claim = roster.facts, roster.claim(place)
    kind = "manifest" if place.leg is None else "evidence"
    missing, ambiguous, foreign = _CODES[kind]
    owner = " of ".join(filter(None, ("the build" if place.leg is None else "", place.family)))

    def reason(code: Code, message: str, *, blocks: bool = True) -> Reason:
        return Reason(code=code, message=message, family=place.family, blocks=blocks)

    records, history = claim.records, claim.history
    if history and records and records[0].run_attempt < history.standing.run_attempt:
        records = []
    if not records and facts.awaits_artifacts and (required or claim.records):
        code = Code.UNSETTLED if facts.finished else Code.ARTIFACT_PENDING
        return reason(code, f"The {kind} of {owner} appears when the run ends.", blocks=False)
    if not records and claim.records:
        message = (
            f"The {kind} of {owner} is from attempt {claim.records[0].run_attempt}, and its "
            "job has run again since. Have it upload a new one in every attempt."
        )
        return reason(missing, message)
    if not records:
        message = f"There is no {kind} of {owner}. {how_to_record(place)}"
        return reason(missing, message) if required else None
    if len(records) > 1:
        message = (
            f"There are {len(records)} different {kind} records of {owner}. Give each job "
            "labels of its own, and name each --axis in the policy. A failure that names no job "
            "stands until all jobs are re-run."
        )
        return reason(ambiguous, message)
    [record] = records
    is_old = place.leg is not None and record.run_attempt < facts.attempt and facts.finished
    if is_old and history is None and roster.has_silent_rerun(record.run_attempt):
        message = (
            f"The evidence of {owner} names no job, and may be of one that ran again and left "
            "none. Re-run all jobs. Then install wheelgate with its Action, or set test_job."
        )
        return reason(missing, message)
    names = (facts.repository.lower(), *facts.former_names)
    if record.run_id != facts.run_id or record.repository.lower() not in names:
        origin = f"run {record.run_id} of {record.repository}"
        return reason(foreign, f"The {kind} of {owner} was written in {origin}.")
    if history and claim.author and claim.author is not history and place.leg is not None:
        message = (
            f"The evidence of {owner} is from job '{claim.author.job.name}', and test_job names "
            f"'{history.job.name}'. Check the labels that each gives to wheelgate."
        )
        return reason(missing, message)
    return record


def unreadable(facts: RunFacts) -> Iterator[Reason]:
    """Block the whole run for each unreadable artifact, since it might hold any record."""
    for artifact in (artifact for artifact in facts.artifacts or () if artifact.error):
        is_manifest = artifact.name.startswith(MANIFEST_PREFIX)
        message = (
            f"Artifact '{artifact.name}' cannot be read: {artifact.error} Delete it and re-run "
            "its job, or re-run all jobs. If it holds no record, give it another name."
        )
        code = Code.MANIFEST_UNREADABLE if is_manifest else Code.EVIDENCE_UNREADABLE
        yield Reason(code=code, message=message)


def unplanned(roster: Roster, places: Collection[BuildOrLeg]) -> list[Reason]:
    """Return a blocker if the run has records for builds or legs that the policy does not know.

    Records that a re-run of their job has superseded are ignored.
    """
    standing = [at for at in places if not all(map(roster.is_corrected, roster.claim(at).records))]
    if not standing:
        return []
    message = (
        f"The run has a record for {words.some(place.label for place in standing)}, which the "
        "policy neither plans nor excludes. Correct its --platform, --python, --ref, --family or "
        "--axis, or add it to the policy."
    )
    return [Reason(code=Code.EVIDENCE_UNMATCHED, message=message)]


def mislabelled(roster: Roster) -> Iterator[Reason]:
    """Yield a blocker if tests labelled as one cell failed on another cell's wheels."""
    failed = [
        (place, record)
        for place, claim in roster.claims.items()
        for record in claim.evidence
        if record.is_red or (claim.author and claim.author.standing.failed)
    ]
    staged: dict[Cell, set[str | None]] = defaultdict(set)
    for place, records in roster.records.items() if failed else ():
        manifests = (record for record in records if isinstance(record, Manifest))
        staged[place.cell].update(*(_digests(manifest.files) for manifest in manifests))
    shipping = set().union(*(staged[cell] for cell in roster.cells)) - {None}
    for place, evidence in failed:
        if (_digests(evidence.installed) & shipping) - staged[place.cell]:
            message = (
                f"Tests failed on another cell's wheels, under the labels {place.label}. Correct "
                "them, or give a further Python as test_python in test_matrix."
            )
            yield Reason(code=Code.TESTS_FAILED, message=message)


def _digests(files: Iterable[StagedFile | Installed]) -> set[str | None]:
    return {digest for file in files for digest in (file.sha256, file.content_sha256)}


def is_left_out(roster: Roster, cell: Cell, family: str | None) -> bool:
    """Whether the gate skips a target, as excluded by the policy or built by another workflow.

    An excluded family is still judged if its wheels were staged. An excluded cell never is.
    """
    terms = roster.terms
    if cell in roster.excluded or cell.platform in terms.other_platforms:
        return True
    if family not in terms.excluded_families(cell):
        return False
    places = (BuildOrLeg(cell, own, None) for own in (None, family))
    staged = (record for place in places for record in roster.claim(place).records)
    return not any(family in getattr(record, "families", ()) for record in staged)
