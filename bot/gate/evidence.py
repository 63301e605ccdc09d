"""Whether evidence proves that the staged files passed their tests."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache

from packaging.utils import canonicalize_name

from bot import words
from bot.gate.commands import command_flaws
from bot.gate.facts import Job
from bot.gate.reasons import Code
from bot.gate.terms import Terms
from bot.policy.legs import TEST_PYTHON
from bot.policy.model import Workflow
from bot.policy.patterns import fill
from bot.stars import matches
from bot.wheels.evidence import Evidence, Installed
from bot.wheels.gpu_code import are_of_another_family
from bot.wheels.known_failures import MAX_EXCUSED
from bot.wheels.manifest import Manifest, StagedFile
from bot.wheels.metadata import project_of
from bot.wheels.sdists import is_sdist

Flaws = Iterator[tuple[Code, str]]

ROUNDING_SECONDS = 2
"""The margin by which a JUnit report may seem older than the job that wrote it."""
NEW_SECONDS = 30
"""The maximum age of a JUnit report when the job that wrote it is unknown."""
MOSTLY_SKIPPED = 0.9
"""The share of skipped tests at which a leg is blocked, unless `max_skipped` allows it."""

_AS_SKIPPED = " Known failures count as skipped."
# Each job of a run lists much the same packages.
_canonical = lru_cache(maxsize=8192)(canonicalize_name)


def tests_run(evidence: Evidence) -> int:
    return sum(max(junit.tests - junit.skipped - len(junit.known), 0) for junit in evidence.reports)


def tests_skipped(evidence: Evidence) -> int:
    """Count a leg's skipped tests. Known failures are included, since they prove nothing either."""
    return sum(report.skipped + len(report.known) for report in evidence.reports)


def installed_files(evidence: Evidence, manifest: Manifest) -> list[str]:
    """The names of the staged files that a job is proven to have installed."""
    pairs = _of_staged_projects(evidence, manifest)
    proven = {file.name for package, staged in pairs for file in staged if _is_file(package, file)}
    return [file.name for file in manifest.files if file.name in proven]


def imported_projects(evidence: Evidence, installed: Iterable[str]) -> tuple[str, ...]:
    """Return the projects of the `installed` wheels that the evidence shows tests imported."""
    imported = {name for command in evidence.commands for name in command.imported}
    return tuple(sorted(imported.intersection(map(project_of, installed))))


def _of_staged_projects(
    evidence: Evidence, manifest: Manifest
) -> list[tuple[Installed, list[StagedFile]]]:
    """Pair each installed package of a staged project with that project's staged files."""
    staged: dict[str, list[StagedFile]] = {}
    for file in manifest.testable:
        staged.setdefault(project_of(file.name), []).append(file)
    pairs = ((package, staged.get(_canonical(package.project))) for package in evidence.installed)
    return [(package, files) for package, files in pairs if files]


def _is_file(installed: Installed, file: StagedFile) -> bool:
    if (installed.filename, installed.sha256) == (file.name, file.sha256):
        return True
    return file.content_sha256 is not None and installed.content_sha256 == file.content_sha256


