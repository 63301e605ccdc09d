"""The gate. The server, `wheelgate verdict` and `wheelgate replay` all call `judge`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bot.gate.artifacts import Artifacts
from bot.gate.cell_judge import CellJudge
from bot.gate.facts import RunFacts
from bot.gate.jobs import in_run
from bot.gate.mending import mended_patterns
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Roster, latest, sort_jobs
from bot.gate.strays import Stray, Strays, unmatched_reasons
from bot.gate.terms import Terms
from bot.gate.uncounted import of_unbuilt_cells
from bot.gate.verdict import CellVerdict, Verdict
from bot.policy.cell import Cell

MAX_OTHER_JOBS = 30


def judge(terms: Terms, facts: RunFacts) -> Verdict:
    """The verdict on a run. A cell passes if, and only if, no reason stands against it."""
    roster = sort_jobs(terms, facts)
    artifacts = Artifacts(terms, facts, roster)
    strays = Strays(terms, facts, roster, artifacts)
    unmatched: dict[Cell, list[Stray]] = defaultdict(list)
    for stray in strays.unmatched():
        unmatched[stray.cell].append(stray)
    of_cells = {cell: unmatched.pop(cell, []) for cell in roster.cells}
    reasons = list(_run_reasons(terms, facts, roster))
    reasons += unmatched_reasons([stray for rest in unmatched.values() for stray in rest])
    reasons += strays.unclaimed_unreadable()
    if terms.channel.scope == "cell":  # Otherwise the missing build holds the whole run.
        reasons += of_unbuilt_cells(facts, roster, artifacts)
    judges = (CellJudge(terms, facts, roster, artifacts, strays, cell) for cell in roster.cells)
    cells = tuple(each.judge(reasons, of_cells[each.cell]) for each in judges)
    return Verdict(
        scope=terms.channel.scope,
        cells=cells,
        reasons=tuple(reasons),
        other_jobs=tuple(roster.others[:MAX_OTHER_JOBS]),
        mended=mended_patterns(terms, roster) if facts.finished else {},
        other_failed=tuple(_other_failed(roster, cells)[:MAX_OTHER_JOBS]),
    )


def _other_failed(roster: Roster, cells: Sequence[CellVerdict]) -> list[str]:
    counted = {job.name for cell in cells for job in cell.jobs}
    return sorted(n for n in roster.by_name.keys() - counted if latest(roster.by_name[n]).failed)


def _run_reasons(terms: Terms, facts: RunFacts, roster: Roster) -> Iterator[Reason]:
    if facts.jobs_missing:
        message = f"The job list lacks {facts.jobs_missing} of the run's jobs. Read every page."
        yield Reason(code=Code.PARTIAL_JOBS, message=message)
    for name in roster.ambiguous[:MAX_OTHER_JOBS]:
        message = (
            f"Job '{name}' cannot be tied to one cell, family and leg. "
            "Have its name tell them within 100 characters, and fit build_job or test_job."
        )
        yield Reason(code=Code.JOB_AMBIGUOUS, message=message)
    if not roster.cells and roster.excluded and facts.finished:
        message = f"The policy excludes every cell {in_run(facts)}, so there is nothing to release."
        yield Reason(code=Code.NO_CELLS, message=message)
    elif not roster.cells and facts.finished:
        message = f"No job {in_run(facts)} matches build_job. Check it against the job names."
        yield Reason(code=Code.NO_CELLS, message=message)
    elif not roster.cells:
        yield Reason(code=Code.BUILD_PENDING, message="No build has started.", blocks=False)
    elif not facts.finished and all(job.run_attempt < facts.attempt for job in facts.jobs):
        message = f"Attempt {facts.attempt} has listed no jobs yet."
        yield Reason(code=Code.ATTEMPT_PENDING, message=message, blocks=False)
    channel = terms.channel
    whole = terms.workflow.fan_out and channel.scope == "run"
    if whole and channel.release and not (channel.refs or terms.ref):
        message = (
            "The channel lists no `refs`, so nothing says that this run is whole. "
            'List them, set scope = "cell", or set ship_tags if a tag starts each run.'
        )
        yield Reason(code=Code.REFS_NOT_LISTED, message=message)
