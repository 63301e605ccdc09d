"""The Action's `wheelgate gate`, with only the packages that it pins."""

import asyncio
import shlex

import pytest

from bot.sandbox.wheels import make_sdist
from tests.config.test_action import BASE, Job
from tests.support.act import download
from tests.support.examples import ROOT, tool
from tests.support.last_job import POLICY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    folder, start = tmp_path_factory.mktemp("pinned"), f"-r{ROOT}/config/action/requirements"
    download(folder, "--no-deps", "--python-version=3.10", f"{start}.txt")
    return download(folder, "--no-deps", f"{start}-gate.txt")


@pytest.fixture
def job(tmp_path, pinned):
    (tmp_path / "job").mkdir()
    return Job(tmp_path / "job", pinned)


async def test_the_gate_installs_its_own_dependencies_on_first_use(new_run, job):
    (run := new_run(POLICY + 'pypi = ["example"]\n')).green()
    run.share(lambda folder: make_sdist(folder, "example", "1.0"))
    job.offer("python3", BASE)
    job.environ |= (environ := run.start_gate())
    job.install()

    await asyncio.to_thread(job.output, shlex.join(["wheelgate", *run.command]), **environ)

    assert [path.partition("/")[0] for path in run.released] == ["pypi"] * 3


def test_a_python_that_is_too_old_is_named(job):
    job.offer("python3", tool("python-oldest"))
    job.install()

    done = job.run("wheelgate gate")

    assert (done.returncode, "needs Python 3.11" in done.stdout) == (2, True)


def test_a_container_needs_none_of_the_jobs_variables(job):
    job.offer("python3", BASE)
    job.install(GITHUB_REF_NAME="v1.0", WHEELGATE_CHECK_RUN_ID="5")
    outside = job.environ
    job.environ = {name: outside[name] for name in ("PATH", "WHEELGATE_CLIENT")}

    job.output('python3 -ISB "$WHEELGATE_CLIENT" stage dist --shared')

    job.environ = outside
    manifest = job.record("manifest")
    assert [manifest[key] for key in ("run_id", "ref", "check_run_id")] == [4711, "v1.0", 5]
