"""Deciding which follow-up runs to start after a build or a promotion, and their inputs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import get_args

from packaging.utils import canonicalize_name

from bot.builds.model import Build
from bot.gate.terms import Terms
from bot.gate.verdict import BuildResult, CellVerdict
from bot.policy.automation import FollowUp, Weekday
from bot.policy.cell import Cell
from bot.policy.faults import RECEIPT
from bot.policy.patterns import fill, placeholders
from bot.policy.refs import source_of
from bot.stars import matches_any
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import CellRecord, Receipt
from bot.words import version_placeholder

# A build writes its manifest, so these values are checked before they go into workflow inputs.
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_URL = re.compile(r"https?://[\w.:/%+~-]+", re.ASCII)


@dataclass(frozen=True)
class DueFollowUp:
    rule: FollowUp
    cells: tuple[Cell, ...]
    families: tuple[str, ...]
    identity: tuple[str, ...]
    """The values that the follow-up run's id is derived from, so that it starts only once."""
    values: dict[str, str]


def due_follow_ups(
    build: Build, terms: Terms, cell: CellVerdict, *, released: bool
) -> list[DueFollowUp]:
    rules = [
        rule
        for rule in terms.channel.follow_ups
        if rule.per == "cell"
        and (released or rule.after == "build")
        and _applies(rule, cell.cell, build.created_at)
    ]
    due = []
    for result in cell.builds:
        if result.outcome != "passed" or (terms.channel.staging and result.manifest is None):
            continue
        staged = result.manifest.location if result.manifest else build.id
        for rule in rules:
            for families in _family_groups(rule, terms, cell, result):
                period = _period(rule, build.created_at)
                identity = (rule.name, cell.label, *families, period or staged)
                values = _values(build, terms, cell, result, families, rule)
                due.append(DueFollowUp(rule, (cell.cell,), families, identity, values))
    return due


def due_for_promotion(build: Build, terms: Terms, receipt: Receipt) -> list[DueFollowUp]:
    """List a promotion's follow-ups: one for each rule that matches any of its cells."""
    due, cells = [], tuple(map(Cell.of, receipt.cells))
    for rule in (rule for rule in terms.channel.follow_ups if rule.per == "promotion"):
        families = tuple(
            dict.fromkeys(
                target.family
                for cell, record in zip(cells, receipt.cells, strict=True)
                if _applies(rule, cell, receipt.promoted_at)
                for target in record.targets
                if (not rule.families or target.family in rule.families)
                and (not rule.only_bypassed or target.outcome == "bypassed")
            )
        )
        if families:
            identity = (rule.name, _period(rule, receipt.promoted_at) or receipt.id)
            by_cell = (set(_released_values(build, terms, cell).items()) for cell in receipt.cells)
            values = dict(set.intersection(*by_cell))
            values |= {"families": ";".join(families), "run_id": str(receipt.run_id)}
            due.append(DueFollowUp(rule, cells, families, identity, values | {RECEIPT: receipt.id}))
    return due


def _applies(rule: FollowUp, cell: Cell, at: datetime) -> bool:
    return (
        (not rule.python or cell.python in rule.python)
        and (not rule.refs or matches_any(rule.refs, cell.ref))
        and (not rule.platforms or cell.platform in rule.platforms)
        and (not rule.weekdays or get_args(Weekday)[at.astimezone(UTC).weekday()] in rule.weekdays)
    )


def _period(rule: FollowUp, at: datetime) -> str | None:
    form = {"daily": "%Y-%m-%d", "weekly": "%G-W%V"}.get(rule.cadence)
    return form and at.astimezone(UTC).strftime(form)


def _family_groups(
    rule: FollowUp, terms: Terms, cell: CellVerdict, result: BuildResult
) -> list[tuple[str, ...]]:
    built = [target.family for target in cell.targets if result.family in (None, target.family)]
    families = tuple(
        family
        for family in (result.manifest.families if result.manifest else built)
        if (not rule.families or family in rule.families)
        and (not rule.only_bypassed or _ships_untested(terms, cell.cell, family))
    )
    used = {name for template in rule.inputs.values() for name in placeholders(template)}
    if used & {"family", "runner"}:
        return [(family,) for family in families]
    return [families] if families else []


def _ships_untested(terms: Terms, cell: Cell, family: str) -> bool:
    return bool(terms.bypass(cell, family)) and not terms.is_tested(cell, family)


def _values(
    build: Build,
    terms: Terms,
    cell: CellVerdict,
    result: BuildResult,
    families: Sequence[str],
    rule: FollowUp,
) -> dict[str, str]:
    """Map each placeholder of a follow-up's inputs to its value, leaving out unknown ones."""
    manifest, family = result.manifest, families[0]
    known = terms.policy.families.get(family)
    commit, index = (manifest.commit, manifest.index_url) if manifest else (None, None)
    if rule.after == "promotion":
        index = fill(terms.channel.release_url or "", cell.cell.values | {"family": family})
    names = [file.name for file in manifest.files] if manifest else []
    own = {
        "family": family,
        "families": ";".join(families),
        "runner": known.runners.get(cell.platform) if known else None,
        "run_id": str(build.run_id),
    }
    values = _cell_values(build, terms, cell.cell, names, commit, index) | own
    return {name: value for name, value in values.items() if value}


def _released_values(build: Build, terms: Terms, record: CellRecord) -> dict[str, str]:
    cell, names = Cell.of(record), [file.name for file in record.files]
    family = {"family": record.targets[0].family} if len(record.targets) == 1 else {}
    index = fill(terms.channel.release_url or "", cell.values | family)
    return _cell_values(build, terms, cell, names, record.commit, index)


def _cell_values(
    build: Build,
    terms: Terms,
    cell: Cell,
    files: Iterable[str],
    commit: str | None,
    index: str | None,
) -> dict[str, str]:
    channel = terms.channel
    source = source_of(terms.policy, channel, cell.ref)
    values = {
        **{k: v for k, v in terms.policy.variables_of(channel).items() if isinstance(v, str)},
        **build.request.variables,
        **dict(_versions(terms, files)),
        **cell.values,
        "channel": build.channel,
        "sha": commit if commit and _COMMIT.fullmatch(commit) else build.request.source_sha,
        "source_repository": source.repository if source else None,
        "index_url": index if index and _URL.fullmatch(index) else None,
    }
    return {name: value for name, value in values.items() if value}


def _versions(terms: Terms, files: Iterable[str]) -> Iterator[tuple[str, str]]:
    wheels = {str(w.project): str(w.version) for name in files if (w := parse_name(name))}
    for number, package in enumerate(terms.workflow.packages):
        if version := wheels.get(canonicalize_name(package)):
            yield version_placeholder(package), version
            if number == 0:
                yield "version", version


def inputs_of(due: DueFollowUp, build_id: str) -> tuple[dict[str, str], str | None]:
    """Fill a follow-up's inputs. Also returns an error message if a placeholder has no value."""
    values = due.values | {"id": build_id}
    lack = "this build has no" if due.rule.per == "cell" else "this promotion has no single"
    inputs = {key: fill(template, values) for key, template in due.rule.inputs.items()}
    for key, template in due.rule.inputs.items():
        for name in placeholders(template):
            if name not in values:
                return inputs, (
                    f"Follow-up {due.rule.name} was not started: its input {key} needs {{{name}}}, "
                    f"which {lack} value for."
                )
    return inputs, None
