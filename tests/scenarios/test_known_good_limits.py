"""What a known-good index must never offer, and what it must not lose."""

import pytest

from bot.index.pages import Pages
from bot.known_good.audit import audit
from bot.known_good.newest import newest_offers
from bot.releases import holds
from tests.support.examples import assume, iam, role
from tests.support.known_good import links, resolved, site, versions, with_known_good
from tests.support.policies import adding, changed
from tests.support.pulls import open_issue, started
from tests.support.recovery import REPOSITORY, decision, hold, restart, yank

pytestmark = pytest.mark.slow

DAY = 86400
POLICY = with_known_good()
FANOUT = with_known_good("fanout", changed('"push", ', '"push", "pull_request", '))


async def night(world, failing=("gfx94X",)):
    run = await world.new_ref()
    await run.finish(failing)
    return run


async def fail_again(run):
    run.cell.job("gfx1151").rerun()
    await run.finish(["gfx1151"])


@pytest.mark.parametrize("pause", ["shadow mode", "no known_good", "lost database"])
async def test_a_re_run_that_fails_during_a_pause_still_removes_its_build(idle_world, pause):
    world = await idle_world.start(POLICY)
    kept, failed = await night(world), await night(world)
    await world.skip(5 * DAY)

    async def serve(**config):
        await world.stop()
        world.configure(**config)
        await world.start_server()

    if pause == "shadow mode":
        await serve(shadow=True)
        await fail_again(failed)
        await serve()
    elif pause == "no known_good":
        await world.change_policy(POLICY.replace("\nknown_good", "\n# known_good"))
        await fail_again(failed)
        await world.change_policy(POLICY)
    else:
        await restart(world, restored=False)
        await fail_again(failed)
    await world.skip(3600)

    assert versions(world, "gfx1151") == [kept.torch_version]


async def test_no_pull_request_fork_or_trial_is_offered_even_when_recent_runs_are_added(idle_world):
    world = await idle_world.start(FANOUT.replace("\nknown_good", "\n# known_good"))
    world.repo.push("trial")

    async def runs():
        for how in (
            {"event": "pull_request", "branch": "trial"},
            {"event": "pull_request"},
            {"event": "push", "branch": "trial"},
            {"event": "push", "head_repository": "stranger/wheels"},
            {"event": "schedule"},
        ):
            await (run := await world.fan_out(**how)).finish(["gfx94X"])
        return run.torch_version

    before = await runs()
    await world.change_policy(FANOUT)
    await world.skip(3600)
    after = await runs()

    assert versions(world, "gfx1151") == [before, before, after, after]


async def test_a_build_narrowed_to_one_family_is_not_known_good(idle_world):
    world = await started(idle_world, POLICY)
    await night(world, ["gfx94X", "gfx1151"])
    await open_issue(world).say("/wheelgate build channel=nightly gfx1151")
    run = await world.story(world.repo.runs[-1])
    run.cell.families = ["gfx1151"]
    await run.finish()

    assert (await run.build()).verdict.state == "passed"
    assert not (world.stores / "good").exists()


async def test_each_workflow_of_a_cell_keeps_its_newest_build(idle_world):
    second = """
[workflows.jax]
file = "jax.yml"
platform = "linux"
fan_out = true
build_job = "py {python} | {ref} / Build"
test_job = "py {python} | {ref} / Test | {family}"
packages = ["jaxlib"]
owns = ["amd-jaxlib-device-*"]
"""
    policy = changed('workflows = ["fanout"]', 'workflows = ["fanout", "jax"]', FANOUT) + second
    world = await idle_world.start(changed('["3.12", "3.13"]', '["3.12"]', policy))
    for version in ("2.14.0+rocm9.0", "2.14.0+rocm10.0"):
        torch = await world.fan_out()
        torch.cell.version = version
        await torch.finish(["gfx94X"])
    jax = await world.fan_out(workflow="jax")
    await jax.finish(["gfx94X"])

    assert versions(world, "gfx1151", "jaxlib") == [jax.torch_version]
    assert (await resolved(world, "gfx1151"))["torch"] == "2.14.0+rocm10.0"

    for days in (30.1, 1.1):
        await world.skip(days * DAY)

    assert versions(world, "gfx1151") == ["2.14.0+rocm10.0"]
    assert versions(world, "gfx1151", "jaxlib") == [jax.torch_version]
    assert audit(site(world, "fanout")) == []


