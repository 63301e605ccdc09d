"""Re-creates a run from a history CSV on the fake GitHub, with its jobs and small staged wheels."""

import tomllib
from functools import partial
from pathlib import Path

from bot.gate.terms import Terms
from bot.history.recorded import RecordedRun
from bot.history.restore import RestoredJob, restored_jobs
from bot.policy.cell import Cell
from bot.policy.patterns import fill
from bot.sandbox.clock import Clock
from bot.sandbox.pipeline import Pipeline
from bot.sandbox.state.actions import FakeRun
from bot.sandbox.state.repository import FakeRepo
from bot.sandbox.wheels import make_wheel, wheel_tag
from bot.toml_text import toml_line

_STARTS_RUNS = ("on", "schedule", "paths", "labels", "follow_ups")
_UNUSABLE_IN_DEMO = ("run_name", "pages", "release_days")
"""Channel settings that the demo drops, as a CSV has no run titles and all releases must show."""


def observing(policy_text: str, channel: str, **keys: str | list[str]) -> str:
    """Rewrite a policy's TOML to have only `channel`, with `keys` overriding its settings.

    The channel is changed to observe scheduled runs, and never to dispatch or retry one.
    """
    policy = tomllib.loads(policy_text)
    dropped = (*_STARTS_RUNS, *_UNUSABLE_IN_DEMO)
    kept = {k: v for k, v in policy["channels"][channel].items() if k not in dropped}
    policy["channels"] = {channel: kept | keys | {"observe": ["schedule"], "retry": {"per_job": 0}}}
    policy["workflows"] = {name: policy["workflows"][name] for name in kept["workflows"]}
    return "".join(f"{toml_line(key, value)}\n" for key, value in policy.items())


class Recording:
    """A run from a history CSV, which can be played on the fake GitHub."""

    def __init__(self, record: RecordedRun, terms: Terms) -> None:
        self.record, self.terms = record, terms
        self._jobs = list(restored_jobs(record, terms))
        self.start = min(job.started_at for job in self._jobs).timestamp()
        self.end = max(j.completed_at if j.record.done else j.started_at for j in self._jobs)

    def play(self, repo: FakeRepo, clock: Clock) -> FakeRun:
        """Create the recorded run in `repo` as a scheduled run. It ends if all its jobs ended."""
        clock.advance(self.end.timestamp() - clock())
        run = repo.start_run(self.terms.workflow.file, run_id=self.record.id, at=self.start)
        run.start(at=self.start)
        builds: dict[tuple[Cell, str], Pipeline] = {}
        for job in self._jobs:
            passed, end = job.record.conclusion == "success", job.completed_at.timestamp()
            if job.is_build and passed:
                pipeline = Pipeline.of(run, self.terms, clock, job.cell, job.families)
                pipeline.manifest = pipeline.stage_from(partial(self._few_wheels, pipeline))
                pipeline.upload(pipeline.manifest, at=end)
                builds |= {(job.cell, family): pipeline for family in job.families}
            elif passed and (built := builds.get((job.cell, job.families[0]))):
                built.upload(built.evidence(job.families[0], leg=job.leg), at=end)
            _add_job(run, job)
        if self.record.finished:
            run.finish(at=self.end.timestamp())
        return run

    def _few_wheels(self, pipeline: Pipeline, dist: Path) -> None:
        """Write the few wheels that the policy needs to accept a build.

        Each tested family gets a device wheel of its own, and all others share one.
        """
        workflow, known = self.terms.workflow, self.terms.policy.families
        release = pipeline.version.partition("+")[0]
        version = f"{release}+{self.record.night:%Y%m%d}.{pipeline.run.number}"
        host, *others = workflow.packages or ("torch",)
        tested = pipeline.tested
        kernels, extras = set[str](), {}
        for family in pipeline.families:
            suffix = family if family in tested else "rest"
            names = [pattern.replace("*", suffix) for pattern in workflow.owns[:1]]
            kernels.update(names)
            if workflow.device_extra and family in known:
                for device in known[family].devices:
                    extra = fill(workflow.device_extra, {"device": device})
                    extras[extra] = [f"{name}=={version}" for name in names]
        tag = wheel_tag(pipeline.cell.platform, pipeline.python)
        make_wheel(dist, host, version, tag=tag, extras=extras)
        for name in (*others, *kernels):
            make_wheel(dist, name, version, tag=tag, requires=[f"{host}=={version}"])


def _add_job(run: FakeRun, restored: RestoredJob) -> None:
    """Add a job in its final recorded state, without the webhooks for its earlier states."""
    record, start = restored.record, restored.started_at.timestamp()
    run.repo.installed = False
    job = run.add_job(restored.name, at=start)
    if record.conclusion not in ("queued", "skipped"):
        job.start(at=start)
    if record.done:
        job.finish(record.conclusion, steps=restored.steps, at=restored.completed_at.timestamp())
    run.repo.installed = True
    job.announce()
