"""Whether a build or a leg has its one record, and which records belong to neither."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from bot import words
from bot.gate.facts import RunFacts
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Record, Roster
from bot.gate.terms import Place, Terms
from bot.policy.cell import Cell
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import ARTIFACT_PREFIX as MANIFEST_PREFIX
from bot.wheels.manifest import Manifest

_CODES = {
    "manifest": (Code.MANIFEST_MISSING, Code.MANIFEST_AMBIGUOUS, Code.MANIFEST_FOREIGN),
    "evidence": (Code.EVIDENCE_MISSING, Code.EVIDENCE_AMBIGUOUS, Code.EVIDENCE_FOREIGN),
}


def needs_records(terms: Terms, facts: RunFacts) -> bool:
    """Whether every build and leg must have its record. Otherwise the verdict is on jobs alone."""
    if facts.artifacts is None:
        return False
    if not terms.names_jobs:
        return True
    if facts.shadow and not any(each.evidence for each in facts.artifacts):
        return False
    return bool(terms.workflow.needs_evidence or terms.channel.release or terms.channel.known_good)


def how_to_record(place: Place) -> str:
    command, what = ("stage", "the wheels") if place.leg is None else ("test", "the tests")
    return (
        f"In its job, run {what} through `wheelgate {command}`, then add the step "
        "`uses: OWNER/wheelgate/config/action/upload@COMMIT` with `if: always()`."
    )


def record_of(roster: Roster, place: Place, *, required: bool) -> Record | Reason | None:
    """The one record of a build or leg whose job, if known, has ended. None if it needs none."""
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
    """An artifact that cannot be read may hold any record, so it holds the whole run."""
    for each in (each for each in facts.artifacts or () if each.error):
        is_manifest = each.name.startswith(MANIFEST_PREFIX)
        message = (
            f"Artifact '{each.name}' cannot be read: {each.error} Delete it and re-run its job, "
            "or re-run all jobs. If it holds no record, give it another name."
        )
        code = Code.MANIFEST_UNREADABLE if is_manifest else Code.EVIDENCE_UNREADABLE
        yield Reason(code=code, message=message)


def unplanned(roster: Roster, places: Collection[Place]) -> list[Reason]:
    """One reason for the records of some places, which are neither planned nor excluded.

    A record is forgotten once the job that it names has corrected it.
    """
    standing = [x for x in places if not all(map(roster.is_corrected, roster.claim(x).records))]
    if not standing:
        return []
    message = (
        f"The run has a record for {words.some(place.label for place in standing)}, which the "
        "policy neither plans nor excludes. Correct its --platform, --python, --ref, --family or "
        "--axis, or add it to the policy."
    )
    return [Reason(code=Code.EVIDENCE_UNMATCHED, message=message)]


def mislabelled(roster: Roster) -> Iterator[Reason]:
    """Failed tests hold the wheels that they ran on, whichever cell their labels name."""
    failed = [
        (place, record)
        for place, claim in roster.claims.items()
        for record in claim.records
        if isinstance(record, Evidence)
        if record.is_red or (claim.author and claim.author.standing.failed)
    ]
    staged: dict[Cell, set[str | None]] = defaultdict(set)
    for place, records in roster.records.items() if failed else ():
        files = (file for each in records if isinstance(each, Manifest) for file in each.files)
        staged[place.cell].update(x for file in files for x in (file.sha256, file.content_sha256))
    shipping = set().union(*(staged[cell] for cell in roster.cells)) - {None}
    for place, evidence in failed:
        used = {x for each in evidence.installed for x in (each.sha256, each.content_sha256)}
        if (used & shipping) - staged[place.cell]:
            message = (
                f"Tests failed on another cell's wheels, under the labels {place.label}. Correct "
                "them, or give a further Python as test_python in test_matrix."
            )
            yield Reason(code=Code.TESTS_FAILED, message=message)


def is_left_out(roster: Roster, cell: Cell, family: str | None) -> bool:
    """True for an excluded cell, another workflow's platform, or an excluded, unstaged family."""
    terms = roster.terms
    if cell in roster.excluded or cell.platform in terms.other_platforms:
        return True
    if family not in terms.excluded_families(cell):
        return False
    places = (Place(cell, each, None) for each in (None, family))
    staged = (record for place in places for record in roster.claim(place).records)
    return not any(family in getattr(record, "families", ()) for record in staged)
