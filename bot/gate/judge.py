"""The gate's entry point: `judge` decides what a run may release, for real or as a preview."""

from collections.abc import Iterator, Sequence

from bot import words
from bot.gate import records
from bot.gate.blocking import BlockingJobs, has_failed
from bot.gate.cell_judge import CellJudge
from bot.gate.facts import GREEN, RunFacts
from bot.gate.jobs import in_run, result_fields
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Roster
from bot.gate.shared import serves_a_cell
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, OtherJob, Verdict

MAX_OTHER_JOBS = 30


def judge(terms: Terms, facts: RunFacts) -> Verdict:
    """Judge a run. A cell passes if, and only if, there is no reason to block it or to wait."""
    roster = Roster(terms, facts)
    blocking = BlockingJobs(roster)
    reasons = [*_run_reasons(terms, facts, roster), *records.unreadable(facts)]
    outside = (
        place
        for cell in roster.claims_of.keys() - set(roster.cells)
        for place in roster.claims_of[cell]
        if not (records.is_left_out(roster, cell, place.family) or serves_a_cell(roster, place))
    )
    reasons += records.unplanned(roster, sorted(outside, key=lambda place: place.label))
    reasons += records.mislabelled(roster)
    if not blocking.needs_records:
        reasons += _name_reasons(terms, roster)
    elif roster.cells[1:] and not (terms.workflow.fan_out or terms.cells):
        message = "The run holds several cells. Set fan_out = true, so that none can be missing."
        reasons.append(Reason(code=Code.FAN_OUT_NOT_SET, message=message))
    if not roster.cells:
        reasons += blocking.failures((history, None) for history in blocking.counted)
    cells = [CellJudge(blocking, cell).judge(reasons) for cell in roster.cells]
    cells = [_unless_ended(blocking, verdict) for verdict in cells]
    cells = [_unless_tested(terms, verdict, cells) for verdict in cells]
    untied = (history.job.name for history in roster.jobs if history not in roster.ties)
    uncounted = (job for job in set(roster.jobs) - set(blocking.counted) if not job.had_no_runner)
    failed = {history.job.name for history in uncounted if history.standing.failed}
    return Verdict(
        scope=terms.channel.scope,
        jobs_alone=not blocking.needs_records,
        cells=tuple(cells),
        reasons=tuple(reasons),
        failed_jobs=tuple(_failed_jobs(roster, blocking, cells)),
        settles_at=blocking.settles_at,
        other_jobs=tuple(dict.fromkeys(untied))[:MAX_OTHER_JOBS],
        other_failed=tuple(sorted(failed))[:MAX_OTHER_JOBS],
    )


def _unless_ended(blocking: BlockingJobs, cell: CellVerdict) -> CellVerdict:
    if cell.reasons or blocking.has_ended(cell.cell):
        return cell
    return cell.replace(reasons=(blocking.wait(cell.cell),))


def _unless_tested(terms: Terms, cell: CellVerdict, cells: Sequence[CellVerdict]) -> CellVerdict:
    """Add a reason that keeps a cell from shipping if none of its targets was tested.

    The cell may still ship if `[[bypass]]` covers all of it and the tested cells of the same ref
    passed.
    """
    if cell.state == "blocked" or _has_tests(cell):
        return cell
    bypasses = [terms.bypass(cell.cell, target.family) for target in cell.targets]
    is_covered = all(bypass and bypass.covers_cells for bypass in bypasses)
    tested = [other for other in cells if other.ref == cell.ref and _has_tests(other)]
    tested = [other for other in tested if other.platform == cell.platform] or tested
    waits = [other for other in tested if other.state != "passed"]
    failed = [other for other in waits if other.state == "blocked"]
    if not (bypasses and is_covered):
        message = "Nothing was tested in this cell. Test a family, or cover all by [[bypass]]."
    elif not tested:
        message = f"Nothing was tested in this cell, or in any other of {cell.ref} in this run."
    elif waits:
        labels = words.some(other.label for other in failed or waits)
        message = f"This cell is bypassed, so it ships only once the tested ones pass: {labels}."
    else:
        return cell
    only_waits = bool(waits) and not failed and is_covered
    reason = Reason(code=Code.NOTHING_TESTED, message=message, blocks=not only_waits)
    return cell.replace(reasons=(*cell.reasons, reason))


def _has_tests(cell: CellVerdict) -> bool:
    return any(target.outcome != "bypassed" for target in cell.targets)


def _failed_jobs(
    roster: Roster, blocking: BlockingJobs, cells: Sequence[CellVerdict]
) -> Iterator[OtherJob]:
    own = {job.id for cell in cells for job in cell.jobs}
    for history in blocking.counted:
        if history.job.id not in own and has_failed(roster, history):
            held = blocking.cells_of(history)
            family, *others = set(held.values()) or {None}
            yield OtherJob(
                outcome="failed",
                cells=tuple(cell for cell in roster.cells if cell in held),
                family=None if others else family,
                **result_fields(history),
            )


def _name_reasons(terms: Terms, roster: Roster) -> Iterator[Reason]:
    """Yield blockers if `build_job` or `test_job` is unset or ambiguous.

    They are needed when a run is judged without manifests and evidence.
    """
    if not terms.names_jobs:
        message = "Without the run's records, only build_job and test_job can tell what passed."
        yield Reason(code=Code.JOB_AMBIGUOUS, message=message)
    twins = (jobs[0].job.name for jobs in roster.named.values() if len(jobs) > 1)
    for name in list(dict.fromkeys([*roster.ambiguous, *twins]))[:MAX_OTHER_JOBS]:
        message = (
            f"Job '{name}' does not stand alone for one cell, family and leg. Have its name tell "
            "them within 100 characters, and put each into build_job or test_job."
        )
        yield Reason(code=Code.JOB_AMBIGUOUS, message=message)


def _run_reasons(terms: Terms, facts: RunFacts, roster: Roster) -> Iterator[Reason]:
    if facts.jobs_missing:
        message = f"The job list lacks {facts.jobs_missing} of the run's jobs. Read every page."
        yield Reason(code=Code.PARTIAL_JOBS, message=message)
    if not roster.cells and (not facts.finished or facts.awaits_artifacts):
        code = Code.UNSETTLED if facts.finished else Code.BUILD_PENDING
        yield Reason(code=code, message="No build has been seen yet.", blocks=False)
    elif not roster.cells:
        message = f"No build {in_run(facts)} left a manifest, or matches build_job."
        if roster.excluded:
            message = f"The policy excludes every cell {in_run(facts)}, so nothing is released."
        yield Reason(code=Code.NO_CELLS, message=message)
    elif not facts.finished and all(job.run_attempt < facts.attempt for job in facts.jobs):
        message = f"Attempt {facts.attempt} has listed no jobs yet."
        yield Reason(code=Code.ATTEMPT_PENDING, message=message, blocks=False)
    latest = {job.conclusion for job in facts.latest_jobs}
    if facts.conclusion not in (None, *GREEN) and latest <= GREEN:
        message = (
            f"The run ended as '{facts.conclusion}', and no job says why. A job may never have "
            "begun, as with an empty matrix. See the run's page."
        )
        yield Reason(code=Code.JOB_FAILED, message=message)
    channel = terms.channel
    whole = terms.workflow.fan_out and channel.scope == "run"
    if whole and channel.release and not (channel.refs or terms.ref):
        message = (
            "The channel lists no `refs`, so nothing says that this run is whole. "
            'List them, set scope = "cell", or set ship_tags if a tag starts each run.'
        )
        yield Reason(code=Code.REFS_NOT_LISTED, message=message)
