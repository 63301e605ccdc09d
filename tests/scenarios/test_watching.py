"""What starts a channel, and what does not."""

import json

from tests.support.policies import POLICY, adding, changed

SWEEP = 301


def started(world):
    return [run.inputs["torch_ref"] for run in world.repo.runs]


async def finish_all(world):
    for run in world.repo.runs:
        if run.status != "completed":
            run.finish()
    await world.settle()


async def test_a_source_without_the_app_is_polled_without_quota_and_old_refs_are_not_built(
    idle_world,
):
    source = idle_world.github.add_repository("upstream/pytorch", installed=False)
    source.push("release/2.11")
    policy = changed('">=2.11"', '">=2.9"', changed("acme/pytorch", "upstream/pytorch"))
    world = await idle_world.start(policy)
    await world.skip(SWEEP)

    polls = [call for call in world.github.calls if "matching-refs" in call.path]
    assert (started(world), [call.counted for call in polls[-2:]]) == ([], [False, False])

    for ref in ("release/2.15", "release/2.9", "release/2.8", "release/next"):
        source.push(ref)
    source.tag("release/2.10")
    await world.skip(SWEEP)
    await finish_all(world)
    await world.skip(SWEEP)

    assert started(world) == ["release/2.9", "release/2.10", "release/2.15"]


async def test_a_busy_ref_is_built_once_more_at_its_last_commit(world):
    first = await world.new_ref()
    for _ in range(3):
        last = world.source.push("release/2.14")
        await world.settle()
    assert len(world.repo.runs) == 1

    await first.finish()

    assert [run.inputs["torch_sha"] for run in world.repo.runs[1:]] == [last]


async def test_a_channel_caps_its_runs_in_flight(idle_world):
    three = changed('python = ["3.12"]', 'python = ["3.9", "3.10", "3.11"]')
    world = await idle_world.start(adding("channels.nightly", "max_runs = 2", three))
    world.source.push("release/2.14")
    await world.skip(SWEEP)
    assert [run.inputs["python"] for run in world.repo.runs] == ["3.9", "3.10"]

    world.repo.runs[0].finish()
    await world.settle()

    assert len(world.repo.runs) == 3


async def test_a_schedule_builds_what_has_changed_and_says_what_is_missing(idle_world):
    policy = changed('on = ["ref"]', 'on = ["schedule"]\nschedule = "0 2 * * *"')
    world = await idle_world.start(changed('{version}"]', '{version}", "gone"]', policy))
    for ref in ("release/2.13", "release/2.14"):
        world.source.push(ref)
    await world.skip(3 * 86400)
    assert started(world) == ["release/2.13", "release/2.14"]
    check = world.repo.check("wheelgate / nightly / linux py3.12 gone")
    assert "has no branch or tag 'gone'" in check.output["summary"]

    await finish_all(world)
    world.source.push("release/2.14")
    await world.skip(86400)

    assert started(world)[2:] == ["release/2.14"]


async def test_a_new_version_of_a_variable_builds_every_ref(idle_world):
    def publish(*versions):
        page = idle_world.stores / "sdk" / "rocm" / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text("".join(f'<a href="rocm-{v}.tar.gz">rocm-{v}.tar.gz</a>' for v in versions))

    publish("7.9")
    policy = changed('on = ["ref"]', 'on = ["variable"]')
    policy = adding("workflows.linux.inputs", 'rocm = "{rocm}"', policy)
    world = await idle_world.start(
        policy + '[variables.rocm]\nnewest = "rocm"\nindex = "https://example.com/sdk/"\n'
    )
    world.source.push("release/2.14")
    await world.skip(SWEEP)
    assert started(world) == []

    publish("7.9", "7.10")
    await world.skip(SWEEP)
    await world.skip(SWEEP)

    assert [run.inputs["rocm"] for run in world.repo.runs] == ["7.10"]


async def test_a_ref_with_a_bad_name_and_a_source_that_is_gone_each_get_a_check(idle_world):
    world = await idle_world.start(changed("release/{version}", "try/*"))
    world.source.push("try/$(id)")
    await world.settle()
    assert "is not a ref of letters" in world.repo.checks[-1].output["summary"]

    del world.github.repositories["acme/pytorch"]
    await world.skip(SWEEP)
    await world.skip(SWEEP)

    assert (started(world), len(world.repo.checks)) == ([], 2)
    assert "Cannot list the refs of acme/pytorch" in world.repo.checks[-1].output["summary"]


async def test_a_build_whose_file_names_are_already_released_is_flagged_before_its_tests(world):
    first = await world.new_ref()
    await first.finish()
    second = await world.new_ref()
    second.cell.version = first.torch_version
    second.cell.build()
    await world.settle()

    assert f"cannot ship: run {first.run.id} already released" in second.summary
    assert "cannot ship" not in first.summary


async def test_an_older_build_that_finishes_late_is_announced(world):
    older = await world.new_ref()
    await world.skip(3 * 3600)
    newer = await world.new_ref()
    await newer.finish()
    await older.finish()

    warnings = {receipt.run_id: " ".join(receipt.warnings) for receipt in world.receipts()}
    assert f"older than that of run {newer.run.id}" in warnings[older.run.id]
    assert f"older than that of run {newer.run.id}" in older.summary
    assert "older than" not in warnings[newer.run.id]


async def test_by_hand_a_commit_is_built_twice_only_on_request(idle_world):
    world = await idle_world.start(POLICY)
    first = await world.new_ref()
    command = ("build", "--channel", "nightly", "--ref")

    status, said = await world.wheelgate(*command, "release/2.14")
    assert (status, f"have run {first.run.id}. Pass --again" in said) == (0, True)
    assert await world.wheelgate(*command, "release/2.15") == (
        2,
        "wheelgate: acme/pytorch has no branch or tag 'release/2.15'.\n",
    )
    _, said = await world.wheelgate(*command, "release/2.14", "--again", "--json")
    await world.skip(1)

    [queued] = json.loads(said)["builds"]
    assert [run.inputs["build_id"] for run in world.repo.runs[1:]] == [queued["id"]]
