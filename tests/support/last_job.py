"""A run on the sandbox GitHub that ends with a gate job, and has no server."""

from bot.index.staging import stage
from bot.sandbox.wheels import make_wheel
from bot.wheels.evidence import Evidence, Installed, JUnitReport
from bot.wheels.metadata import parse_name
from bot.wheels.upload import ONLY_FAMILY

TAG = "v1.0"
POLICY = """\
version = 1

[workflows.wheels]
file = "wheels.yml"
fan_out = true
platforms = ["linux"]
packages = ["example"]

[channels.release]
workflows = ["wheels"]
python = ["3.12", "3.13"]
"""
WORKFLOW = """\
on: push
jobs:
  build: {name: "build ${{ matrix.python }}"}
  sdist: {}
  gate: {needs: [build, sdist]}
  publish: {needs: gate}
"""


def wheel(folder, python, version="1.0", platform="manylinux_2_28_x86_64", **more):
    abi = f"cp{python.replace('.', '')}"
    return make_wheel(folder, "example", version, tag=f"{abi}-{abi}-{platform}", **more)


class GatedRun:
    def __init__(self, github, root, policy=POLICY, workflow=WORKFLOW, called=None, **run):
        self.skipped_unless_started = {"sdist"}
        self.github, self.root = github, root
        self.artifacts, self.to, self.summary = root / "artifacts", root / "dist", root / "summary"
        self.artifacts.mkdir()
        (root / "policy.toml").write_text(policy)
        self.repo = repo = github.add_repository("acme/wheels")
        repo.add_workflow("wheels.yml")
        files = {"wheels.yml": workflow, **(called or {})}
        repo.push(files={f".github/workflows/{name}": text for name, text in files.items()})
        repo.tag(TAG)
        self.run = repo.start_run("wheels.yml", **{"event": "push", "branch": TAG} | run)

    def start(self, name):
        """Start a job of the latest attempt, which a re-run may have queued."""
        self.github.clock.advance(1)  # GitHub's times are whole seconds.
        known = [job for job in self.run.jobs if job.name == name]
        job = known[0] if known else self.run.add_job(name)
        return job.start(runner=f"runner of {name}")

    def build(self, python, make=wheel, *, axes=None, failed=0, tested=True):
        """A job that builds a cell, tests it, and is green whatever its tests say."""
        axes = axes or {}
        job = self.start(" ".join(["build", python, *axes.values()]))
        make(folder := self.artifacts / f"{job.name} in {job.attempt}", python)
        manifest = self._stage(job, folder, "linux", python, axes=axes)
        if tested:
            evidence = Evidence(
                **self._origin(job),
                **{"platform": "linux", "python": python, "axes": axes, "family": ONLY_FAMILY},
                installed=tuple(map(_installed, manifest.files)),
                reports=(JUnitReport(name="t.xml", tests=7, failed=failed, skipped=0),),
            )
            self.run.upload_artifact(f"wheelgate-evidence-{job.id}", {"e": evidence.to_json()})
        return job.finish()

    def share(self, make, name="sdist", **origin):
        job = self.start(name)
        make(folder := self.artifacts / f"{name} in {job.attempt}")
        self._stage(job, folder, "any", "any", sdists=True, **origin)
        return job.finish()

    def green(self):
        return [self.build(python) for python in ("3.12", "3.13")]

    def _origin(self, job):
        run = {"repository": "acme/wheels", "run_id": self.run.id, "run_attempt": job.attempt}
        return run | {"check_run_id": job.id, "ref": TAG}

    def _stage(self, job, folder, platform, python, **more):
        cell = {"platform": platform, "pythons": [python], "families": [ONLY_FAMILY]}
        [manifest] = stage(folder, None, **cell, **self._origin(job) | more)
        self.run.upload_artifact(f"wheelgate-manifest-{job.id}", {"m": manifest.to_json()})
        return manifest

    def start_gate(self):
        """Returns the environment of the gate's job."""
        listed = {job.name.split()[0] for job in self.run.all_jobs}
        for name in self.skipped_unless_started - listed:
            self.run.add_job(name).finish("skipped")
        self.own = self.start("gate")
        return {
            "GITHUB_API_URL": self.github.url,
            "WHEELGATE_GITHUB_URL": self.github.url,
            "GITHUB_TOKEN": self.github.user_token(),
            "GITHUB_REPOSITORY": "acme/wheels",
            "GITHUB_RUN_ID": str(self.run.id),
            "GITHUB_RUN_ATTEMPT": str(self.run.attempt),
            "GITHUB_JOB": "gate",
            "GITHUB_REF_NAME": TAG,
            "GITHUB_REF_TYPE": "tag",
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "RUNNER_NAME": self.own.runner,
            "WHEELGATE_CHECK_RUN_ID": str(self.own.id),
        }

    @property
    def command(self):
        paths = {"policy": self.root / "policy.toml", "wheels": self.artifacts, "to": self.to}
        return ["gate", "--channel=release", *(f"--{k}={v}" for k, v in paths.items())]

    @property
    def released(self):
        files = (path for path in self.to.rglob("*") if path.is_file())
        return sorted(path.relative_to(self.to).as_posix() for path in files)


def _installed(file):
    name = parse_name(file.name)
    where = {"filename": file.name, "url": f"file:///{file.name}", "sha256": file.sha256}
    return Installed(project=name.project, version=str(name.version), **where)
