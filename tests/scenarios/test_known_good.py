import asyncio
import subprocess
import sys

import pytest
from uv import find_uv_bin

from bot.errors import BadInput
from bot.index.diff import WantedPage
from bot.index.pages import Pages
from bot.index.staging import stage, write_page
from bot.known_good.audit import audit
from bot.known_good.newest import installs, newest_offers
from bot.releases import approval, holds
from bot.sandbox.clients import installed_versions, isolated_environment, pip_install
from bot.sandbox.wheels import make_wheel
from bot.store.urls import open_store
from bot.wheels.manifest import EVERY
from bot.wheels.pages import Link
from tests.support.known_good import links, projects, resolved, site, versions, with_known_good
from tests.support.policies import adding, changed
from tests.support.recovery import REPOSITORY, decision, hold, states, yank

POLICY = with_known_good()
slow = pytest.mark.slow


async def night(world, failing=("gfx94X",), **changes):
    run = await world.new_ref()
    vars(run.cell).update(changes)
    await run.finish(failing)
    return run


async def rerun(world, run, family):
    run.cell.job(family).rerun()
    await world.settle()


def publish_foreign(world, project, version):
    release = open_store(world.policy.channels["nightly"].release)
    path = make_wheel(world.root / "foreign", project, version)
    release.put(f"{project}/{path.name}", path.read_bytes())
    Pages(release).apply({f"{project}/": WantedPage({path.name: Link(path.name)})})


async def test_a_blocked_build_is_known_good_for_a_passing_family_until_a_rerun_fails(idle_world):
    world = await idle_world.start(POLICY)
    run = await world.new_ref()
    run.cell.play(only=["gfx1151"])
    await world.settle()

    assert versions(world, "gfx1151") == [run.torch_version]

    await run.finish(failing=["gfx94X"])

    assert projects(world, "gfx1151") == [
        "amd-torch-device-gfx1151",
        "amd-torch-device-gfx115x",
        "torch",
        "torchaudio",
    ]
    assert sorted(path.name for path in (world.stores / "good").iterdir()) == [
        "_wheelgate",
        "gfx1151",
    ]
    assert not (world.stores / "nightly").exists()
    [offer] = await newest_offers(world.db, REPOSITORY, "nightly")
    assert (offer.family, site(world).index_url(offer)) == (
        "gfx1151",
        f"{world.index_url}good/gfx1151/",
    )

    await rerun(world, run, "gfx1151")

    assert versions(world, "gfx1151") == [run.torch_version]

    await run.finish(failing=["gfx1151"])

    assert (projects(world, "gfx1151"), versions(world, "gfx1151")) == ([], [])
    assert await newest_offers(world.db, REPOSITORY, "nightly") == ()


@slow
async def test_pip_and_uv_get_the_newest_build_and_its_pins_from_the_index_alone(idle_world):
    world = await idle_world.start(POLICY)
    publish_foreign(world, "rocm", "9.0")
    publish_foreign(world, "rocm-sdk-device-gfx942", "9.0")
    old = await night(world, version="2.14.0+rocm9.0", requires=["rocm==9.0"])
    await night(world, version="2.14.0+rocm10.0", requires=["rocm==10.0"])

    assert versions(world, "gfx1151") == [old.torch_version]

    publish_foreign(world, "rocm", "10.0")
    await world.skip(301)
    await night(world, failing=["gfx1151"], version="2.14.1+rocm10.0")

    def uv(requirement):
        command = [find_uv_bin(), "pip", "compile", "-", "--no-config", "--no-cache", "--quiet"]
        command += ["--python", sys.executable, "--python-version=3.12", "--python-platform=linux"]
        command += ["--index-url", f"{world.index_url}good/gfx1151/"]
        return subprocess.check_output(
            command, input=requirement, text=True, env=isolated_environment()
        ).split()

    newest = dict.fromkeys(
        ["torch", "amd-torch-device-gfx1151", "amd-torch-device-gfx115x"], "2.14.0+rocm10.0"
    )
    assert await resolved(world, "gfx1151") == newest | {"rocm": "10.0"}
    assert "torch==2.14.0+rocm10.0" in await asyncio.to_thread(uv, "torch[device-gfx1151]")
    assert "rocm==9.0" in await asyncio.to_thread(uv, "torch[device-gfx1151]==2.14.0+rocm9.0")
    assert all(link.upload_time for link in links(world, "gfx1151"))
    assert "rocm-sdk-device-gfx942" not in projects(world, "gfx1151")
    assert "rocm-sdk-device-gfx942" in projects(world, "gfx94X")
    assert audit(site(world), deep=True) == []