async def test_another_channels_cleanup_keeps_known_good_files_in_a_shared_staging_path(idle_world):
    staging = 'staging = "s3://wheels/staging/"\n'
    policy = POLICY.replace(staging, staging.replace("ing/", "ing/{platform}/"), 1)
    policy = changed('com/staging/"', 'com/staging/{platform}/"', policy)
    world = await idle_world.start(changed(staging, staging.replace("ing/", "ing/linux/"), policy))
    run = await night(world)
    for days in (30.1, 1.1):
        await world.skip(days * DAY)

    assert (versions(world, "gfx1151"), audit(site(world))) == ([run.torch_version], [])


async def test_known_good_indexes_obey_reruns_discards_yanks_and_holds_on_postgresql(
    idle_world, postgres
):
    idle_world.environ["DATABASE_URL"] = postgres.new_database()
    world = await idle_world.start(POLICY)
    kept, failed, discarded = [await night(world) for _ in range(3)]
    released = await night(world, ())
    assert len(versions(world, "gfx1151")) == 4

    await fail_again(failed)
    await holds.discard(world.context, REPOSITORY, discarded.run.id, decision(world))
    await yank(world, released.run.id)
    held = await night(world)

    assert (await resolved(world, "gfx1151"))["torch"] == kept.torch_version

    await hold(world, on=False)

    assert versions(world, "gfx1151") == [kept.torch_version, held.torch_version]
    offers = await newest_offers(world.db, REPOSITORY, "nightly")
    assert [(each.family, each.run_id) for each in offers] == [("gfx1151", held.run.id)]


async def test_a_known_good_store_needs_release_permissions_and_doctor_checks_them(
    idle_world, minio, bucket, monkeypatch
):
    world, rights = idle_world, iam("bot", bucket)
    rights["Statement"] += iam("build", bucket)["Statement"]
    policy = POLICY.replace("/fanout/", "/nightly/").replace("s3://wheels/", bucket.store)
    world.configure(store=bucket.store)
    world.push_policy(policy.replace("https://wheels.example.com/", bucket.url))
    on_releases = [each for each in rights["Statement"] if "/nightly/" in str(each["Resource"])]
    more = [
        each | {"Resource": each["Resource"].replace("/nightly/", "/good/"), "Sid": f"Good{n}"}
        for n, each in enumerate(on_releases)
    ]
    assume(monkeypatch, minio, rights | {"Statement": rights["Statement"] + more})
    await world.start_server()
    kept, failed = await night(world), await night(world)
    await fail_again(failed)
    _, said = await world.wheelgate("discard", kept.run.id, "--reason=Slow.")
    await world.settle()

    assert said == f"Run {kept.run.id} is discarded.\n"
    assert Pages(site(world).store).links("gfx1151/torch/") == []
    assert f"{bucket.store}good/" not in (await world.wheelgate("doctor"))[1]
    assert f"{bucket.store}good/" in (await world.wheelgate("doctor", **role(minio, rights)))[1]


async def test_a_yank_warns_that_the_runs_blocked_cells_stay_known_good_until_discarded(idle_world):
    world = await idle_world.start(adding("channels.fanout", 'scope = "cell"', FANOUT))
    run = await world.fan_out()
    run.cells[0].play()
    await run.finish(["gfx94X"])

    [advice] = (await yank(world, run.run.id)).notes

    assert "To take those out too, discard the run." in advice
    assert [link.name.split("-")[2] for link in links(world, "gfx1151")] == ["cp313"]

    await holds.discard(world.context, REPOSITORY, run.run.id, decision(world))
    await world.settle()

    assert links(world, "gfx1151") == []
