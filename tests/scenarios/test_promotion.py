"""Between a passed verdict and the release: trust, holds, dependencies, conflicts and yanks."""

import json
import re

import pytest

from bot.errors import Refused
from bot.releases import approval
from bot.sandbox.pipeline import TESTS, Pipeline
from bot.sandbox.wheels import make_wheel
from tests.support.policies import POLICY, adding, changed
from tests.support.recovery import decision, hold, states


def publish_elsewhere(world, project, version):
    """Another pipeline puts a wheel on the release index."""
    folder = world.stores / "nightly" / project
    wheel = make_wheel(folder, project, version)
    (folder / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')


async def test_a_build_whose_tests_installed_another_wheel_is_not_released(idle_world):
    world = await idle_world.start(adding("workflows.linux", "require_evidence = true"))
    yesterday = await world.new_ref()
    await yesterday.finish()
    released = world.released()
    run = await world.new_ref()
    run.cell.build()
    stale = run.cell.evidence("gfx1151").replace(
        installed=yesterday.cell.evidence("gfx1151").installed
    )
    run.cell.test("gfx1151", evidence=stale)
    await run.finish()

    assert "whose hash is not the staged one" in run.summary
    assert world.released() == released != []


async def test_an_incomplete_build_is_refused_and_the_missing_extra_is_named(world):
    run = await world.new_ref()
    job = run.cell.job().start()
    run.cell.manifest = run.cell.stage(devices=["gfx942", "gfx906"])
    run.cell.upload(run.cell.manifest)
    job.finish()
    await run.finish()

    assert (run.check.conclusion, world.released()) == ("failure", [])
    assert "has no extra device-gfx1151" in run.summary


async def test_a_staged_file_that_changed_after_the_tests_is_refused(world):
    run = await world.new_ref()
    await hold(world)
    await run.finish()
    [staged] = (world.stores / "staging").rglob("torch-*.whl")
    make_wheel(staged.parent, "torch", run.torch_version, tag="cp312-cp312-linux_x86_64")
    await hold(world, on=False)

    assert (await states(world), world.released()) == (["refused"], [])


async def test_a_pin_that_is_not_published_yet_waits_and_then_ships(world):
    run = await world.new_ref()
    run.cell.requires = ["rocm==7.1"]
    await run.finish()

    assert "needs rocm==7.1" in run.summary
    assert (await states(world), world.released()) == (["waiting"], [])

    publish_elsewhere(world, "rocm", "7.1")
    await world.skip(121)

    assert await world.pip_install("torch[device-gfx942]") == run.torch_version


async def test_a_build_that_waits_too_long_expires_and_its_staging_is_cleaned(idle_world):
    world = await idle_world.start(adding("channels.nightly", "staging_days = 40"))
    run = await world.new_ref()
    run.cell.requires = ["rocm==7.1"]
    await run.finish()
    await world.skip(35 * 86400)

    assert list((world.stores / "staging").rglob("*.whl"))

    for days in (6, 1.1, 1.1):
        await world.skip(days * 86400)

    assert (run.check.conclusion, await states(world)) == ("failure", ["expired"])
    assert "waited longer than staging" in run.summary
    assert list((world.stores / "staging").rglob("*.whl")) == []


async def test_new_bytes_under_a_released_name_conflict_unless_keep_released_is_set(world):
    first = await world.new_ref()
    await first.finish()
    second = await world.new_ref()
    second.cell.version = first.torch_version
    await second.finish()

    assert (second.check.conclusion, len(world.receipts())) == ("failure", 1)
    assert "a released file never changes" in second.summary

    await world.change_policy(adding("workflows.linux", 'keep_released = ["*"]'))
    await approval.promote(world.context, "acme/wheels", second.run.id, decision(world))
    await world.settle()

    assert {file.kept for file in world.receipts()[1].cells[0].files} == {True}


async def test_a_held_build_that_fails_a_re_run_never_ships(world):
    run = await world.new_ref()
    await hold(world)
    await run.finish()
    assert "on hold" in run.summary

    world.github.webhooks.disturb(drop=1)
    run.cell.job("gfx1151").rerun()
    await run.finish(failing=["gfx1151"])
    await hold(world, on=False)

    assert (run.check.conclusion, await states(world)) == ("failure", ["withdrawn"])
    assert world.released() == []


async def test_a_held_build_must_pass_todays_policy_too(world):
    run = await world.new_ref()
    await hold(world)
    await run.finish()
    await world.change_policy(changed("bypass_tests_for_releases = true", ""))
    await hold(world, on=False)

    assert "gfx906 is built but not tested" in run.summary
    assert (await states(world), world.released()) == (["refused"], [])


async def test_families_built_in_separate_jobs_ship_all_or_none(idle_world):
    policy = changed("{ref} / Build", "{ref} / Build | {family}")
    policy = changed('["3.12", "3.13"]', '["3.12"]', policy.replace("/fanout/", "/v2/{family}/"))
    world = await idle_world.start(adding("channels.fanout", 'layout = "flat"', policy))
    run = await world.fan_out()
    cell = run.cell
    run.cells = [
        Pipeline(run.run, cell.terms, world.clock, cell.python, cell.ref, [f])
        for f in cell.families
    ]
    await run.finish(failing=["gfx1151"])
    assert world.released("v2") == []

    run.run.rerun_failed()
    await run.finish()

    for family, device in (("gfx94X", "gfx942"), ("gfx906", "gfx906")):
        index = f"{world.index_url}v2/{family}/"
        found = await world.pip(index, f"torch[device-{device}]", platform="linux", python="3.12")
        assert found[f"amd-torch-device-{device}"] == cell.version


async def test_only_trusted_runs_of_the_default_branch_ship_by_themselves(world):
    side = world.repo.push("side")
    cases = [
        ("released", {"event": "push"}),
        ("released", {"event": "workflow_dispatch", "actor": "releaser[bot]"}),
        ("unapproved", {"event": "workflow_dispatch", "actor": "someone"}),
        ("unapproved", {"event": "push", "branch": "side"}),
        ("unapproved", {"event": "push", "branch": "main", "sha": side}),  # A tag called main.
        (None, {"event": "push", "head_repository": "stranger/wheels"}),
    ]
    for state, origin in cases:
        run = await world.fan_out(**origin)
        await run.finish()
        promotion = await world.db.promotions.first(build_id=(await run.build()).id)
        assert (promotion and promotion.state) == state, origin

    with pytest.raises(Refused, match="fork's code is never promoted"):
        await approval.promote(world.context, "acme/wheels", run.run.id, decision(world))


async def test_a_maintainer_promotes_through_the_same_gate(world):
    run = await world.fan_out(event="workflow_dispatch", actor="someone")
    await run.finish(failing=["gfx94X"])
    status, output = await world.wheelgate("promote", run.run.id)
    assert (status, "The test of gfx94X failed" in output) == (1, True)

    run.run.rerun_failed("releaser[bot]")
    await run.finish()
    status, output = await world.wheelgate("promote", run.run.html_url, "--dry-run")
    assert (status, "would be released" in output, world.released("fanout")) == (0, True, [])

    status, _ = await world.wheelgate("promote", run.run.id, "--actor=lead", "--reason=A hot fix.")
    [receipt] = world.receipts("fanout")
    assert (status, receipt.actor, receipt.reason) == (0, "lead", "A hot fix.")


async def test_promote_works_while_no_server_runs(world):
    run = await world.fan_out(event="workflow_dispatch", actor="someone")
    await world.stop()
    for cell in run.cells:
        cell.play()
    run.run.finish()

    status, output = await world.wheelgate("promote", run.run.id)

    assert (status, output) == (0, f"{world.receipts('fanout')[0].id}: released\n")


async def test_promote_without_a_server_does_no_other_work_and_tells_of_a_failure(world):
    run = await world.fan_out(event="workflow_dispatch", actor="someone")
    await world.stop()
    for cell in run.cells:
        cell.play()
    run.run.finish()
    (blocked := world.stores / "fanout").write_text("A file, where the store's folder belongs.")
    before = len(world.github.calls)

    status, output = await world.wheelgate("promote", run.run.id)
    assert (status, "Cannot use" in output) == (3, True)

    blocked.unlink()
    assert (await world.wheelgate("promote", run.run.id))[0] == 0
    writes = [call.path for call in world.github.calls[before:] if call.method != "GET"]
    assert [path for path in writes if not path.endswith("/access_tokens")] == []

    await world.rig.start()
    assert "2 cells released" in run.check.output["title"]


async def test_a_yank_makes_pip_install_the_previous_release_and_holds_the_channel(world):
    good = await world.new_ref()
    await good.finish()
    bad = await world.new_ref()
    await bad.finish()

    assert (await world.wheelgate("yank", bad.run.id, "--reason=Wrong results.", "--actor=lead"))[
        0
    ] == 0
    later = await world.new_ref()
    await later.finish()

    assert await world.pip_install("torch[device-gfx942]") == good.torch_version
    assert "Yanked by lead: Wrong results." in bad.summary
    assert "Channel nightly is on hold." in later.summary

    assert (await world.wheelgate("unyank", world.receipts()[1].id))[0] == 0
    assert await world.pip_install("torch") == bad.torch_version
    assert await world.wheelgate("resume", "nightly") == (0, "Channel nightly is resumed.\n")
    await world.settle()
    assert await world.pip_install("torch") == later.torch_version


async def test_why_and_audit_need_only_the_store(world, wheelgate):
    run = await world.new_ref()
    await run.finish()
    (policy := world.root / "policy.toml").write_text(world.localise(POLICY))
    wheel = next(name for name in world.released() if name.startswith("torch-"))

    answer = wheelgate("why", wheel, "--policy", policy).out
    assert f"gfx1151: passed, {TESTS} tests, on runner-1" in answer
    assert "gfx906: bypassed, not tested" in answer
    assert "Let out by wheelgate" in answer
    sha256 = re.search("SHA-256 ([0-9a-f]{64})", answer)[1]
    for query in (f"sha256:{sha256}", "==".join(wheel.split("-")[:2])):
        assert f"SHA-256 {sha256}" in wheelgate("why", query, "--policy", policy).out
    assert wheelgate("why", "other-1-py3-none-any.whl", "--policy", policy).status == 1
    status, output = await world.wheelgate("why", wheel, "--json")
    assert (status, json.loads(output)["receipts"][0]["run_id"]) == (0, run.run.id)

    (world.stores / "nightly/torch/index.html").unlink()
    assert wheelgate("audit", "--policy", policy).status == 1
    assert wheelgate("audit", "--policy", policy, "--rebuild").status == 0
    assert wheelgate("audit", "--policy", policy).out == "0 findings in 2 release stores.\n"


async def test_shadow_mode_judges_runs_but_writes_to_neither_github_nor_the_stores(idle_world):
    idle_world.configure(shadow=True)
    world = await idle_world.start(adding("channels.fanout", "tracking_issue = true"))
    world.source.push("release/2.14")
    world.repo.open_pull("acme").comment("acme", "/wheelgate hold nightly because")
    await (await world.fan_out()).finish()
    await (await world.fan_out()).finish(failing=["gfx94X"])
    staged = sorted(world.stores.rglob("*"))
    [promotion] = await world.db.promotions.find()
    for _ in range(2):
        await world.skip(40 * 86400)

    assert (promotion.state, promotion.details[0][:8]) == ("shadow", "12 files")
    assert [each.name for each in world.stores.iterdir()] == ["staging"]
    assert sorted(world.stores.rglob("*")) == staged
    writes = {call.path for call in world.github.calls if call.method != "GET"}
    assert [path for path in writes if not path.endswith("/access_tokens")] == []


async def test_pip_installs_a_release_from_s3(idle_world, bucket):
    idle_world.configure(store=bucket.store)
    policy = POLICY.replace("s3://wheels/", bucket.store)
    idle_world.push_policy(policy.replace("https://wheels.example.com/", bucket.url))
    await idle_world.rig.start()
    run = await idle_world.new_ref()
    await run.finish()

    assert await idle_world.pip_install("torch[device-gfx1151]") == run.torch_version


async def test_one_failed_download_of_a_manifest_does_not_block_for_good(world):
    run = await world.new_ref()
    world.github.faults.fail("GET", "*/zip", 404, times=1)
    await run.finish()
    await world.skip(10)

    assert (run.check.conclusion, len(world.receipts())) == ("success", 1)


async def test_a_dry_run_of_an_old_run_does_not_release_it(idle_world):
    world = idle_world
    world.push_policy(world.localise(POLICY))
    run, terms = world.repo.start_run("release.yml"), world.terms("fanout", "fanout")
    for python in terms.channel.python:
        key = python, "release/2.14"
        Pipeline(run, terms, world.clock, *key, terms.expect(terms.cell(*key)).families).play()
    run.finish()
    world.clock.advance(60)
    await world.rig.start()

    asked = await approval.promote(
        world.context, "acme/wheels", run.id, decision(world), dry_run=True
    )
    await world.skip(301)

    assert ([each.state for each in asked.promotions], world.released("fanout")) == (["shadow"], [])


async def test_a_run_that_no_maintainer_promotes_expires(world):
    run = await world.fan_out(event="workflow_dispatch", actor="someone")
    await run.finish()
    await world.skip(31 * 86400)

    assert (await states(world), run.check.conclusion) == (["expired"], "failure")