def leg_flaws(
    terms: Terms,
    evidence: Evidence,
    manifest: Manifest | None,
    job: Job | None,
    uploaded: datetime | None,
) -> Flaws:
    """Yield each problem in a test job's evidence. Install checks need the build's manifest."""
    present: set[str] = set()
    if manifest:
        pairs = _of_staged_projects(evidence, manifest)
        yield from _other_bytes(evidence, pairs)
        present = {str(_canonical(package.project)) for package, _ in pairs}
        yield from _not_installed(terms, evidence.family, manifest, present)
    if evidence.installs_unknown and evidence.installed:
        message = f"A call of {evidence.family} could not read what was installed. See its log."
        yield Code.NOT_INSTALLED, message
    dependencies: set[str] = set()
    if manifest and any(present.intersection(command.imported) for command in evidence.commands):
        dependencies = {name for file in manifest.files for name in file.dependencies or ()}
    for command in evidence.commands:
        yield from command_flaws(evidence.family, command, present, dependencies)
    yield from _other_python(evidence)
    yield from _other_gpu(terms, evidence)
    yield from _other_versions(evidence)
    yield from _stale_reports(evidence, job, uploaded)
    commands = {command.name for command in evidence.commands if command.exit_status}
    for report in evidence.reports:
        if report.unexcused and report.name not in commands:
            where = f"{evidence.family}'s '{report.name}'"
            yield Code.TESTS_FAILED, f"{words.count(report.unexcused, 'test')} failed in {where}."
    if len(evidence.known_failures) > MAX_EXCUSED:
        limit = f"more than the limit of {MAX_EXCUSED:,} known failures in one job"
        yield Code.TESTS_FAILED, f"{evidence.family} has {limit}. Fix or skip some."
    if all(command.exit_status == 0 for command in evidence.commands):
        yield from _tests_not_run(evidence)


def _stale_reports(evidence: Evidence, job: Job | None, uploaded: datetime | None) -> Flaws:
    """Yield a problem if a JUnit report is older than its job, and so is from an earlier job.

    If the job is unknown, the age limit is NEW_SECONDS. The report's age is compared with the job's
    running time, so the runner's clock need not agree with GitHub's.
    """
    if evidence.wrapped or (ran := job.seconds_until(uploaded) if job else NEW_SECONDS) is None:
        return
    ages = {report.name: report.age_seconds or 0 for report in evidence.reports}
    if stale := {name: age for name, age in ages.items() if age > ran + ROUNDING_SECONDS}:
        took = f"this job ran for {words.duration(ran)} before it uploaded the evidence"
        known = took if job else "the evidence names no job"
        message = (
            f"{evidence.family}'s JUnit report {_quoted(stale)} may be left from an earlier job: "
            f"it was {words.duration(min(stale.values()))} old, and {known}. Run the tests through "
            "`wheelgate test`, which counts only the reports that they write."
        )
        yield Code.REPORT_STALE, message


def _tests_not_run(evidence: Evidence) -> Flaws:
    family, missing = evidence.family, _quoted(evidence.missing_reports)
    if not evidence.reports:
        lack = f"{family} left no JUnit report" + (f" at {missing}" if missing else "")
        yield Code.NO_TESTS, f"{lack}. Check --junit."
        return
    if missing:
        message = (
            f"{family} left no JUnit report at {missing}: those tests crashed or did not start, "
            "or the path is wrong. Give a report that may be absent as --optional-junit."
        )
        yield Code.REPORT_MISSING, message
    note = _AS_SKIPPED if evidence.known_failures else ""
    if not tests_run(evidence):
        names = _quoted(report.name for report in evidence.reports)
        yield Code.NO_TESTS, f"No test ran on {family}, by its JUnit report {names}.{note}"
    elif skipped := _quoted(evidence.skipped_suites):
        message = (
            f"{family} skipped every test of the suite {skipped}. Check that the tests find the "
            "GPU. Give a suite that may be skipped whole as --optional-junit."
        )
        yield Code.NO_TESTS, message + note
    elif empty := _quoted(report.name for report in evidence.reports if report.lacks_cases):
        message = (
            f"{family}'s JUnit report {empty} holds no test. Check which tests that command "
            "selects. Give a report that may be empty as --optional-junit."
        )
        yield Code.REPORT_EMPTY, message


def _quoted(names: Iterable[str]) -> str:
    return words.some(f"'{name}'" for name in names)


def _other_bytes(evidence: Evidence, pairs: Iterable[tuple[Installed, list[StagedFile]]]) -> Flaws:
    for package, staged in pairs:
        if any(_is_file(package, file) for file in staged):
            continue
        if not package.filename and not any(file.content_sha256 for file in staged):
            message = (
                f"The manifest has no digests to hold the environment of {evidence.family} "
                "against. Upgrade wheelgate in the build job."
            )
            if all(is_sdist(file.name) for file in staged):
                message = (
                    f"Nothing shows that {evidence.family} installed the staged sdist. Have pip "
                    "install it by its address, or give `wheelgate evidence` --install-report."
                )
            yield Code.UNPROVEN, message
            return
        what = f"{package.filename} from {package.url}, whose hash is not the staged one"
        if not package.filename:
            name = f"{package.project} {package.version}"
            what = f"{name}, whose installed files are not the staged ones"
        advice = "Install this build's own wheel, by its exact version or its path."
        yield Code.WRONG_WHEEL, f"{evidence.family} tested {what}. {advice}"


