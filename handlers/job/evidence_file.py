"""Writes the evidence file for `wheelgate test` and `evidence`, and defines their common flags."""

import os
import time
import uuid
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.errors import BadInput
from bot.files import MIB, read_text
from bot.wheels.evidence import ARTIFACT_PREFIX, Evidence
from bot.wheels.manifest import label
from bot.wheels.upload import ONLY_FAMILY
from bot.words import count
from handlers.job.actions import RecordPlace, current_job, parse_axes, set_outputs, write_file
from handlers.job.interpreter import ask_interpreter
from handlers.job.main import add_repeatable

MAX_BYTES = 16 * MIB
LOCK_SECONDS = 10


def add_shared_arguments(parser: ArgumentParser) -> None:
    add, own = parser.add_argument, os.environ.get("GITHUB_REF_NAME")
    add("--platform", required=True, help="The cell's platform, such as linux.")
    add("--python", help="The cell's Python, such as 3.12. By default that of --environment.")
    add("--ref", default=own, required=not own, help="The built ref. By default the run's.")
    add(
        "--family",
        default=ONLY_FAMILY,
        help="The family that this job tests, if the policy has any.",
    )
    add_repeatable(parser, "--axis NAME=VALUE", "A value of this cell or leg, such as shard=2.")
    add("--out", help="The evidence's file, or a folder/. By default the Action's folder.")
    add_repeatable(parser, "--junit GLOB", "JUnit files that must hold tests.")
    add_repeatable(
        parser,
        "--optional-junit GLOB",
        "JUnit files that may be absent, empty or skipped whole, such as those of retries.",
    )


class EvidenceFile:
    """The evidence file of one leg in one run attempt. Concurrent commands may add to it."""

    def __init__(
        self,
        environment: str | None,
        *,
        platform: str,
        python: str | None,
        ref: str,
        family: str,
        axis: list[str],
        out: str | None,
    ) -> None:
        if python is None:
            if environment is None:
                raise BadInput("Without --environment, give the cell's Python with --python.")
            python = ask_interpreter(environment).label
        axes = parse_axes(axis)
        self.blank = Evidence(
            **current_job(),
            platform=platform,
            python=python,
            ref=ref,
            family=family,
            axes=axes,
            installed=(),
            reports=(),
        )
        leg = label(platform, python, ref, family, *map("=".join, axes.items()))
        self.path = RecordPlace(out, "--out").file(f"{ARTIFACT_PREFIX}-{leg}")
        # The name is random, as on Enterprise Server two jobs with equal labels would share one.
        name = f"{ARTIFACT_PREFIX}-{leg}-{uuid.uuid4().hex[:8]}-{self.blank.run_attempt}"
        set_outputs({"evidence_artifact": name})

    def update(self, change: Callable[[Evidence | None], Evidence]) -> Evidence:
        """Replace the file atomically with `change(earlier evidence)`, under a lock."""
        try:
            target = self.path.resolve()
            if target.exists() and not target.is_file():
                raise BadInput(f"Cannot write {self.path}: it is not a regular file.")
            with _locked(target) as draft:
                evidence = change(self.read())
                write_file(draft, evidence.to_json())
                draft.replace(target)
        except OSError as error:
            raise BadInput(f"Cannot write {self.path}: {error.strerror}.") from None
        return evidence

    def read(self) -> Evidence | None:
        """Return the evidence that is already in the file, if it is from this run attempt.

        Raise BadInput if it belongs to another leg, whose evidence would be overwritten.
        """
        try:
            if not self.path.is_file():
                return None
            earlier = Evidence.from_json(read_text(self.path, MAX_BYTES))
        except (OSError, ValueError):
            return None
        if earlier.labels[:3] != self.blank.labels[:3]:  # The repository, run and attempt.
            return None
        if earlier.labels != self.blank.labels:
            raise BadInput(
                f"{self.path} holds the evidence of another leg, which would be lost. "
                "Give --out a folder, as in records/, and each leg gets a file."
            )
        return earlier

    def summary(self, evidence: Evidence) -> str:
        tests = sum(report.tests for report in evidence.reports)
        skipped = sum(report.skipped for report in evidence.reports)
        flaky = f", {evidence.flaky_tests} flaky" if evidence.flaky_tests else ""
        known = len(evidence.known_failures)
        more = flaky + (f", {count(known, 'known failure')}" if known else "")
        return (
            f"{self.path}: {count(len(evidence.installed), 'package')}, {count(tests, 'test')}, "
            f"{evidence.failed} failed, {skipped} skipped{more}."
        )


@contextmanager
def _locked(target: Path) -> Iterator[Path]:
    """Lock `target` by creating a lock file, and yield that file's path.

    The caller writes the new content there and renames it to `target`, which releases the lock.
    """
    draft = target.with_name(f".{target.name}.lock")
    target.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            draft.touch(exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise BadInput(f"{draft} is left from a call that was killed. Delete it.") from None
            time.sleep(0.02)
    try:
        yield draft
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
