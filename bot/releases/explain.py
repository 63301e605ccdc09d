"""Describing a receipt in plain words, for `wheelgate why`."""

from collections.abc import Iterator, Sequence

from bot.markdown import plain
from bot.policy.cell import Cell
from bot.releases.model import PROMOTION_STATES, PromotionState
from bot.wheels.receipt import (
    CellRecord,
    EarlierRelease,
    Receipt,
    ReleasedFile,
    SuiteRecord,
    TargetRecord,
)
from bot.wheels.search import key_of, matching
from bot.wheels.upload import ONLY_FAMILY
from bot.wheels.yanks import YankRecord
from bot.words import count, moment


def explain(receipt: Receipt, query: str, yanks: Sequence[YankRecord], *, finished: bool) -> str:
    """Describe a receipt, with the cells and files that match a search."""
    title, verb = f"Receipt {receipt.id}", "Let out"
    if not finished:
        state: PromotionState = "yanked" if yanks and yanks[-1].yanked else "publishing"
        title, verb = f"Promotion {receipt.id}, {PROMOTION_STATES[state]}", "Begun"
    lines = [
        f"{title}: {receipt.repository}, channel {receipt.channel}",
        *(line for origin in receipt.origins for line in _earlier(origin)),
        *_suite(receipt.suite, receipt.channel),
        f"{verb} by {receipt.actor} at {moment(receipt.promoted_at)}: {receipt.reason}",
        f"Run {receipt.run_url}, attempt {receipt.run_attempt}, scripts at {receipt.head_sha[:12]}",
        f"Policy {receipt.policy_sha256[:12]}",
        *(line for cell in receipt.cells for line in _cell(cell, key_of(query))),
        *(f"Retry: {retry}" for retry in receipt.retries),
        *(f"Warning: {warning}" for warning in receipt.warnings),
        *(
            f"{'Yanked' if y.yanked else 'Unyanked'} by {y.actor} at {moment(y.at)}: {y.reason}"
            for y in yanks
        ),
        *removal_notes(receipt),
    ]
    return "\n".join(plain(line, 2000) for line in lines)


def removal_notes(receipt: Receipt) -> list[str]:
    """Say what retention removed from a release. The list is empty if it removed nothing."""
    if (removal := receipt.removal) is None:
        return []
    ended = sum(cell.removed_at is not None for cell in receipt.cells)
    deleted = {file.url for file in receipt.files if file.removed_at}
    total = count(len({file.url for file in receipt.files}), "file")
    part = "" if ended == len(receipt.cells) else f" for {ended} of {len(receipt.cells)} cells"
    return [
        f"Release {receipt.id} was removed{part} at {moment(removal.at)}, after "
        f"{count(removal.release_days, 'day')} (release_days). "
        f"{'Deleted' if removal.finished else 'Being deleted'}: {len(deleted)} of its {total}."
    ]


def _earlier(release: EarlierRelease) -> Iterator[str]:
    yield from _suite(release.suite, release.channel)
    yield (
        f"Released to {release.channel} as {release.receipt_id} by {release.actor} at "
        f"{moment(release.promoted_at)}: {release.reason}"
    )


def _suite(suite: SuiteRecord | None, channel: str) -> Iterator[str]:
    if suite:
        yield f"Tested for {channel} in run {suite.run_url}, attempt {suite.run_attempt}"
        for cell in suite.cells:
            for target in cell.targets:
                yield from _target(f"{Cell.of(cell).label}, {target.family}", target)


def _cell(cell: CellRecord, key: str) -> Iterator[str]:
    if not (files := matching(key, cell.files)):
        return
    yield f"Built for {Cell.of(cell).label}, commit {cell.commit or 'unknown'}"
    if cell.rewritten_from:
        yield f"Rewritten from release {cell.rewritten_from}, whose tests ran on other bytes."
    for file in files:
        yield f"File {file.url}, SHA-256 {file.sha256}"
        yield installed_by(file, cell)
        if file.gpu_code:
            yield f"It has GPU code for {', '.join(file.gpu_code)}."
        if file.removed_at:
            yield f"It was deleted at {moment(file.removed_at)}. Its name is never used again."
        elif cell.removed_at:
            yield "It was not deleted with this release, being shared, pinned or another tool's."
        if file.kept:
            yield "This run did not test these bytes: the release kept its earlier file."
    for target in cell.targets:
        yield from _target(target.family, target)


def _target(title: str, target: TargetRecord) -> Iterator[str]:
    yield f"- {title}: {tested(target)}"
    yield from observations(target)
    for known in target.known_failures:
        yield f"Known to fail until {known.until}, see {known.issue}"
        yield from (f"* {test}" for test in known.tests)


def observations(target: TargetRecord) -> list[str]:
    """Describe a target's bypass, GPUs and imported packages, and any gap in its evidence."""
    sentences = []
    if target.bypass_reason or target.bypass_until:
        until = f" until {target.bypass_until}" if target.bypass_until else ""
        reason = f": {target.bypass_reason}" if target.bypass_reason else "."
        sentences.append(f"Bypassed{until}{reason}")
    if target.gpus:
        sentences.append(f"Its runner showed {', '.join(target.gpus)}.")
    if target.imported:
        sentences.append(f"Its tests imported the installed {', '.join(target.imported)}.")
    if target.tests is not None and not target.wrapped:
        which = "Some of its tests" if target.imported else "Its tests"
        sentences.append(
            f"{which} ran without `wheelgate test`, so no evidence shows their exit status, or "
            "that they imported the install and not a checkout."
        )
    return sentences


def installed_by(file: ReleasedFile, cell: CellRecord) -> str:
    """Say which families' tests installed a file, according to their evidence."""
    if is_untested(cell):
        return "Nothing was tested in this cell: it shipped under a bypass."
    if file.installed_by is None:
        return "No evidence on record says which tests installed it."
    silent = [t.family for t in cell.targets if t.outcome == "passed" and t.tests is None]
    unknown = f" {', '.join(silent)} left no evidence." if silent else ""
    if file.installed_by == (ONLY_FAMILY,):
        return "Installed by the tests."
    if file.installed_by:
        return f"Installed by the tests of {', '.join(file.installed_by)}.{unknown}"
    return f"No evidence shows it installed.{unknown}" if silent else "No test installed it."


def is_untested(cell: CellRecord) -> bool:
    return all(target.outcome == "bypassed" and target.tests is None for target in cell.targets)


def tested(target: TargetRecord) -> str:
    """Sum up a target's result, such as `passed, 120 tests, on runner-1`."""
    if target.outcome == "bypassed":
        ran = sum(job.conclusion == "success" for leg in target.legs for job in leg.executions[-1:])
        return f"bypassed, {f'{ran} of {len(target.legs)} legs passed' if ran else 'not tested'}"
    parts = ["passed"]
    if target.tests is not None:
        parts.append(count(target.tests, "test"))
    if known := sum(len(known.tests) for known in target.known_failures):
        parts.append(count(known, "known failure"))
    if target.flaky:
        parts.append(f"{len(target.flaky)} flaky")
    if len(target.legs) > 1:
        parts.append(f"in {len(target.legs)} legs")
    elif runner := next((job.runner for job in reversed(target.executions)), None):
        parts.append(f"on {runner}")
    if len(target.executions) > 1:
        parts.append(f"on try {len(target.executions)}")
    return ", ".join(parts)