def _not_installed(terms: Terms, family: str, manifest: Manifest, present: set[str]) -> Flaws:
    """Check that a test job installed the main package, and the GPU wheels for its family.

    The main package is the first in `packages`. The wheels for any one of the family's devices are
    enough.
    """
    workflow = terms.workflow
    staged = {project_of(file.name): file for file in manifest.testable}
    hosts = workflow.packages[:1]
    if not present or any(_canonical(host) not in present for host in hosts):
        message = (
            f"{family}'s evidence lacks {hosts[0] if hosts else 'any staged wheel'}. Install the "
            "staged build into a fresh environment, and name its Python with --environment."
        )
        yield Code.NOT_INSTALLED, message
        return
    required = {_canonical(name) for name in (*hosts, *workflow.must_install)}
    roots = [staged[name] for name in present if name in required or not hosts]
    _, *devices = terms.chips(family)
    needs = [need for device in devices if (need := _by_extra(device, workflow, roots))]
    # Without extras to go by, a wheel that is named after a device or the family stands for it.
    endings = tuple(f"-{_canonical(name)}" for name in terms.chips(family))
    needs = needs or [{name} for name in sorted(staged, key=len) if name.endswith(endings)]
    if lacking := min((need - present for need in needs), key=len, default=None):
        names = words.some(sorted(staged[key].name if key in staged else key for key in lacking))
        message = (
            f"{family} did not install {names}, so its own GPU code was not tested. "
            "Install the extra of one of its devices."
        )
        yield Code.DEVICE_NOT_INSTALLED, message


def _by_extra(device: str, workflow: Workflow, roots: Sequence[StagedFile]) -> set[str]:
    """Return the staged projects that the `roots` wheels require through a device's extra."""
    extra = _canonical(fill(workflow.device_extra or "", {"device": device}))
    return {name for root in roots for name in (root.extras or {}).get(extra, ())}


def _other_gpu(terms: Terms, evidence: Evidence) -> Flaws:
    if are_of_another_family(evidence.gpus, terms.chips(evidence.family)):
        message = (
            f"{evidence.family} was tested on {words.some(dict.fromkeys(evidence.gpus))}, which "
            "runs other code. Correct the job's runner, or add that GPU to the family's devices."
        )
        yield Code.WRONG_GPU, message


def _other_python(evidence: Evidence) -> Flaws:
    wanted = evidence.axes.get(TEST_PYTHON, evidence.python)
    short = re.sub(r"^(\d+\.\d+).*", r"\1", wanted)
    if others := [python for python in evidence.interpreters if python != short]:
        message = (
            f"{evidence.family} was tested with Python {others[0]}, not {wanted}. Use that "
            f"Python, or name the job's own as {TEST_PYTHON} in test_matrix."
        )
        yield Code.WRONG_PYTHON, message


def _other_versions(evidence: Evidence) -> Flaws:
    """Check that a matrix value such as torch=2.13 matches the installed version of torch."""
    for key, wanted in evidence.axes.items():
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)+", wanted):
            continue
        project = _canonical(key)
        found = [pkg.version for pkg in evidence.installed if _canonical(pkg.project) == project]
        # Reports list what was ever installed. `wheelgate test` lists what the tests could use.
        wrong = [version for version in found if not _is_release(version, wanted)]
        if wrong and (evidence.wrapped or wrong == found):
            message = (
                f"{evidence.family} was tested with {project} {wrong[-1]}, not {wanted}. Install "
                "that version, and check that no later install replaces it."
            )
            yield Code.NOT_INSTALLED, message