@slow
async def test_known_good_indexes_obey_yanks_holds_and_discards(idle_world):
    world = await idle_world.start(POLICY)
    first = await night(world, failing=())
    await yank(world, first.run.id)
    second = await night(world)

    assert versions(world, "gfx1151") == versions(world, "gfx94X") == []

    await yank(world, first.run.id, on=False)

    assert versions(world, "gfx1151") == []

    await hold(world, on=False)

    assert versions(world, "gfx1151") == [first.torch_version, second.torch_version]

    with pytest.raises(BadInput, match="out of the known-good indexes, discard it"):
        await yank(world, second.run.id)
    done = await holds.discard(world.context, REPOSITORY, second.run.id, decision(world))
    await world.settle()

    assert (done.promotions, versions(world, "gfx1151")) == ([], [first.torch_version])

    await rerun(world, second, "gfx94X")
    await second.finish()

    assert versions(world, "gfx1151") == versions(world, "gfx94X") == [first.torch_version]
    assert sorted(await states(world)) == ["discarded", "released"]


@slow
async def test_only_complete_trusted_or_approved_builds_become_known_good(idle_world):
    lines = 'scope = "cell"\nstaging_url = "https://wheels.example.com/staging/"'
    policy = with_known_good("fanout", adding("channels.fanout", lines))
    world = await idle_world.start(policy)
    stranger = await world.fan_out(event="workflow_dispatch", actor="stranger")
    await stranger.finish()
    incomplete = await world.fan_out(event="schedule")
    for cell in incomplete.cells:
        cell.job().start()
        cell.manifest = cell.stage(packages=["torch"])
        cell.upload(cell.manifest)
        cell.job().finish()
        world.clock.advance(2)
    await incomplete.finish(failing=["gfx94X"])

    assert not (world.stores / "good").exists()

    await approval.promote(world.context, REPOSITORY, stranger.run.id, decision(world))
    await world.settle()

    assert versions(world, "gfx1151") == [stranger.torch_version] * 2

    run = await world.fan_out(event="schedule")
    await world.change_policy(f'{policy}[[exclude]]\nfamilies = ["gfx94X"]\n')
    await run.finish()

    assert run.torch_version in versions(world, "gfx1151")
    assert run.torch_version not in versions(world, "gfx94X")


@slow
async def test_additions_use_a_fresh_read_of_the_run_and_open_runs_are_read_sparingly(idle_world):
    world = await idle_world.start(POLICY)
    await hold(world)
    stale = await night(world)
    world.repo.installed = False  # No webhook tells of the re-run.
    stale.cell.job("gfx1151").rerun()
    await stale.finish(failing=["gfx1151"])
    world.repo.installed = True
    await hold(world, on=False)

    assert versions(world, "gfx1151") == []

    await world.change_policy(changed('linux = ""', 'linux = "linux-gfx906"', POLICY))
    run = await world.new_ref()
    for family in ("gfx1151", "gfx94X"):
        run.cell.play(only=[family])
        await world.skip(301)

    assert (versions(world, "gfx1151"), versions(world, "gfx94X")) == ([run.torch_version], [])

    await world.skip(20 * 60)

    assert versions(world, "gfx94X") == [run.torch_version]


@slow
async def test_a_known_good_target_must_pass_the_current_policy_too(idle_world):
    world = await idle_world.start(POLICY)
    run = await world.new_ref()
    await world.change_policy(adding("workflows.linux", "min_tests = 100", POLICY))
    run.cell.build()
    evidence = run.cell.evidence("gfx1151")
    few = evidence.replace(reports=(evidence.reports[0].replace(tests=99),))
    run.cell.test("gfx1151", evidence=few)
    await run.finish()

    assert (versions(world, "gfx94X"), versions(world, "gfx1151")) == ([run.torch_version], [])


@slow
async def test_shadow_mode_writes_nothing_and_recent_runs_are_added_when_it_ends(idle_world):
    world = idle_world
    world.configure(shadow=True)
    await world.start(with_known_good("fanout", path="{platform}/{family}"))
    run = await world.fan_out(event="schedule")
    await run.finish(failing=["gfx94X"])

    assert [path.name for path in world.stores.iterdir()] == ["staging"]

    await world.stop()
    world.configure()
    await world.start_server()

    assert versions(world, "linux/gfx1151") == [run.torch_version] * 2


