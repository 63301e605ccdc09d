"""Ordinary mistakes after which every listed job is green, and the release is still wrong."""

import shutil
from functools import partial

import pytest

from bot.sandbox.access import Caller
from bot.sandbox.wheels import make_sdist, make_wheel
from tests.last_job.test_handing_on import PYPI, sdist
from tests.last_job.test_judging import held
from tests.support.last_job import POLICY, TAG, WORKFLOW, wheel

SHARES = r'{steps: [run: "wheelgate stage dist \\\n --shared"]}'
SHARING = WORKFLOW.replace("sdist: {}", f"sdist: {SHARES}")
CALLING = WORKFLOW.replace("sdist: {}", "sdist: {uses: ./.github/workflows/inner.yml}")
INNER = {"inner.yml": f"on: workflow_call\njobs:\n  lint: {{}}\n  pack: {SHARES}\n"}


def with_job(definition):
    return WORKFLOW.replace("[build,", "[more, build,") + f"  more: {definition}\n"


@pytest.mark.parametrize("ending", ["skipped", "success"])
async def test_a_job_that_is_to_share_files_must_leave_its_manifest(new_run, gate, ending):
    (run := new_run(POLICY, SHARING)).green()
    run.start("sdist").finish(ending)

    held(run, await gate(run), 1, "'sdist' is to run `wheelgate stage --shared`")


async def test_another_jobs_shared_files_are_no_substitute(new_run, gate):
    (run := new_run(POLICY, with_job(SHARES).replace("sdist: {}", f"sdist: {SHARES}"))).green()
    run.share(sdist)
    run.start("more").finish("skipped")

    held(run, await gate(run), 1, "'more' is to run")


@pytest.mark.parametrize("listed", [["sdist"], ["sdist / lint", "sdist / pack"]])
async def test_a_called_workflow_must_share_its_files_too(new_run, gate, listed):
    (run := new_run(POLICY, CALLING, INNER)).green()
    for name in listed:
        run.start(name).finish("skipped")

    held(run, await gate(run), 1, "'sdist / pack' is to run")


async def test_an_ignored_job_need_not_stage_its_shared_files(new_run, gate):
    (
        run := new_run(POLICY.replace("packages", 'ignore_jobs = ["sdist"]\npackages'), SHARING)
    ).green()

    assert (await gate(run)).status == 0


async def test_a_job_that_never_began_holds_the_run(new_run, gate):
    (run := new_run(POLICY, with_job("{}"))).green()
    run.start("more tests").finish()

    held(run, await gate(run), 1, "Job 'more' never began")


async def test_a_called_job_that_never_began_holds_the_run(new_run, gate):
    (run := new_run(POLICY, CALLING, INNER)).green()
    run.share(sdist, "sdist (a) / pack (b)")
    held(run, await gate(run), 1, "Job 'sdist / lint' never began")

    run.start("sdist (a) / lint (b)").finish()
    assert (await gate(run)).status == 0


@pytest.mark.parametrize(
    ("definition", "listed"),
    [
        ("{}", "more (linux, 3.12)"),
        ('{name: "Lint ${{ inputs.how }}"}', "Lint"),
        ('{name: "Lint ${{ matrix.os }} [x]"}', "Lint ${{ matrix.os }} [x]"),
        ('{name: "Lint ${{ matrix.os }} well"}', f"Lint {'x' * 92}..."),
        ("{}", f"more ({'x' * 91}..."),
        ("{uses: acme/other/.github/workflows/a.yml@v1}", "more / inner / deeper"),
        ("{uses: acme/other/.github/workflows/a.yml@v1}", "more"),
    ],
)
async def test_a_job_is_known_by_each_name_that_github_gives_it(new_run, gate, definition, listed):
    (run := new_run(POLICY, with_job(definition))).green()
    run.start(listed).finish("skipped")

    assert (await gate(run)).status == 0


@pytest.mark.parametrize("make", [sdist, partial(wheel, python="3.12", platform="win_amd64")])
async def test_a_file_of_the_version_that_no_job_staged_holds_pypi(new_run, gate, make):
    (run := new_run(PYPI)).green()
    forgotten = make(run.artifacts / "forgotten")

    held(run, await gate(run), 1, f"No job staged {forgotten.name}")


async def test_unstaged_files_that_are_not_meant_for_pypi_do_not_block(new_run, gate):
    (run := new_run(PYPI + '[[exclude]]\npython = ["3.13"]\n')).green()
    wheel(run.artifacts / "before its repair", "3.12", platform="linux_x86_64")
    make_sdist(run.artifacts / "the last release", "example", "0.9")
    make_wheel(run.artifacts / "a dependency", "other", "1.0")

    assert ((await gate(run)).status, len(run.released)) == (0, 1)


@pytest.mark.parametrize(("version", "status"), [("1.0.0", 0), ("1.1", 1), ("1.0.dev0", 1)])
async def test_pypi_gets_the_version_that_the_tag_names(new_run, gate, version, status):
    run = new_run(PYPI)
    for python in ("3.12", "3.13"):
        run.build(python, partial(wheel, version=version))

    done = await gate(run)

    assert (done.status, f"Tag 'v1.0' built version {version}" in done.err) == (status, status)


@pytest.mark.parametrize("is_moved", [True, False])
async def test_the_run_of_a_tag_that_was_taken_back_is_not_released(new_run, gate, is_moved):
    (run := new_run()).green()
    run.repo.push(files={"fix.py": ""})
    run.repo.refs.pop(f"refs/tags/{TAG}")
    if is_moved:
        run.repo.tag(TAG)

    held(run, await gate(run), 1, "Tag 'v1.0' has been moved or deleted")


async def test_a_run_of_another_branch_cannot_ship_the_channels_ref(new_run, gate):
    (run := new_run(POLICY + 'refs = ["v1.0"]\n')).green()
    trial = {"GITHUB_REF_NAME": "try-a-fix", "GITHUB_REF_TYPE": "branch"}

    held(run, await gate(run, "--ref=v1.0", **trial), 1, "The run is on 'try-a-fix'")


async def test_a_run_without_artifacts_still_gets_its_summary(new_run, gate):
    (run := new_run()).start("build 3.12").finish("failure")
    shutil.rmtree(run.artifacts)

    assert (await gate(run)).status == 1
    assert "build 3.12" in run.summary.read_text()


async def test_a_token_that_reads_only_actions_and_contents_is_enough(new_run, gate):
    (run := new_run(POLICY.replace("packages", 'ignore_jobs = ["sdist"]\npackages'))).green()
    run.start("sdist").finish("failure")
    granted = dict.fromkeys(["actions", "contents", "metadata"], "read")
    caller = Caller("installation", installation_id=run.repo.installation_id, permissions=granted)
    token = run.github.tokens.issue(caller, "ghs_")

    assert (await gate(run, "--ref", TAG, GITHUB_TOKEN=token)).status == 0
