"""The warnings that `wheelgate stage` can give about a build's release without a policy."""

from collections.abc import Iterator

from bot import words
from bot.wheels.contents import Contents, Need, WheelSet, needs
from bot.wheels.manifest import Manifest


class StageChecks:
    """Warns of pinned dependencies that may delay a release, without looking them up.

    The subclass `PolicyStageChecks` checks them against the policy's indexes.
    """

    def warnings(self, build: WheelSet, manifest: Manifest) -> Iterator[str]:
        if pins := [need for need in needs(build, build.wheels, Contents()) if not need.own]:
            yield (
                f"{words.some(map(str, pins), 5)}. The release waits for each such pin, unless the "
                "release index or one in pins_from offers it, or external names its project. "
                "The whole wheelgate package checks that here, given --policy."
            )

    def met_elsewhere(self, manifest: Manifest, need: Need) -> bool:
        """Whether users are known to get a pinned dependency from outside the release index."""
        return False
