"""The demo's pull request: a test fails on one family, and passes after `/wheelgate retry`."""

from bot.pulls.rollup_checks import ROLLUP_NAME
from bot.sandbox.state.issues import FakePull
from handlers.cli.demo.rig import Rig, Say

FAILING = "gfx1151"
FAILURE = {"test_nn.py::test_conv2d_half": "HIP error: the GPU did not answer in time"}


async def pull_story(rig: Rig, say: Say) -> FakePull:
    """Open a pull request in the demo, fail one of its tests, retry it, and narrate each step.

    The policy must have a pull_request channel of one cell that tests the family `FAILING`.
    """
    before = len(rig.repo.runs)
    rig.repo.add_collaborator("contributor")
    pull = rig.repo.open_pull(
        "contributor",
        {"build_tools/build_wheels.py": "JOBS = 16\n"},
        title="Build with more jobs",
        body="The build machines have 16 cores, and we used 8 of them. Part of #1.",
    )

    async def show(what: str) -> None:
        await rig.settle()
        check = rig.repo.check(ROLLUP_NAME, pull.head_sha)
        say(f"{what} Check: {check.output['title']}.")

    await show(f"Pull request {pull.number} is opened.")
    run = next(run for run in rig.repo.runs[before:] if run.branch == pull.branch)
    cell = await rig.pipeline(run)
    cell.build()
    cell.test(FAILING, "failure", evidence=cell.evidence(FAILING, FAILURE), minutes=1)
    cell.play()
    run.finish()
    await show(f"Its build fails a test on {FAILING}.")

    command = f"/wheelgate retry {FAILING}"
    pull.comment("contributor", command)
    await rig.settle()
    again = [job.name for job in run.jobs if job.status == "queued"]
    say(f"The author comments '{command}'. Running again, with no rebuild: {', '.join(again)}.")

    cell.test(FAILING, evidence=cell.evidence(FAILING))
    run.finish()
    await show(f"{FAILING} passes.")
    return pull
