"""Finding cells that can never pass under a policy, even if every job succeeds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from bot import words
from bot.policy.model import Policy
from bot.policy.plan import PlannedCell, plan_cells, workflows_of
from bot.policy.refs import sample_refs


class DeadEnd(NamedTuple):
    """The cells of a channel that one mistake in the policy always blocks, with the remedy."""

    channel: str
    labels: tuple[str, ...]
    fault: str
    remedy: str

    @property
    def message(self) -> str:
        cells = words.count(len(self.labels), "cell")
        return f"{cells} can never pass, since {self.fault}: {words.some(self.labels)}."


def dead_ends(policy: Policy, name: str, day: date, refs: Sequence[str] = ()) -> list[DeadEnd]:
    """Find a channel's cells that are blocked on `day` even if every job passes.

    Without `refs`, it checks each ref that the channel, an exclusion or a bypass names, and each
    source's pattern as if that were one ref.
    """
    channel, found = policy.channels[name], defaultdict[tuple[str, str], list[str]](list)
    if channel.takes_from:
        return []
    rule_refs = [ref for rule in (*policy.exclude, *policy.bypass) for ref in rule.refs]
    for workflow in workflows_of(policy, channel).values():
        for ref in refs or dict.fromkeys(sample_refs(policy, channel, rule_refs).values()):
            cells = plan_cells(policy, channel, workflow.platforms, [ref])
            tests_others = workflow.fan_out and any(cell.tested for cell in cells)
            for cell in cells:
                for fault in _faults(policy, cell, day, tests_others=tests_others):
                    found[fault].append(cell.label)
    return [DeadEnd(name, tuple(labels), *fault) for fault, labels in found.items()]


def _faults(
    policy: Policy, cell: PlannedCell, day: date, *, tests_others: bool
) -> Iterator[tuple[str, str]]:
    """Yield each reason why a cell can never pass, with its remedy."""
    in_force = []
    for family in (name for name in cell.families if name not in cell.tested):
        bypasses = list(policy.bypasses_of(cell.cell, family))
        if bypass := next((rule for rule in bypasses if rule.holds_on(day)), None):
            in_force.append(bypass)
        elif ends := [rule.until for rule in bypasses if rule.until]:
            yield f"the bypass of {family} ended on {max(ends)}", "Test it, or extend `until`."
        else:
            remedy = "Give it a runner and test it, exclude it, or give it a bypass."
            yield f"{family} is built, and has neither a test nor a bypass", remedy
    if len(in_force) < len(cell.families):
        return
    if not all(rule.covers_cells for rule in in_force):
        yield (
            "nothing is tested and bypass_tests_for_releases never covers a whole cell",
            "Test one family, or cover them all by [[bypass]].",
        )
    elif not tests_others:
        yield (
            "[[bypass]] needs a tested cell of the same ref in the same run",
            "Build tested and bypassed cells in one workflow with fan_out = true.",
        )
