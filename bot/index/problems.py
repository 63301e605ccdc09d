"""Problems with a file that can arise both while checking it and while copying it."""

from bot.wheels.contents import Problem
from bot.wheels.metadata import project_of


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
