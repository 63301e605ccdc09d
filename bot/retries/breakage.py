"""Finding the build in which a target began to fail, and what changed since its last pass.

A build is good if every leg passed, and bad if one failed or timed out. Failed builds, lost
runners, pull requests and builds that a command varied count as neither.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from bot import words
from bot.policy.cell import Cell
from bot.policy.legs import leg_label
from bot.retries.model import Breakage, Diagnosis, PastBuild, TestList
from bot.retries.outcomes import JobOutcome, RunOutcomes
from bot.retries.provenance import Provenance, changes, unknowns

TargetKey = tuple[Cell, str]
KEPT_PASSES = 2
"""How many passing runs to keep per target. A re-run may still turn the latest into a failure."""
NAMED_TESTS = 10


@dataclass(frozen=True)
class Result:
    """One target's result in one run: good if it passed, bad if the code under test failed."""

    run: RunOutcomes
    legs: tuple[JobOutcome, ...]
    """All the legs if the target is good, or the legs with real failures if it is bad."""
    build: JobOutcome | None

    @property
    def is_good(self) -> bool:
        return self.legs[0].ending == "passed"

    @property
    def provenance(self) -> Provenance | None:
        return self.build.provenance if self.build else None

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(name for leg in self.legs for name in leg.tests))

    @property
    def known(self) -> set[str]:
        return {name for leg in self.legs for name in leg.known}

    @property
    def names_all_tests(self) -> bool:
        return all(leg.tests and leg.unlisted == 0 for leg in self.legs)


def results(run: RunOutcomes) -> dict[TargetKey, Result]:
    """Return the result of each target in a run, leaving out infrastructure failures."""
    builds = {(job.cell, job.family): job for job in run.jobs if job.is_build}
    found = {}
    for (cell, family), legs in run.targets.items():
        bad = [leg for leg in legs if leg.ending == "real" and leg.decisive]
        if bad or all(leg.ending == "passed" and leg.decisive for leg in legs):
            build = builds.get((cell, family)) or builds.get((cell, None))
            found[cell, family] = Result(run, tuple(bad or legs), build)
    return found


def _by_target(runs: Iterable[RunOutcomes]) -> dict[TargetKey, list[Result]]:
    """Collect each target's results, oldest first."""
    found: dict[TargetKey, list[Result]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.order):
        for key, result in results(run).items():
            found[key].append(result)
    return found


def trimmed(runs: Iterable[RunOutcomes]) -> tuple[RunOutcomes, ...]:
    """Trim a run history to each target's last few passes, and the result that followed each."""
    kept: dict[int, tuple[RunOutcomes, dict[int, JobOutcome]]] = {}
    for series in _by_target(runs).values():
        passes = [number for number, result in enumerate(series) if result.is_good]
        for result in chain(*(series[start : start + 2] for start in passes[-KEPT_PASSES:])):
            _, jobs = kept.setdefault(result.run.run_id, (result.run, {}))
            jobs.update((id(job), job) for job in (*result.legs, result.build) if job)
    return tuple(run.replace(jobs=tuple(jobs.values())) for run, jobs in kept.values())


def outdated(was: RunOutcomes | None, now: RunOutcomes, others: Iterable[RunOutcomes]) -> list[int]:
    """Return the ids of later runs that need new triage because this run's outcomes changed.

    `was` and `now` are this run's old and new outcomes. A later run is affected if it failed on a
    target whose result differs between them.
    """
    before = {(key, result.is_good) for key, result in results(was).items()} if was else set()
    after = {(key, result.is_good) for key, result in results(now).items()}
    changed = {key for key, _ in before ^ after}
    return [
        run.run_id
        for run in others
        if run.order > now.order
        and any(key in changed and not result.is_good for key, result in results(run).items())
    ]


def breakages(
    now: RunOutcomes, earlier: Iterable[RunOutcomes], platforms: Sequence[str], site: str
) -> dict[TargetKey, Breakage]:
    """Compare the last good and first bad build of each failing target that once passed.

    `platforms` are the workflow's, and `site` is GitHub's web address.
    """
    past = _by_target(run.on(platforms) for run in earlier)
    found = {}
    for key, result in results(now).items():
        series = [*past.get(key, ()), result]
        last = max((number for number, result in enumerate(series) if result.is_good), default=None)
        if last is None or result.is_good:
            continue
        # Nothing broke if the only failures are ones that the good build had excused.
        if not (result.names_all_tests and series[last].known.issuperset(result.tests)):
            found[key] = _breakage(series[last], series[last + 1], result, site)
    return found


def with_breakages(
    diagnoses: Iterable[Diagnosis], found: dict[TargetKey, Breakage]
) -> tuple[Diagnosis, ...]:
    """Attach each target's `Breakage` to the first of that target's diagnoses."""
    left = dict(found)
    return tuple(
        job.replace(broke=left.pop((job.cell, job.family or ""), None)) if job.cell else job
        for job in diagnoses
    )


def _breakage(good: Result, bad: Result, now: Result, site: str) -> Breakage:
    repository, before, after = now.run.repository, good.provenance, bad.provenance

    def named(result: Result) -> PastBuild:
        run, version = result.run, result.provenance and result.provenance.version
        url = f"{site}/{repository}/actions/runs/{run.run_id}"
        return PastBuild(run_id=run.run_id, at=run.at, url=url, version=version)

    unrecorded = [f"run {result.run.run_id}" for result in (good, bad) if result.provenance is None]
    lacks = [f"What went into {' and '.join(unrecorded)} was not recorded."]
    return Breakage(
        good=named(good),
        bad=named(bad),
        changes=tuple(changes(before, after, repository, site)) if before and after else (),
        unknown=tuple(unknowns(before, after) if before and after else lacks),
        tests=tuple(_test_lists(good, bad, now)),
        new_legs=_new_legs(good, bad, now),
    )


def _test_lists(good: Result, bad: Result, now: Result) -> Iterator[TestList]:
    """List the tests that began to fail after the last good build, in legs that both builds ran."""
    compared, first = {leg.leg for leg in good.legs}, set(bad.tests)

    def listed(title: str, result: Result, shown: set[str]) -> Iterator[TestList]:
        legs = [leg for leg in result.legs if leg.leg in compared]
        old = shown | good.known
        names = list(dict.fromkeys(name for leg in legs for name in leg.tests if name not in old))
        unnamed = 0 if shown else sum(leg.unlisted or 0 for leg in legs)
        if names:
            more = len(names[NAMED_TESTS:]) + unnamed
            yield TestList(title=title, names=tuple(names[:NAMED_TESTS]), more=more)

    yield from listed("New failures in the first bad build", bad, set())
    if now is not bad and bad.names_all_tests:
        yield from listed("New since then", now, first)
    elif now is not bad:
        yield from listed("Failing now, and perhaps in the first bad build", now, first)


def _new_legs(good: Result, *bad: Result) -> str:
    compared = {leg.leg for leg in good.legs}
    new = (leg.leg for result in bad for leg in result.legs if leg.leg not in compared)
    return words.some(leg_label(leg) or "the unsplit test job" for leg in new)
