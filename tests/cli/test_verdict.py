import json
import subprocess
import sys

import pytest

from tests.support.policies import POLICY, adding
from tests.support.runs import REF, build, fanned, gpu, green, job, unnamed


def page(jobs, total=None):
    listed = [job.model_dump(mode="json") for job in jobs]
    return json.dumps({"total_count": total or len(jobs), "jobs": listed})


@pytest.fixture
def verdict(wheelgate, tmp_path):
    def call(text, *arguments, channel="nightly", workflow="linux", policy=POLICY):
        (tmp_path / "policy.toml").write_text(policy)
        (tmp_path / "jobs.json").write_text(text)
        names = [f"--channel={channel}", f"--workflow={workflow}", *arguments]
        return wheelgate(
            "verdict", tmp_path / "jobs.json", "--policy", tmp_path / "policy.toml", *names
        )

    return call


@pytest.mark.parametrize(
    ("conclusion", "status", "state", "outcome"),
    [
        ("success", 0, "passed", "passed"),
        ("cancelled", 1, "blocked", "failed"),
        ("queued", 3, "pending", "pending"),
    ],
)
def test_the_exit_status_is_the_verdict(verdict, conclusion, status, state, outcome):
    result = verdict(page([build(), gpu("gfx94X"), gpu("gfx1151", conclusion)]), "--json")
    [cell] = result.json["cells"]

    assert (result.status, result.json["state"], result.json["schema_version"]) == (
        status,
        state,
        1,
    )
    assert (cell["python"], cell["ref"], cell["targets"]["gfx1151"]) == ("3.12", REF, outcome)
    assert [reason["family"] for reason in cell["reasons"]] == ["gfx1151"] * bool(status)


@pytest.mark.parametrize("policy", [POLICY, adding("workflows.linux", "require_evidence = true")])
def test_a_job_list_is_judged_by_its_jobs_alone_and_says_so(verdict, policy):
    result = verdict(page(green()), policy=policy)

    assert (result.status, "This is about the jobs alone." in result.out) == (0, True)
    assert verdict(page(green()), "--json", policy=policy).json["jobs_alone"] is True


def test_a_job_list_needs_the_patterns(verdict):
    result = verdict(page(green()), policy=unnamed())

    assert (result.status, "needs build_job and test_job" in result.err) == (2, True)


def test_a_failed_job_that_matches_no_pattern_is_named(verdict):
    result = verdict(page([*green(), job("sdist", "failure")]))

    assert (result.status, "Job 'sdist' failed" in result.out) == (1, True)


@pytest.mark.parametrize("form", ["{}{}", "{}\n{}\n", "[{},{}]"])
def test_every_page_of_a_job_list_is_judged(verdict, form):
    pages = page(green(), 4), page([gpu("gfx906", "failure")], 4)

    assert "The test of gfx906 failed" in verdict(form.format(*pages)).out


def test_a_list_that_lacks_a_page_blocks(verdict):
    result = verdict(page(green(), total=4))

    assert (result.status, "lacks 1 of the run's jobs" in result.out) == (1, True)


def test_the_families_option_overrides_the_channels_families(verdict):
    assert verdict(page(green()[:2])).status == 1
    assert verdict(page(green()[:2]), "--families", "gfx94X; gfx906").status == 0


def test_each_ref_and_python_pair_is_expected(verdict):
    def states(*arguments):
        result = verdict(
            page(fanned("3.12")), "--json", *arguments, channel="fanout", workflow="fanout"
        )
        return [(cell["ref"], cell["python"], cell["state"]) for cell in result.json["cells"]]

    assert states("--python=3.12") == [(REF, "3.12", "passed"), (REF, "3.13", "blocked")]
    assert ("main", "3.11", "blocked") in states("--python=3.11", "--ref=main")


@pytest.mark.parametrize("url", ["http://[x/a/b/actions/runs/1", "https://github.com/a/b/pull/1"])
def test_a_url_that_is_not_a_run_gives_a_one_line_error(wheelgate, tmp_path, url):
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    result = wheelgate("verdict", url, "--policy", policy, "--channel=nightly", "--workflow=linux")

    assert (result.status, "is not a run's URL" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        (page(green())[:-5], "not valid JSON"),
        ('{"message": "Not Found"}', "the error 'Not Found'"),
        ("null", "it has no `jobs`"),
        ("[" * 100_000, "too deep"),
        (page([build(), gpu("gfx94X", run_id=8)]), "Runs never combine"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_job_list_gives_a_one_line_error(verdict, text, words):
    result = verdict(text)

    assert (result.status, result.err.count("\n")) == (2, 1)
    assert words in result.err


async def test_a_runs_url_gives_the_servers_verdict(world):
    run = await world.new_ref()
    await run.finish(failing=["gfx1151"])
    (policy := world.root / "policy.toml").write_text(world.localise(POLICY))

    status, output = await world.wheelgate(
        *("verdict", run.run.html_url, "--policy", policy, "--channel=nightly", "--workflow=linux"),
        "--json",
        GITHUB_TOKEN=world.github.user_token(),
    )

    [cell] = json.loads(output)["cells"]
    assert (status, json.loads(output)["artifacts_read"]) == (1, True)
    assert json.loads(output)["jobs_alone"] is False
    assert cell["reasons"] == [r.model_dump() for r in (await run.build()).verdict.cells[0].reasons]


def test_the_offline_commands_load_neither_the_engine_nor_boto3():
    script = "import sys, handlers.cli.plan, handlers.cli.verdict; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert {"dbos", "boto3", "sqlalchemy", "aiohttp"}.isdisjoint(loaded)
