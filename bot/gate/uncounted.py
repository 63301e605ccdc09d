"""Jobs that the policy does not name, and that may yet tell of a target.

Each counts as it last ran: an attempt in which it was skipped or got no runner hides no failure.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.gate.artifacts import Artifacts
from bot.gate.evidence import leg_flaws
from bot.gate.facts import Job, RunFacts
from bot.gate.jobs import step_faults, unless_succeeded
from bot.gate.reasons import Code, Reason
from bot.gate.roster import Roster, latest
from bot.gate.strays import Strays
from bot.gate.terms import Terms
from bot.gate.verdict import Target
from bot.policy.cell import Cell
from bot.policy.legs import Leg
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest


@dataclass(frozen=True)
class UncountedJobs:
    terms: Terms
    facts: RunFacts
    roster: Roster
    artifacts: Artifacts
    strays: Strays
    cell: Cell
    manifests: Sequence[Manifest]

    def reasons(self, targets: Sequence[Target]) -> Iterator[Reason]:
        """For a cell whose manifests are known, and so all its targets."""
        jobs = [job for job in self.roster.uncounted if not job.succeeded and self._is_of_cell(job)]
        for target in targets if jobs else ():
            yield from self._about(target, jobs)
        families = {target.family for target in targets}
        for family in self.roster.tested[self.cell]:
            if family not in families and not self.terms.leaves_out(self.cell, family, families):
                yield from self._of_other_family(family)

    def _about(self, target: Target, jobs: Sequence[Job]) -> Iterator[Reason]:
        family, bypassed = target.family, target.outcome == "bypassed"
        known = self.terms.policy.families.get(family)
        names = (family, *(known.devices if known else ()))
        naming = [job for job in jobs if any(_holds(job.name, name) for name in names)]
        # With a runner and no job, any failure may be the test under another name, or its cause.
        absent = self.terms.is_tested(self.cell, family) and not all(leg.job for leg in target.legs)
        suspects = (jobs if absent else naming) if bypassed else []
        failed = [job for job in suspects if self._has_failed(job)]
        if job := next((job for job in failed if job.done or self.facts.finished), None):
            message = (
                f"{family} has a bypass, which covers only a missing runner, and job '{job.name}' "
                "failed. If that tests the wheels, name it with test_job. Otherwise mend it."
            )
            yield Reason(code=Code.BYPASS_DOUBTED, message=message, family=family)
        # Only its evidence, or the end of a bypass, could block. Otherwise nothing waits for it.
        may_block = not self.facts.finished and (bypassed or target.tests is not None)
        if may_block and (job := next((job for job in (*naming, *failed) if not job.done), None)):
            why = "By its name, it" if job in naming else "It failed before, and"
            message = f"Job '{job.name}' has not ended. {why} may test {family}."
            yield Reason(code=Code.OTHER_JOB_RUNNING, message=message, family=family, blocks=False)

    def _has_failed(self, job: Job) -> bool:
        """True if a job failed, the last time that it ran to an end."""
        ended = [each for each in self.roster.by_name[job.name] if each.done]
        return bool(ended) and (last := latest(ended)).failed and not last.never_ran

    def _of_other_family(self, family: str) -> Iterator[Reason]:
        """A job that fits `test_job` tests this cell's wheels, whatever it calls the family."""
        advice = f"{family} is no target: check the name, and --families of `wheelgate stage`."
        for leg, jobs in self.roster.tests[self.cell, family].items():
            if (job := latest(jobs)).never_ran:
                continue
            fault = unless_succeeded(job, self.facts, "test", f"Job '{job.name}'", None)
            # With a build for each family, nothing says which of them the job has tested.
            flaws = (self._flaws(family, leg, job, each) for each in self.manifests)
            for reason in fault[1] if fault else min(flaws, key=len):
                message = f"{reason.message} {advice}" if reason.blocks else reason.message
                yield reason.replace(message=message, family=None)

    def _flaws(self, family: str, leg: Leg, job: Job, manifest: Manifest) -> list[Reason]:
        """What stands against a green job, by the rules for a leg that the policy does not name."""
        slot = self.cell, family
        reasons = step_faults(job, self.terms.workflow.test_steps, family, must_run=False)
        found = self.artifacts.evidence(slot, leg, job)
        found = found or self.strays.masked_failure(
            slot, leg, self.roster.tests[slot][leg], manifest
        )
        if isinstance(found, Evidence):
            flaws = leg_flaws(self.terms, found, manifest, job)
            return reasons + [Reason(code=code, message=message) for code, message in flaws]
        return [*reasons, found] if found else reasons

    def _is_of_cell(self, job: Job) -> bool:
        """True if its name holds the values by which `test_job` tells cells apart."""
        pattern, values = self.terms.workflow.test_job, self.cell.values
        if not self.terms.workflow.fan_out:
            return True
        keys = (key for key in ("python", "ref") if f"{{{key}}}" in pattern)
        # A job that names no value of a further axis may be of any.
        others = ((values.get(axis, axis), known) for axis, known in self.terms.axes.items())
        return all(_holds(job.name, values[key]) for key in keys) and not any(
            _names_another(job.name, own, known) for own, known in others
        )


def of_unbuilt_cells(facts: RunFacts, roster: Roster, artifacts: Artifacts) -> Iterator[Reason]:
    """A test job of a cell that has no build job took its wheels from another, as with abi3."""
    unbuilt = set(roster.cells) - {cell for cell, _ in roster.builds}
    if len(unbuilt) == len(roster.cells):
        return
    advice = (
        "Its cell has no build job, so it may have tested the wheels of any cell. Check build_job, "
        "or give a further Python as test_python in test_matrix."
    )
    for slot, legs in roster.tests.items():
        for leg, jobs in legs.items() if slot[0] in unbuilt else ():
            if (job := latest(jobs)).never_ran:
                continue
            labelled = artifacts.labelled.get((slot, leg), ())
            uploads = (each for each in labelled if artifacts.is_of(each, job))
            if fault := unless_succeeded(job, facts, "test", f"Job '{job.name}'", None):
                yield from (each.replace(message=f"{each.message} {advice}") for each in fault[1])
            elif any(each.evidence and each.evidence.failed for each in uploads):
                message = f"The evidence of job '{job.name}' has failed tests. {advice}"
                yield Reason(code=Code.TESTS_FAILED, message=message)


def _names_another(name: str, own: str, values: Sequence[str]) -> bool:
    return not _holds(name, own) and any(_holds(name, value) for value in values)


def _holds(name: str, word: str) -> bool:
    """True for `gfx1151` in `test-gfx1151` and `3.12` in `py3.12`, but not `3.1` in `3.12`."""
    start = "(?<![0-9.])" if word[0].isdigit() else "(?<![a-z0-9])"
    return bool(re.search(f"{start}{re.escape(word.lower())}(?![a-z0-9])", name.lower()))
