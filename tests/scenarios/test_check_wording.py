"""What a red check says first, and what it proposes."""

from bot import markdown as md
from tests.support.policies import changed


async def test_a_check_that_is_red_though_the_gate_passed_does_not_start_with_passed(world):
    first = await world.new_ref()
    await first.finish()
    second = await world.new_ref()
    second.cell.version = first.torch_version
    await second.finish()

    assert (second.check.conclusion, second.check.output["title"]) == (
        "failure",
        "Not released: 1 cell in conflict with the release; 2 targets passed, 1 bypassed",
    )


async def test_a_job_that_the_pattern_misses_is_still_matched_by_its_evidence(world):
    terms = world.terms("fanout", "fanout")
    await world.change_policy(changed('test_job = "py', 'test_job = "release / py'))
    run = await world.fan_out()
    for cell in run.cells:
        cell.terms = terms
    await run.finish()

    assert (run.check.conclusion, len(world.receipts("fanout"))) == ("success", 1)


async def test_the_check_lists_the_names_that_a_wrong_pattern_misses(idle_world):
    world = await idle_world.start(changed('test_job = "py', 'test_job = "release / py'))
    run = await world.fan_out()
    for cell in run.cells:
        cell.build()
    run.run.add_job("py 3.12 | release/2.14 / Test | gfx94X").finish()
    run.run.finish()
    await world.settle()

    assert "gfx94X has no test job" in run.summary
    assert "Test \\| gfx94X" in run.check.output["text"]
    assert "`wheelgate verdict` proposes patterns" in run.check.output["text"]


async def test_a_red_job_with_no_record_is_linked_by_its_name(world):
    run = await world.fan_out()
    sdist, docs = (run.run.add_job(name) for name in ("sdist [all](x)", "Docs 3.13"))
    sdist.finish("failure")
    docs.finish("failure")
    await run.finish()

    jobs = f"{run.run.html_url}/job/"
    assert run.check.output["title"] == "Blocked: 2 of 2 cells, by a failed job"
    assert f"- [{md.text(sdist.name)}]({jobs}{sdist.id}) holds every cell." in run.summary
    assert f"- [Docs 3.13]({jobs}{docs.id}) holds `linux py3.13 release/2.14`." in run.summary
    assert "on jobs alone" not in run.summary


async def test_a_verdict_on_jobs_alone_says_so(idle_world):
    policy = changed('release = "s3://wheels/nightly/"', "")
    world = await idle_world.start(
        changed('release_url = "https://wheels.example.com/nightly/"', "", policy)
    )
    run = await world.new_ref()
    await run.finish()

    assert run.check.conclusion == "success"
    assert "This verdict is on jobs alone, and releases nothing." in run.summary
