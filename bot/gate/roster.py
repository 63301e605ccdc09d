"""Sorting a run's jobs into cells, builds and tests."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bot.gate.facts import Job, RunFacts
from bot.gate.names import NameMatch
from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.policy.legs import Leg, leg_of, values_of
from bot.policy.plan import PlannedCell, plan_cells
from bot.policy.refs import matrix_order

Slot = tuple[Cell, str | None]
"""A cell and a family. A build of all families has none."""


@dataclass
class Roster:
    by_name: dict[str, list[Job]] = field(default_factory=lambda: defaultdict(list))
    cells: list[Cell] = field(default_factory=list)
    excluded: set[Cell] = field(default_factory=set)
    """Cells that the run holds, and the policy excludes. They neither ship nor block."""
    builds: dict[Slot, list[Job]] = field(default_factory=lambda: defaultdict(list))
    tests: dict[Slot, dict[Leg, list[Job]]] = field(default_factory=lambda: defaultdict(dict))
    ambiguous: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    uncounted: list[Job] = field(default_factory=list)
    """The `latest` execution of each of `others` that is no further leg or sibling's job."""
    tested: dict[Cell, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The families that test jobs name."""


def sort_jobs(terms: Terms, facts: RunFacts) -> Roster:
    roster = Roster()
    by_name = roster.by_name
    for job in facts.jobs:
        by_name[job.name].append(job)
    readings = {name: (terms.read_build_job(name), terms.read_test_job(name)) for name in by_name}
    known = _known_values(terms, facts, (r for pair in readings.values() for r in pair if r))
    axes, keys = list(terms.axes), list(values_of(terms.workflow.test_matrix))
    for name, (build, test) in readings.items():
        reading = build or test
        if reading is None:
            roster.others.append(name)
        elif (build and test) or not (
            values := _values(reading, known, axes + keys if test else axes)
        ):
            roster.ambiguous.append(name)
        elif build:
            roster.builds[_slot(terms, values)] += by_name[name]
        else:
            leg = leg_of({key: values[key] for key in keys})
            roster.tests[_slot(terms, values)].setdefault(leg, []).extend(by_name[name])
    named = {cell for cell, _ in (*roster.builds, *roster.tests)}
    roster.excluded = {cell for cell in named - set(terms.cells) if terms.excludes(cell)}
    roster.cells = _cells(terms, named - roster.excluded)
    # Shard 2 of a pattern that spells out shard 1 is a further leg, known by its name.
    for name in roster.others:
        if terms.is_of_sibling(name):
            continue
        reading = terms.read_further_leg(name)
        if reading and (values := _values(reading, known, axes)):
            roster.tests[_slot(terms, values)][leg_of({"job": f"'{name}'"})] = by_name[name]
        else:
            roster.uncounted.append(latest(by_name[name]))
    for cell, family in roster.tests:
        roster.tested[cell].append(family or "")
    return roster


def _known_values(
    terms: Terms, facts: RunFacts, readings: Iterable[NameMatch]
) -> dict[str, Collection[str]]:
    """What a placeholder can stand for where a name leaves it out or cuts it short."""
    manifests = [each.manifest for each in facts.artifacts or () if each.manifest]
    staged = [Cell.of(each).values for each in manifests]
    named = [*(cell.values for cell in terms.cells), *(each.whole for each in readings)]

    def among(rows: Iterable[Mapping[str, str]], axis: str) -> set[str]:
        return {row[axis] for row in rows if row.get(axis)}

    refs = among(named, "ref")
    refs |= {terms.ref} if terms.ref else set() if terms.cells else among(staged, "ref")
    refs = refs or set(() if terms.channel.sources else terms.channel.refs)
    known: dict[str, Collection[str]] = {"ref": refs, "family": terms.policy.families}
    # An axis that job names leave out has one value, which exclusions may have left it.
    planned = [each.cell.values for each in _planned(terms, refs)]
    staged = [each for each in staged if each["platform"] in terms.workflow.platforms]
    whole = terms.workflow.fan_out and not terms.partial
    for axis, values in {"python": terms.channel.python, **terms.axes}.items():
        found = among([*named, *planned] if whole else named, axis)
        known[axis] = found or among(staged, axis) or among(planned, axis) or values
    return known | values_of(terms.workflow.test_matrix)


def _values(
    reading: NameMatch, known: dict[str, Collection[str]], more: Sequence[str]
) -> dict[str, str] | None:
    """A name's values, with those that it leaves out or cuts short. None if several would fit."""
    values = dict(reading.whole)
    for key in ("python", "ref", "family", *more):
        if key not in values and (key != "family" or key in reading.starts):
            start = reading.starts.get(key, "")
            candidates = [value for value in known[key] if value.startswith(start)]
            if len(candidates) != 1:
                return None
            values[key] = candidates[0]
    return values


def _slot(terms: Terms, values: dict[str, str]) -> Slot:
    return terms.cell(values["python"], values["ref"], values), values.get("family")


def _cells(terms: Terms, named: set[Cell]) -> list[Cell]:
    cells = named | set(terms.cells)
    if terms.workflow.fan_out and not terms.partial:
        refs = {cell.ref for cell in cells}
        if terms.ref:
            refs.add(terms.ref)
        elif terms.channel.scope == "run":
            refs.update(terms.channel.refs)
        cells.update(each.cell for each in _planned(terms, refs))
    return sorted(cells, key=matrix_order)


def _planned(terms: Terms, refs: Iterable[str]) -> list[PlannedCell]:
    return plan_cells(terms.policy, terms.channel, terms.workflow.all_platforms, refs)


def executions(jobs: Sequence[Job]) -> tuple[Job, ...] | None:
    """Each time that one slot's job ran, oldest first. None if two jobs claim the slot.

    A job that was carried over into a later attempt keeps its times, and counts once. An
    incidental execution is left out, so the failure before it stands.
    """
    if len({job.run_attempt for job in jobs}) < len(jobs):
        return None
    found: list[Job] = []
    for job in sorted(jobs, key=lambda job: job.run_attempt):
        if not (found and (job.incidental or _is_copy(job, found[-1]))):
            found.append(job)
    return tuple(found)


def latest(jobs: Sequence[Job]) -> Job:
    """The last time that a job ran, or is to run. A skip or a want of runners hides no result.

    Of two jobs that claim one attempt, it is one that did not succeed.
    """
    history = executions(jobs) or jobs
    return max(history, key=lambda job: (not job.never_ran, job.run_attempt, not job.succeeded))


def _is_copy(job: Job, earlier: Job) -> bool:
    fields = ("name", "status", "conclusion", "started_at", "completed_at", "steps")
    return job.done and all(getattr(job, name) == getattr(earlier, name) for name in fields)