def _is_release(version: str, wanted: str) -> bool:
    """Whether a version is in the `wanted` release series, as 2.13.1 and 2.13.0a0 are in 2.13.

    Missing parts count as zero, so 2.13 also matches 2.13.0.
    """
    numbers = re.sub(r"[^0-9.].*", "", version).rstrip(".") + ".0" * wanted.count(".")
    return f"{numbers}.".startswith(f"{wanted}.")


def _pattern_of_every_test(legs: Sequence[Evidence]) -> str | None:
    """Find a known-failure pattern so broad that it matches every test that a target ran.

    Loading the policy cannot catch this, since only a run shows that a word, such as the package's
    name, is in every test id.
    """
    if not (known := [name for leg in legs for name in leg.known_failures]):
        return None
    reports = [report for leg in legs for report in leg.reports]
    # At most this many cases passed. A subtest counts as a test, but has no case to match.
    passed = sum(min(junit.tests - junit.skipped, junit.cases or junit.tests) for junit in reports)
    passed -= sum(len(report.known) for report in reports)
    passed -= sum(leg.flaky_tests for leg in legs)
    matched = sum((Counter(leg.listed_passes) for leg in legs), Counter[str]())
    wide = (pattern for pattern, count in matched.items() if count >= passed)
    return next(
        (pattern for pattern in wide if all(matches(pattern, name) for name in known)), None
    )


def target_flaws(
    workflow: Workflow, legs: Sequence[Evidence], installed: Iterable[str], *, whole: bool
) -> Flaws:
    """Check `must_install`, `min_tests` and the skipped tests over all of a target's legs.

    `whole` is false if a leg was bypassed. That leg might have installed any project and run any
    number of tests, so the first two checks are then left out.
    """
    family, present = legs[0].family, set(map(project_of, installed))
    lacking = [project for project in workflow.must_install if _canonical(project) not in present]
    if whole and lacking:
        message = (
            f"No test of {family} installed the staged {', '.join(lacking)}, which must_install "
            "names. Stage it, and install it in a test job."
        )
        yield Code.NOT_INSTALLED, message
    if pattern := _pattern_of_every_test(legs):
        message = (
            f"The known failure '{pattern}' matches every test that ran on {family}, so no failure "
            "could block. List the tests that fail."
        )
        yield Code.TESTS_FAILED, message
    ran, skipped = sum(map(tests_run, legs)), sum(map(tests_skipped, legs))
    advice = "Check that the runner's GPU was found, and that the whole suite is selected."
    advice += _AS_SKIPPED if any(leg.known_failures for leg in legs) else ""
    if whole and ran < (workflow.min_tests or 0):
        fault = f"{words.count(ran, 'test')} ran on {family}, and min_tests is {workflow.min_tests}"
        yield Code.TOO_FEW_TESTS, f"Only {fault}. {advice}"
    if workflow.max_skipped is not None and skipped / (ran + skipped) > workflow.max_skipped:
        fault = f"{skipped:,} of {ran + skipped:,} tests, and max_skipped is {workflow.max_skipped}"
        yield Code.TOO_MANY_SKIPPED, f"{family} skipped {fault}. {advice}"
        return
    modules = [name for leg in legs for name in leg.skipped_module_names]
    if modules and workflow.min_tests is None:
        message = (
            f"{family} skipped whole modules, which may hold any number of tests: "
            f"{words.some(dict.fromkeys(modules))}. If that is right, set min_tests. {ran:,} ran."
        )
        yield Code.TOO_MANY_SKIPPED, message
        return
    for leg in legs:
        total = tests_run(leg) + tests_skipped(leg)
        share = tests_skipped(leg) / total
        if share >= MOSTLY_SKIPPED and share > (workflow.max_skipped or 0):
            fault = f"{family} skipped {tests_skipped(leg):,} of {total:,} tests in one job"
            yield Code.TOO_MANY_SKIPPED, f"{fault}. {advice} If it is right, raise max_skipped."
            break
