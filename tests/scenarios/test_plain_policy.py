"""What users see of a policy with no job patterns and no families, and of a bypassed cell."""

import json

import pytest

from bot.index.pages import Pages
from bot.notify.events import released
from bot.releases.explain import explain
from tests.support.known_good import site
from tests.support.pulls import open_issue, open_pull, shown, started
from tests.web.visits import get, pip_commands, resolve

PLAIN = """
version = 1
sources.stable = { repository = "acme/pytorch", refs = ["release/{version}"] }

[workflows.linux]
file = "build.yml"
platform = "linux"
fan_out = true
inputs = { id = "{id}", matrix = "{matrix}" }

[workflows.presubmit]
file = "presubmit.yml"
platform = "linux"
inputs = { id = "{id}", scripts = "{head_sha}" }

[channels.nightly]
on = ["ref"]
workflows = ["linux"]
python = ["3.12", "3.13"]
sources = ["stable"]
staging = "s3://wheels/staging/"
staging_url = "https://wheels.example.com/staging/"
release = "s3://wheels/nightly/"
release_url = "https://wheels.example.com/nightly/"
known_good = "s3://wheels/good/"
known_good_url = "https://wheels.example.com/good/"
tracking_issue = true

[[channels.nightly.follow_ups]]
name = "full"
file = "full.yml"
after = "promotion"
inputs = { python = "{python}" }

[channels.presubmit]
on = ["pull_request"]
workflows = ["presubmit"]
python = ["3.12"]
refs = ["release/2.14"]
staging = "s3://wheels/presubmit/"
staging_url = "https://wheels.example.com/presubmit/"

[[bypass]]
python = ["3.13"]
reason = "One Python is tested"
"""


@pytest.fixture
async def world(idle_world):
    idle_world.repo.add_workflow("full.yml", ["python"])
    return await started(idle_world, PLAIN)


async def night(world, *, red=()):
    """Both cells are built, and the first is tested."""
    run = await world.new_ref()
    tested, bypassed = run.cells
    tested.build()
    bypassed.build()
    tested.test("wheels")
    for name in red:
        run.run.add_job(name).start().finish("failure", steps={"Make it": "failure"})
    run.run.finish()
    await world.settle()
    return run


async def known_good(world):
    index = world.policy.channels["nightly"].known_good_url
    return (await world.pip(index, "torch", platform="linux", python="3.12"))["torch"]


async def test_a_release_without_families_has_no_gpu_selector_and_lists_untested_cells(world):
    run = await night(world)

    [receipt] = world.receipts()
    tested, bypassed = (explain(receipt, c.files[0].name, (), finished=True) for c in receipt.cells)
    assert "Installed by the tests." in tested
    assert "Nothing was tested in this cell" in bypassed
    assert "Bypassed: One Python is tested" in bypassed
    assert released("acme/wheels", receipt).details == (
        "Not tested at all: linux py3.13 release/2.14.",
        "Nothing was tested: every target is bypassed. In py3.13 release/2.14.",
    )
    assert await known_good(world) == run.torch_version
    assert sorted(each.inputs["python"] for each in world.repo.runs[1:]) == ["3.12", "3.13"]

    _, page = await get(world, "/install?python=3.13")
    assert ('name="gpu"' in page, "bypassed, not tested" in page) == (False, True)
    [command] = pip_commands(page)
    assert (await resolve(world, command, python="3.13"))["torch"] == run.torch_version
    for path in (f"runs/{run.run.id}", f"receipts/{receipt.id}", "channels/nightly"):
        assert (await get(world, f"/r/acme/wheels/{path}"))[0] == 200


async def test_a_red_job_without_a_record_is_shown_by_its_name_and_can_be_retried(world):
    run = await night(world, red=["sdist"])
    url = f"{run.run.html_url}/job/{run.run.job('sdist').id}"

    status = json.loads((await get(world, "/status.json"))[1])
    channel = status["repositories"]["acme/wheels"]["channels"]["nightly"]
    [blocker] = channel["blockers"]
    assert channel["latest_run"]["failed_jobs"] == ["sdist"]
    assert (blocker["job_url"], blocker["retryable"]) == (url, True)
    _, page = await get(world, f"/r/acme/wheels/runs/{run.run.id}")
    assert page.count(f'<a href="{url}">sdist</a>') == 1
    await world.skip(3600)
    [issue] = world.repo.issues.values()
    assert "Job 'sdist' failed" in issue.body
    assert Pages(site(world).store).links("torch/") == []

    await open_issue(world).say(f"/wheelgate retry run={run.run.id}", "boss")
    assert run.run.attempt == 2


async def test_a_build_that_lost_half_its_tests_is_not_known_good(world):
    first = await night(world)
    await open_issue(world).say("/wheelgate build nightly release/2.14", "boss")
    run = await world.story(world.repo.runs[-1])
    for cell in run.cells:
        cell.build()
    evidence = run.cells[0].evidence("wheels")
    few = evidence.replace(reports=(evidence.reports[0].replace(tests=3),))
    run.cells[0].test("wheels", evidence=few)
    run.run.finish()
    await world.settle()

    assert (await world.db.promotions.first(build_id=(await run.build()).id)).state == "unapproved"
    assert await known_good(world) == first.torch_version != run.torch_version


async def test_a_pull_request_has_one_check_which_names_a_red_job(world, snapshot):
    pull = await open_pull(world)
    run = await world.story(pull.runs[0])
    run.run.add_job("lint").start().finish("failure", steps={"Ruff": "failure"})
    await run.finish()

    assert pull.checks == {"wheelgate": "failure"}
    assert shown(pull.check) == snapshot