async def test_on_s3_pip_installs_from_the_index_and_by_the_printed_command(idle_world, bucket):
    world, policy = idle_world, POLICY.replace("s3://wheels/", bucket.store)
    world.configure(store=bucket.store)
    world.push_policy(policy.replace("https://wheels.example.com/", bucket.url))
    await world.start_server()
    publish_foreign(world, "rocm", "9.0")
    old, new = [await night(world, requires=["rocm==9.0"]) for _ in range(2)]
    await rerun(world, new, "gfx1151")
    await new.finish(failing=["gfx1151"])
    [offer] = await newest_offers(world.db, REPOSITORY, "nightly")
    index_url = site(world).index_url(offer)
    [printed] = installs(site(world), offer, world.terms("nightly", "linux"))

    def install(name, *wanted):
        cell = {"platform": "linux", "python": "3.12"}
        return installed_versions(pip_install(index_url, wanted, world.root / name, **cell))

    plain = await asyncio.to_thread(install, "plain", "torch[device-gfx1151]")
    files = [each for each in printed.arguments if " @ " in each]

    assert (plain["torch"], plain["rocm"], len(plain)) == (old.torch_version, "9.0", 4)
    assert index_url in printed.arguments
    assert await asyncio.to_thread(install, "printed", *files) == plain
    assert await asyncio.to_thread(audit, site(world), deep=True) == []


@slow
async def test_staging_cleanup_keeps_each_cells_newest_build_and_leaves_no_dead_link(idle_world):
    world = await idle_world.start(POLICY)
    runs = [await night(world, f) for f in (["gfx94X"], ["gfx94X"], ["gfx94X", "gfx1151"])]
    for days in (30.1, 1.1):
        await world.skip(days * 86400)

    staged = {int(path.name) for path in (world.stores / "staging" / REPOSITORY).iterdir()}
    assert staged == {runs[1].run.id}
    assert versions(world, "gfx1151") == [runs[1].torch_version]
    assert audit(site(world)) == []


@slow
async def test_audit_finds_each_fault_and_rebuild_falls_back_to_the_sound_build(idle_world):
    world = await idle_world.start(POLICY)
    old, new = await night(world), await night(world)
    staged = open_store(new.cell.manifest.location)
    staged.put(new.cell.manifest.files[0].name, b"other bytes")
    open_store(old.cell.manifest.location).delete([links(world, "gfx1151")[0].name + ".metadata"])
    pages = Pages(site(world).store)
    write_page(pages.store, "gfx1151/torchaudio/", links(world, "gfx1151", "torchaudio")[1:])
    stray = Link("amd_torch_device_gfx942-1-py3-none-any.whl")
    write_page(pages.store, "gfx1151/amd-torch-device-gfx942/", [stray])

    assert {each.code for each in audit(site(world))} == {
        "changed_file",
        "bad_sidecar",
        "missing_link",
        "stray_link",
    }

    status, output = await world.wheelgate("audit", "--rebuild", "--channel", "nightly")

    assert (status, "4 findings in 1 release store and 1 known-good" in output) == (0, True), output
    assert audit(site(world), deep=True) == []
    assert (await resolved(world, "gfx1151"))["torch"] == old.torch_version

    site(world).store.put("_wheelgate/known-good/gfx1151/builds.json", b'{"schema_version": 2}')

    assert [each.code for each in audit(site(world), rebuild=True)] == ["bad_known_good"]
    assert versions(world, "gfx1151") == [old.torch_version]


async def test_the_server_config_must_allow_the_store(idle_world):
    policy = changed("s3://wheels/good/", "file:///elsewhere/", POLICY)
    world = await idle_world.start()
    config = world.context.config.repositories[REPOSITORY]

    with pytest.raises(BadInput, match=r"known_good.*not under this repository's `stores`"):
        config.checked_policy(world.localise(policy), "policy.toml")


@slow
async def test_a_shared_wheel_is_linked_in_place_and_survives_staging_cleanup(idle_world, tmp_path):
    world = await idle_world.start(POLICY)
    run, channel = await world.new_ref(), world.policy.channels["nightly"]
    pure = "amd-torch-device-kernels"
    run.cell.requires = [f"{pure}==1"]
    make_wheel(tmp_path / "pure", pure, "1", tag="py3-none-any")
    job = run.run.add_job("Pure wheels").start()
    origin = {"repository": REPOSITORY, "run_id": run.run.id, "run_attempt": 1, "ref": run.cell.ref}
    every = {"platform": EVERY, "pythons": [EVERY], "families": ["any"]}
    [shared] = stage(tmp_path / "pure", channel.staging, **every, **origin)
    run.cell.upload(shared.replace(check_run_id=job.id))
    job.finish()
    await run.finish(["gfx94X"])
    for days in (30.1, 1.1):
        await world.skip(days * 86400)

    assert (await resolved(world, "gfx1151"))[pure] == "1"
    assert links(world, "gfx1151", pure)[0].has_sidecar
    assert audit(site(world), deep=True) == []
    [offer] = await newest_offers(world.db, REPOSITORY, "nightly")
    [printed] = installs(site(world), offer, world.terms("nightly", "linux"))
    assert printed.arguments[-1].endswith(f" @ {links(world, 'gfx1151')[0].href}")
