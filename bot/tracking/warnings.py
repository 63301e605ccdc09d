"""Warnings for a run's check: long queues, a stuck run, a lost build, and reused file names."""

from collections.abc import Iterator, Mapping, Sequence

from bot import words
from bot.gate.facts import Job
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.policy.cell import Cell
from bot.releases.model import LastRelease
from bot.wheels.contents import Contents
from bot.wheels.metadata import project_of
from bot.wheels.sdists import is_sdist

STAND_IN = (
    "The record of this run was lost with the database, so it is judged under today's policy, and "
    "nothing more of it ships by itself. A maintainer can promote what passes."
)
STUCK = (
    "Every job has ended, and GitHub has not ended the run, so none can be re-run. "
    "It no longer counts towards max_runs. If it has not passed, start a new build."
)


def long_queued(jobs: Sequence[Job], terms: Terms) -> str:
    names = words.some(f"'{job.name}'" for job in jobs)
    deadline = words.duration(terms.channel.retry.queue_minutes * 60)
    return (
        f"No runner has taken {names} within the queue deadline of {deadline}. "
        "Check that one with that label is online."
    )


def collisions(
    verdict: Verdict, terms: Terms, releases: Mapping[Cell, LastRelease]
) -> Iterator[str]:
    """Warn of staged files whose names are already released with other bytes."""
    contents = Contents(keep_released=terms.workflow.keep_released)
    for cell in verdict.cells:
        if (last := releases.get(cell.cell)) is None:
            continue
        taken = [
            file.name
            for manifest in cell.manifests
            for file in manifest.files
            if last.files.get(file.name, file.sha256) != file.sha256
            and not is_sdist(file.name)
            and not contents.keeps(project_of(file.name))
        ]
        if taken:
            yield (
                f"{cell.label} cannot ship: run {last.run_id} already released "
                f"{words.some(taken, 1)} with other bytes. Give each build a version of its own, "
                "with the date or the commit in it."
            )
