"""What a red check says first, and what it proposes."""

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


async def test_the_check_proposes_a_pattern_that_fits(world):
    terms = world.terms("fanout", "fanout")
    await world.change_policy(changed('test_job = "py', 'test_job = "release / py'))
    run = await world.fan_out()
    for cell in run.cells:
        cell.terms = terms
    await run.finish()

    assert '```toml\ntest_job = "py {python} | {ref} / Test | {family}"\n```' in run.summary
