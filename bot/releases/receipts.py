"""Building a promotion's id and receipt from the gate's verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256

from bot.builds.model import Build
from bot.gate.facts import Job, Run
from bot.gate.known_failures import TargetEntries, names_in
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, Target
from bot.policy.cell import Cell
from bot.releases.model import Decision
from bot.wheels.receipt import CellRecord, Execution, LegRecord, Receipt, ReleasedFile, TargetRecord


def promotion_id(run_id: int, cells: Sequence[CellVerdict]) -> str:
    """Derive an id from the run and its staged files. A rebuild changes it; a retest does not."""
    manifests = (manifest for cell in cells for manifest in cell.manifests)
    files = (f"{m.folder_of(f)}{f.name} {f.sha256}\n" for m in manifests for f in m.files)
    return f"{run_id}-{sha256(''.join(sorted(files)).encode()).hexdigest()[:8]}"


def has_files(receipt: Receipt, cell: CellVerdict) -> bool:
    """Tell if a receipt covers all of a cell's staged files.

    Comparing promotion ids is not enough, since an id also depends on how the policy groups cells.
    """
    released = [f for record in receipt.cells if Cell.of(record) == cell.cell for f in record.files]
    hashes, kept = {f.sha256 for f in released}, {f.name for f in released if f.kept}
    staged = (file for manifest in cell.manifests for file in manifest.files)
    return all(file.sha256 in hashes or file.name in kept for file in staged)


def is_released(cells: Sequence[CellVerdict], receipts: Sequence[Receipt]) -> bool:
    """Tell if these cells' files are all in `receipts` already, as after a change of `scope`."""
    return all(any(has_files(receipt, cell) for receipt in receipts) for cell in cells)


def draft_receipt(
    receipt_id: str,
    build: Build,
    run: Run,
    cells: Sequence[CellVerdict],
    decision: Decision,
    current_policy: str,
    today: Terms,
) -> Receipt:
    """Create a promotion's draft receipt. It lists staged files, until publishing updates it."""
    return Receipt(
        id=receipt_id,
        build_id=build.id,
        repository=build.repository,
        channel=build.channel,
        workflow=build.file,
        run_id=run.id,
        run_url=run.url,
        run_attempt=run.attempt,
        head_sha=run.head_sha,
        policy_sha256=build.policy_sha256,
        current_policy_sha256=current_policy,
        actor=decision.actor,
        reason=decision.reason,
        promoted_at=decision.at,
        cells=tuple(cell_record(cell, today) for cell in cells),
        retries=build.retries,
    )


def cell_record(cell: CellVerdict, terms: Terms) -> CellRecord:
    commits = dict.fromkeys(manifest.commit for manifest in cell.manifests if manifest.commit)
    sources: dict[str, list[str]] = defaultdict(list)
    for manifest in cell.manifests:
        for name, sha in manifest.sources.items():
            sources[name].append(sha)
    return CellRecord(
        **cell.cell.fields,
        commit=" ".join(commits) or None,
        sources={name: " ".join(dict.fromkeys(shas)) for name, shas in sources.items()},
        builds=_executions(job for build in cell.builds for job in build.executions),
        targets=tuple(_target(cell.cell, target, terms) for target in cell.targets),
        files=tuple(_files(cell)),
    )


def _files(cell: CellVerdict) -> Iterator[ReleasedFile]:
    """Yield a receipt entry for each staged file, with the families whose tests installed it.

    Files are told apart by hash too, since per-family builds may give different files one name.
    """
    staged = [(manifest, file) for manifest in cell.manifests for file in manifest.files]
    proofs = {t.family: t.installed for t in cell.targets if t.installed is not None}
    by: dict[tuple[str, str], list[str]] = defaultdict(list)
    for manifest, file in staged:
        families = (name for name in manifest.families if file.name in proofs.get(name, ()))
        by[file.name, file.sha256] += families
    for manifest, file in staged:
        yield ReleasedFile(
            name=file.name,
            url=manifest.folder_of(file) + file.name,
            size=file.size,
            sha256=file.sha256,
            content_sha256=file.content_sha256,
            installed_by=tuple(by[file.name, file.sha256]) if proofs else None,
        )


def _target(cell: Cell, target: Target, terms: Terms) -> TargetRecord:
    assert target.outcome in ("passed", "bypassed")
    bypass = terms.bypass(cell, target.family) if target.outcome == "bypassed" else None
    ran = [leg for leg in target.legs if leg.outcome != "bypassed"]
    gpus = (gpu for leg in ran for gpu in Counter(leg.gpus).items())
    known = names_in(target.known_failures)
    return TargetRecord(
        family=target.family,
        outcome=target.outcome,
        executions=_executions(target.executions),
        tests=target.tests,
        legs=tuple(
            LegRecord(axes=leg.axes, executions=_executions(leg.executions), tests=leg.tests)
            for leg in target.legs
            if any(other.axes for other in target.legs)
        ),
        flaky=tuple(dict.fromkeys(test.name for leg in target.legs for test in leg.flaky)),
        known_failures=TargetEntries(terms.policy, terms.day, cell, target.family).listed(known),
        wrapped=bool(ran) and all(leg.wrapped for leg in ran),
        imported=tuple(sorted({project for leg in ran for project in leg.imported})),
        gpus=tuple(dict.fromkeys(f"{n} x {name}" if n > 1 else name for name, n in gpus)),
        bypass_reason=(bypass.reason or None) if bypass else None,
        bypass_until=bypass.until if bypass else None,
    )


def _executions(jobs: Iterable[Job]) -> tuple[Execution, ...]:
    return tuple(
        Execution(
            attempt=job.run_attempt,
            conclusion=job.conclusion,
            url=job.html_url or "",
            runner=job.runner_name,
        )
        for job in jobs
    )
