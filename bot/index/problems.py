"""Why a file cannot be released."""

from bot.wheels.contents import Problem
from bot.wheels.metadata import Wheel, project_of


def staged_changed(name: str) -> Problem:
    return Problem(
        "staged_changed",
        f"The staged {name} is no longer the file that its manifest describes, so it was not "
        "what the tests saw. Run the build and its tests again.",
    )


def conflict(name: str, holder: str) -> Problem:
    return Problem(
        "conflict",
        f"{holder} already has {name} with other bytes, and a released file never changes. Give "
        f"the build a new version, or add {project_of(name)} to keep_released in the policy.",
    )


def built_twice(wheel: Wheel) -> Problem:
    advice = "Build it in one cell only, or give each value of the axis an index of its own"
    if wheel.tags and all(tag.abi in ("abi3", "none") for tag in wheel.tags):
        advice += ". For further Pythons, name them as test_python in test_matrix"
    return Problem(
        "conflict",
        f"Another cell of this run already has {wheel.name} with other bytes. {advice}. Or add "
        f"{wheel.project} to keep_released in the policy, which ships the first.",
    )


def left_behind(name: str) -> Problem:
    return Problem(
        "conflict",
        f"The release store has {name} from a promotion that never finished, or on no page. "
        "keep_released does not keep such bytes, and a name never gets others. Give the build a "
        "new version.",
    )
