"""`wheelgate gate` reads its own run, and releases only if all before it has passed."""

import asyncio

import pytest

from tests.support.last_job import POLICY, WORKFLOW


def held(run, done, status, said):
    assert (done.status, run.to.exists()) == (status, False), done
    assert said in done.out + done.err


async def test_a_green_run_is_released_with_a_summary(new_run, gate):
    (run := new_run()).green()

    assert (await gate(run)).status == 0
    assert len(run.released) == 2
    assert "Cleared for release: 2 files" in run.summary.read_text()
    assert "Passed: 2 targets passed" in run.summary.read_text()


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (lambda run: None, "left no manifest"),
        (lambda run: run.build("3.13", failed=1), "1 test failed"),
        (lambda run: run.build("3.13", tested=False), "left evidence"),
        (lambda run: run.build("3.13") and run.start("sdist").finish("failure"), "'sdist' failed"),
        (lambda run: run.build("3.13") and run.start("sdist").interrupt("person"), "cancelled"),
    ],
)
async def test_one_fault_holds_every_cell(new_run, gate, second, said):
    (run := new_run()).build("3.12")
    second(run)

    held(run, await gate(run), 1, said)
    assert "Not released" in run.summary.read_text()


async def test_a_partial_matrix_does_not_ship_even_with_cell_scope(new_run, gate):
    run = new_run(POLICY.replace("fan_out = true\n", "") + 'scope = "cell"\n')
    run.build("3.12")

    held(run, await gate(run), 1, "left no manifest")


async def test_green_jobs_without_records_release_nothing(new_run, gate):
    patterns = 'build_job = "build {python}"\ntest_job = "build {python}"\npackages'
    run = new_run(POLICY.replace("packages", patterns))
    run.green()
    run.run.artifacts.clear()

    held(run, await gate(run), 1, "There is no manifest")


async def test_a_cancel_that_hit_only_an_ignored_job_still_blocks_the_release(new_run, gate):
    (run := new_run(POLICY.replace("packages", 'ignore_jobs = ["sdist"]\npackages'))).green()
    run.start("sdist").interrupt("person", "octocat")

    held(run, await gate(run), 1, "Someone cancelled the run")


@pytest.mark.parametrize(
    "origin",
    [
        {"event": "pull_request"},
        {"event": "pull_request_target"},
        {"event": "merge_group"},
        {"head_repository": "stranger/wheels"},
    ],
)
async def test_a_pull_request_or_a_fork_is_never_released(new_run, gate, origin):
    (run := new_run(**origin)).green()

    held(run, await gate(run), 1, "is never promoted")


async def test_a_channel_with_no_refs_releases_only_tags(new_run, gate):
    (run := new_run()).green()

    held(run, await gate(run, GITHUB_REF_TYPE="branch"), 1, "no run of a tag 'v1.0'")
    held(run, await gate(run, "--ref=v1.0", GITHUB_REF_NAME="v2"), 1, "no run of a tag 'v1.0'")


async def test_a_channel_with_refs_releases_only_those_refs(new_run, gate):
    (run := new_run(POLICY + 'refs = ["v1.0"]\n')).green()
    on_main = {"GITHUB_REF_NAME": "main", "GITHUB_REF_TYPE": "branch"}

    held(run, await gate(run, **on_main), 1, "'main' is not one of the channel's refs")
    assert (await gate(run, "--ref=v1.0", **on_main)).status == 0


async def test_a_channel_that_the_app_releases_is_refused(new_run, gate, tmp_path):
    stores = f'staging = "{tmp_path.as_uri()}/a"\nrelease = "{tmp_path.as_uri()}/b"\n'
    run = new_run(f'{POLICY}refs = ["v1.0"]\n{stores}')

    held(run, await gate(run), 2, "The App releases channel release")


@pytest.mark.parametrize("line", ["ship_tags = true", 'trusted_actors = ["boss"]'])
async def test_a_policy_key_that_only_the_app_enforces_is_refused(new_run, gate, line):
    source = '[sources.tags]\nrepository = "acme/wheels"\nrefs = ["v*"]\n'
    (run := new_run(f'{POLICY}sources = ["tags"]\n{line}\n{source}')).green()

    held(run, await gate(run), 2, f"Only the App enforces {line.split()[0]}")


async def test_a_misspelt_project_for_pypi_is_named(new_run, gate):
    run = new_run(POLICY + 'pypi = ["exampel"]\n')

    held(run, await gate(run), 2, "Did you mean 'example'?")


async def test_a_job_that_the_gate_does_not_wait_for_is_a_workflow_error(new_run, gate):
    (run := new_run(POLICY, WORKFLOW + "  docs: {needs: build}\n")).green()

    held(run, await gate(run), 2, "'gate' does not wait for docs")


