"""Simulates one cell's CI jobs on the fake GitHub: wheels, staging, manifests and evidence."""

import re
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from bot.gate.terms import Terms
from bot.history.restore import steps_of_test
from bot.index.staging import stage
from bot.policy.cell import Cell
from bot.policy.legs import Leg
from bot.sandbox.clock import Clock
from bot.sandbox.state.actions import FakeJob, FakeRun
from bot.sandbox.wheels import build_wheels
from bot.wheels import evidence, manifest
from bot.wheels.evidence import Evidence, FailedTest, Installed, JUnitReport
from bot.wheels.manifest import Manifest
from bot.wheels.metadata import parse_name

TESTS = 412
"""How many tests a simulated test job reports, unless the policy's `min_tests` is higher."""


@dataclass
class Pipeline:
    """Simulates one build job and its test jobs. A run on the fake GitHub may have several."""

    run: FakeRun
    terms: Terms
    clock: Clock
    python: str
    ref: str
    families: Sequence[str]
    version: str = ""
    requires: Sequence[str] = ()
    """Dependencies of the main package, such as torch, on wheels that other pipelines build."""
    more: Mapping[str, str] = field(default_factory=dict)
    """The cell's values for axes other than Python and ref, such as its platform."""
    commit: str = ""
    """The source commit in the manifest. By default one is made up from the run's id."""
    manifest: Manifest | None = field(default=None, init=False)

    @classmethod
    def of(
        cls, run: FakeRun, terms: Terms, clock: Clock, cell: Cell, families: Sequence[str] = ()
    ) -> Self:
        """Make a cell's pipeline, by default with the families that the policy expects."""
        families = families or terms.expect(cell).families
        return cls(run, terms, clock, cell.python, cell.ref, families, more=cell.values)

    def __post_init__(self) -> None:
        release = next(iter(re.findall(r"\d+\.\d+", self.ref)), "3.0")
        self.commit = self.commit or f"{self.run.id:040x}"
        self.version = self.version or f"{release}.0+gpu1.0a{self.run.id % 10**8:08}"

    @property
    def cell(self) -> Cell:
        return self.terms.cell(self.python, self.ref, self.more)

    @property
    def tested(self) -> list[str]:
        return [family for family in self.families if self.terms.is_tested(self.cell, family)]

    def job(self, family: str | None = None, leg: Leg = ()) -> FakeJob:
        """Find or create a family's test job or, if `family` is None, the build job."""
        name = self.terms.job_name(self.cell, family or self.families[0], leg if family else None)
        # Without a pattern, it gets a name that tells the gate nothing.
        name = name or f"job {zlib.crc32(repr((self.cell, family, leg)).encode()):x}"
        try:
            return self.run.job(name)
        except LookupError:
            return self.run.add_job(name, needs=[self.job()] if family else [])

    def build(self, conclusion: str = "success", *, upload: bool = True) -> FakeJob:
        # GitHub's times are whole seconds, and the gate goes by them.
        self.clock.advance(1)
        job = self.job().start()
        if conclusion == "success" and self.terms.channel.staging:
            self.manifest = self.stage().replace(check_run_id=job.id)
            if upload:
                self.upload(self.manifest)
        job.finish(conclusion, steps={"Set up job": "success", "Build wheels": conclusion})
        self.clock.advance(1)
        return job

    def stage(self, **changes: Any) -> Manifest:
        """Make the wheels and stage them. `changes` override the arguments of `build_wheels`."""
        workflow, known = self.terms.workflow, self.terms.policy.families
        wheels: dict[str, Any] = {
            "platform": self.cell.platform,
            "python": self.python,
            "version": self.version,
            "devices": [d for name in self.families if name in known for d in known[name].devices],
            "packages": workflow.packages or ["torch"],
            "requires": self.requires,
            "salt": f"{self.run.id}.{self.run.attempt}",
        }
        return self.stage_from(partial(build_wheels, **wheels | changes), self.commit)

    def stage_from(self, build: Callable[[Path], object], commit: str | None = None) -> Manifest:
        """Stage the wheels that `build` writes into a directory."""
        assert self.terms.channel.staging
        with tempfile.TemporaryDirectory() as dist:
            build(Path(dist))
            origin = self._origin
            [staged] = stage(
                Path(dist),
                self.terms.channel.staging,
                pythons=[origin.pop("python")],
                **origin,
                families=self.families,
                commit=commit,
                url=self.terms.channel.staging_url,
            )
        return staged

    @property
    def _origin(self) -> dict[str, Any]:
        """The fields that identify the run and the cell in a manifest or evidence."""
        run, cell = self.run, {key: value for key, value in self.cell.fields.items() if value}
        return dict(cell, repository=run.repo.full_name, run_id=run.id, run_attempt=run.attempt)

    def upload(self, content: Manifest | Evidence, at: float | None = None) -> None:
        prefix = (manifest if isinstance(content, Manifest) else evidence).ARTIFACT_PREFIX
        name = f"{prefix}-{len(self.run.artifacts)}"
        self.run.upload_artifact(name, {"wheelgate.json": content.to_json()}, at=at)

    def steps(self, conclusion: str) -> dict[str, str]:
        return steps_of_test(self.terms, conclusion)

    def evidence(
        self, family: str, failures: Mapping[str, str] | None = None, leg: Leg = ()
    ) -> Evidence:
        """Make evidence for the staged wheels. `failures` maps test names to messages."""
        staged = self.manifest
        files, location = (staged.files, staged.location) if staged else ((), "")
        installed = [
            Installed(
                project=parsed.project,
                version=str(parsed.version),
                filename=file.name,
                url=location + file.name,
                sha256=file.sha256,
            )
            for file in files
            if (parsed := parse_name(file.name))
        ]
        failed = [FailedTest(name=name, message=text) for name, text in (failures or {}).items()]
        origin: dict[str, Any] = self._origin | {"axes": dict(self.cell.axes + leg)}
        tests = max(TESTS, self.terms.workflow.min_tests or 0)
        return Evidence(
            **origin,
            family=family,
            installed=tuple(installed),
            reports=(JUnitReport(name="pytest.xml", tests=tests, failed=len(failed), skipped=0),),
            failures=tuple(failed),
        )

    def test(
        self,
        family: str,
        conclusion: str = "success",
        *,
        leg: Leg = (),
        evidence: Evidence | None = None,
        minutes: float = 0,
    ) -> FakeJob:
        """Simulate a family's test job, which uploads `evidence`. A passing job makes its own."""
        job = self.job(family, leg)
        job = job if job.status == "in_progress" else job.start()
        self.clock.advance(minutes * 60)
        if evidence or (self.manifest and conclusion == "success"):
            self.upload((evidence or self.evidence(family, leg=leg)).replace(check_run_id=job.id))
        job.finish(conclusion, steps=self.steps(conclusion))
        self.clock.advance(1)
        return job

    def play(self, failing: Collection[str] = (), only: Iterable[str] | None = None) -> None:
        """Simulate the unfinished build and test jobs, without ending the workflow run.

        Tests fail for the families in `failing`. With `only`, just those families are tested.
        """
        if self.job().status != "completed":
            self.build()
        if self.job().conclusion == "success":
            families = self.tested if only is None else only
            legs = ((f, leg) for f in families for leg in self.terms.legs(f, self.cell))
            jobs = [(family, leg, self.job(family, leg)) for family, leg in legs]
            for family, leg, job in jobs:
                if job.status != "completed":
                    self.test(family, "failure" if family in failing else "success", leg=leg)
