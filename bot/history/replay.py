"""Judges past runs with the gate, to show what a policy would have shipped."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby

from bot.gate.judge import judge
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, Verdict
from bot.history.recorded import RecordedRun
from bot.history.restore import restored_facts, with_job_names
from bot.history.target_sets import TargetSetSearch
from bot.known_good.rules import passed_targets
from bot.policy.cell import AboutCell
from bot.policy.model import Channel, Family, Policy, bypass_of
from bot.policy.plan import excluded_families


class PassedCell(AboutCell):
    night: date
    run_id: int


class OfferedCell(PassedCell):
    families: tuple[str, ...]
    """The families whose known-good index would have offered this build."""


@dataclass
class FamilyCounts:
    """How many cells a family was required in, passed in, blocked, and blocked all by itself."""

    targets: int = 0
    passed: int = 0
    blocks: int = 0
    blocks_alone: int = 0


@dataclass
class Replay:
    """The totals from judging past runs: what would have shipped, and what blocked the rest."""

    runs: int = 0
    cells: int = 0
    passed: list[PassedCell] = field(default_factory=list)
    known_good: list[OfferedCell] = field(default_factory=list)
    families: dict[str, FamilyCounts] = field(default_factory=lambda: defaultdict(FamilyCounts))
    other_blockers: Counter[str] = field(default_factory=Counter)
    """How many cells each reason code blocked, for reasons that are not about one family."""
    search: TargetSetSearch = field(default_factory=TargetSetSearch)

    @property
    def ranking(self) -> list[tuple[str, FamilyCounts]]:
        return sorted(self.families.items(), key=lambda item: (-item[1].blocks, item[0]))

    def add(self, run: RecordedRun, verdict: Verdict, policy: Policy) -> None:
        """Add a run's verdict to the totals. Cells that the CSV lacks are not counted."""
        self.runs += 1
        self.search.add(verdict)
        for shipped in verdict.shipping:
            self.passed.append(PassedCell(night=run.night, run_id=run.id, **shipped.fields))
        # What the indexes would have offered, had each green test left its evidence.
        passed = passed_targets(verdict.replace(jobs_alone=False))
        allowed = (p for p in passed if p.family not in excluded_families(policy, p.cell.cell))
        for cell, targets in groupby(allowed, lambda target: target.cell.cell):
            families = tuple(sorted(target.family for target in targets))
            self.known_good.append(
                OfferedCell(night=run.night, run_id=run.id, families=families, **cell.fields)
            )
        for cell_verdict in verdict.cells:
            if cell_verdict.cell in run.cells:
                self._count(cell_verdict)

    def _count(self, cell: CellVerdict) -> None:
        self.cells += 1
        for target in cell.targets:
            if target.outcome != "bypassed":
                self.families[target.family].targets += 1
                self.families[target.family].passed += target.outcome == "passed"
        for family in {reason.family for reason in cell.reasons if reason.blocks and reason.family}:
            self.families[family].blocks += 1
            self.families[family].blocks_alone += all(r.family == family for r in cell.reasons)
        self.other_blockers.update({r.code for r in cell.reasons if r.blocks and not r.family})


def recorded_families(runs: Sequence[RecordedRun]) -> set[str]:
    return {family for run in runs for job in run.jobs for family in job.families}


def replay(
    runs: Sequence[RecordedRun],
    policy: Policy,
    channel: Channel,
    targets: Collection[str] | None = None,
) -> Replay:
    """Judge recorded runs by their job results, and total what would have shipped.

    With `targets`, only those families must pass their tests.
    """
    everyone = recorded_families(runs) | set(policy.families)
    dropped = set() if targets is None else everyone - set(targets)
    policy = _with_bypasses(policy, dropped)
    result = Replay()
    for run in runs:
        workflow = policy.workflows[run.workflow]
        terms = with_job_names(Terms(policy, channel, workflow, tuple(run.cells), day=run.night))
        result.add(run, judge(terms, restored_facts(run, terms, dropped)), policy)
    return result


def _with_bypasses(policy: Policy, names: Collection[str]) -> Policy:
    families, bypass = dict(policy.families), list(policy.bypass)
    for name in names:
        platforms = families[name].runners if name in families else ()
        families[name] = Family(
            runners=dict.fromkeys(platforms, ""), bypass_tests_for_releases=True
        )
        bypass += bypass_of(name, families[name])
    return policy.replace(families=families, bypass=tuple(bypass))
