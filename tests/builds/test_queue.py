from bot.builds.model import Build, BuildRequest
from bot.builds.queue import InFlight, superseded
from bot.policy.cell import Cell
from tests.support.runs import REF, at


def pushed(minute, platform="linux", python="3.12"):
    return Build.model_construct(
        channel="nightly",
        workflow="wheels",
        cells=(Cell(platform, python, REF),),
        created_at=at(minute),
        request=BuildRequest(trigger="ref"),
    )


def test_a_newer_build_supersedes_an_older_one_after_a_platform_change():
    old, moved, other = pushed(0), pushed(1, "windows"), pushed(2, python="3.13")
    flying = InFlight([old], at(3))

    assert list(superseded([old, moved, other])) == [(old, moved)]
    assert (flying.admits(moved, 9), flying.admits(other, 9)) == (False, True)