async def test_an_ignored_job_need_not_end(new_run, gate):
    policy = POLICY.replace("packages", 'ignore_jobs = ["The docs"]\npackages')
    (run := new_run(policy, WORKFLOW + "  docs: {name: The docs}\n")).green()
    run.start("The docs")

    assert (await gate(run)).status == 0


@pytest.mark.parametrize(("conclusion", "status"), [("success", 0), ("failure", 1)])
async def test_the_gate_waits_until_github_shows_a_jobs_result(new_run, gate, conclusion, status):
    (run := new_run()).green()
    late = run.start("sdist")
    held(run, await gate(run, patience=0.05), 3, "still writing its result")

    before = len(run.github.calls)
    waiting = asyncio.create_task(gate(run, patience=30))
    while sum("/jobs" in str(call) for call in run.github.calls[before:]) < 2:
        await asyncio.sleep(0.01)
    late.finish(conclusion)

    assert (await waiting).status == status


@pytest.mark.parametrize("how", [404, 502])
async def test_the_gate_retries_a_listed_artifact_that_cannot_be_downloaded_yet(new_run, gate, how):
    (run := new_run()).green()
    fault = run.github.faults.fail("GET", f"*/{run.run.artifacts[0].id}/zip", how, times=3)

    assert ((await gate(run, patience=30)).status, fault.hits) == (0, 3)


async def test_without_its_id_the_gate_finds_its_job_by_the_runner(new_run, gate):
    (run := new_run()).green()
    lagging = run.run.add_job("sdist").start(runner="runner of gate")
    held(run, await gate(run, WHEELGATE_CHECK_RUN_ID=""), 3, "which job")

    lagging.finish()
    assert (await gate(run, WHEELGATE_CHECK_RUN_ID="")).status == 0


async def test_another_job_with_the_gates_name_is_not_left_out(new_run, gate):
    (run := new_run()).green()
    run.start("gate")
    run.run.add_job("gate").finish("failure")

    held(run, await gate(run), 2, "Several jobs are named 'gate'")


async def test_a_rerun_of_the_failed_jobs_is_released(new_run, gate):
    (run := new_run()).build("3.12")
    red = run.build("3.13", failed=1).finish("failure")
    held(run, await gate(run), 1, "failed")
    run.own.finish("failure")
    run.run.add_job("publish", needs=[run.own]).finish("skipped")
    run.run.finish()

    run.run.rerun(jobs=[red, run.own])
    run.build("3.13")

    assert run.run.job("publish").status == "queued"
    assert ((await gate(run)).status, len(run.released)) == (0, 2)


@pytest.mark.parametrize("is_listed", [True, False])
async def test_an_earlier_attempts_failed_publish_job_does_not_block_the_gate(
    new_run, gate, is_listed
):
    (run := new_run()).green()
    own = run.start("gate").finish()
    run.run.add_job("publish (pypi)", needs=[own]).finish("failure")
    run.run.finish()
    own.rerun()
    if not is_listed:
        run.run.all_jobs.remove(run.run.job("publish (pypi)"))

    assert (await gate(run)).status == 0


@pytest.mark.parametrize("attempts", [1, 2])
async def test_a_later_jobs_name_hides_no_earlier_failure(new_run, gate, attempts):
    workflow = WORKFLOW.replace("{needs: gate}", '{needs: gate, name: "${{ matrix.name }}"}')
    (run := new_run(POLICY, workflow)).green()
    run.start("sdist").finish("failure")
    if attempts == 2:
        own = run.start("gate").finish("failure")
        run.run.finish()
        own.rerun()

    held(run, await gate(run), 1, "'sdist' failed")


@pytest.mark.parametrize(
    ("environ", "said"),
    [
        ({"GITHUB_TOKEN": ""}, "GITHUB_TOKEN is not set"),
        ({"GITHUB_TOKEN": "wrong"}, "Check GITHUB_TOKEN"),
        ({"GITHUB_JOB": "inner"}, "has no job 'inner'"),
        ({"GITHUB_RUN_ID": "7"}, "has no run 7"),
    ],
)
async def test_a_missing_or_wrong_github_variable_is_named(new_run, gate, environ, said):
    (run := new_run()).green()

    held(run, await gate(run, **environ), 2, said)


async def test_a_missing_record_is_not_final_while_a_job_lags(new_run, gate):
    (run := new_run()).green()
    run.start("sdist")
    run.run.artifacts.pop()

    assert "Waiting" in (await gate(run, patience=0.5)).err
